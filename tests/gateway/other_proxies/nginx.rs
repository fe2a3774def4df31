//! The manual's recipe for `auth_request`.

use super::*;

#[test]
fn a_refusal_reaches_the_client_as_429_and_a_dead_gateway_refuses_nobody() {
    let (upstream, port, gateway) = (Upstream::start(), free_port(), Tollgate::start(&recipe("Path=/check")));
    let mut site =
        MANUAL.split("```nginx").nth(1).unwrap().split("```").next().unwrap().replace(" 2s;", " 30s;");
    for (written, port) in [(10000, port), (9001, upstream.port), (8080, gateway.port)] {
        site = site.replace(&format!(":{written};"), &format!(":{port} ;"));
    }
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path .;"));
    let settings = format!(
        "daemon off; master_process off; pid pid; error_log stderr; events {{}} http {{ access_log off; {} {site} }}",
        folders.concat()
    );
    let _nginx = Program::start("nginx -p . -c settings -e stderr", &settings, port);

    let call =
        Call::new(port, "POST", "/a").header("x-forwarded-for", "192.0.2.1").body("text/plain", "你好");
    assert_eq!(call.statuses(5), [200, 200, 200, 200, 429]);
    assert_eq!(upstream.seen()[3]["body"], "你好");
    assert!((21_000..=21_600).contains(&call.send().header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(gateway.get("/check").status(), 429);
    let crowded = (0..120).fold(call.clone(), |call, number| call.header(&format!("x-{number}"), "a"));
    assert_eq!(crowded.status(), 403);
    drop(gateway);
    assert_eq!(call.status(), 200);
}
