//! Who may use the admin port.

use super::*;

#[test]
fn a_token_guards_everything_but_the_probes() {
    let node = Node::start("tollgate.admin.token: s3cret\ntollgate.limits.api.rate: 1/s");
    for target in
        ["/metrics", "/openapi.json", "/api/status", "/api/routes", "/api/limits", "/api/limits/api/keys/a"]
    {
        let call = node.admin("GET", target);
        assert_eq!(call.send().header("www-authenticate"), "Bearer", "{target}");
        assert_eq!(call.clone().header("authorization", "Bearer s3cre").status(), 401, "{target}");
        assert_eq!(call.header("authorization", "Bearer s3cret").status(), 200, "{target}");
    }
    assert_eq!(node.admin("POST", "/api/decide").status(), 401);
    assert_eq!(node.admin("DELETE", "/api/limits/api/keys/a").status(), 401);
    assert_eq!(["/healthz", "/readyz"].map(|probe| node.admin("GET", probe).status()), [200, 200]);
    assert!(!node.log().contains("s3cret"));
}

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    let output = Folder::with("tollgate.admin: {port: 9090, address: 0.0.0.0}").run(&["check"]);
    assert_eq!(output.code, 1);
    assert!((output.stdout + &output.stderr).contains("needs a token"));
}

#[test]
fn a_page_on_another_origin_is_refused() {
    let node = Node::start("tollgate.limits.api.rate: 1/s");
    let reset =
        |name: &str, value: &str| node.admin("DELETE", "/api/limits/api/keys/a").header(name, value).status();
    assert_eq!(reset("origin", &format!("http://127.0.0.1:{}", node.admin_port)), 200);
    assert_eq!(reset("origin", &format!("http://127.0.0.1:{}", node.port)), 403);
    assert_eq!(reset("origin", "null"), 403);
    assert_eq!(reset("sec-fetch-site", "same-site"), 403);
    assert_eq!(reset("host", "rebound.example"), 403);
    assert_eq!(reset("host", "localhost:1234"), 200);
    assert_eq!(node.admin("POST", "/api/decide").body("text/plain", r#"{"limit": "api"}"#).status(), 415);
}

#[test]
fn the_proxy_port_does_not_lead_to_it() {
    let port = free_port();
    let gateway = Tollgate::start(&format!(
        "tollgate.admin.port: {port}
spring.cloud.gateway.routes: [{{id: mistake, uri: 'http://127.0.0.1:{port}', predicates: [Path=/api/**]}}]"
    ));
    assert_eq!(["/metrics", "/api/limits"].map(|target| gateway.get(target).status()), [404, 403]);
}

#[test]
fn the_variables_of_a_kubernetes_service_do_not_hide_the_port() {
    let gateway = Tollgate::start_in(Folder::with("tollgate.admin.port: 0"), |command| {
        command.envs([
            ("TOLLGATE_ADMIN_PORT", "tcp://127.0.0.1:9090"),
            ("TOLLGATE_ADMIN_PORT_9090_TCP", "tcp://127.0.0.1:9090"),
            ("TOLLGATE_ADMIN_PORT_9090_TCP_PORT", "9090"),
            ("TOLLGATE_ADMIN_SERVICE_PORT", "9090"),
        ]);
    });
    assert!(!gateway.log().contains("TOLLGATE_ADMIN"));
    assert_eq!(Node::of(gateway).admin("GET", "/healthz").status(), 200);
}
