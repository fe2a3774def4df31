//! The log and the access log.

use std::io::Write;

use serde_json::json;

use super::*;

#[test]
fn every_line_is_json_if_asked_for_and_the_level_follows_a_reload() {
    let gateway = Tollgate::start("tollgate.log.format: json");
    assert_eq!(gateway.get("/nowhere").status(), 404);
    gateway.folder.write("application.yml", "tollgate.log: {format: json, level: debug}");
    gateway.await_log("reloaded after");
    assert_eq!(gateway.get("/nowhere").status(), 404);
    let lines: Vec<Value> = gateway.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let at = |level: &str| lines.iter().filter(|line| line["level"] == level).collect::<Vec<_>>();
    assert!(at("WARN")[0]["message"].as_str().unwrap().contains("no routes"));
    assert_eq!(at("DEBUG").len(), 1);
}

#[test]
fn the_access_log_names_the_limit_that_refused_and_no_key() {
    let upstream = Upstream::start();
    let yaml = format!("{LOGGED}tollgate.access-log.secret: pepper\n{}", limited(&upstream, "rate: 1/day"));
    let logs = [&yaml, &yaml, &yaml.replace("pepper", "salt")].map(|yaml| {
        let gateway = Tollgate::start(yaml);
        assert_eq!(gateway.get("/api/\"x?token=hush").header("key", "hush").statuses(2), [200, 429]);
        let mut lines = access_log(&gateway, 2);
        lines.sort_by_key(|line| line["status"].as_u64());
        lines
    });
    let [passed, refused] = &logs[0][..] else { panic!("two lines") };
    let summary = |line: &Value| {
        json!([line["status"], line["route"], line["refused_by"], line["limits"][0]["outcome"]])
    };
    assert_eq!(summary(passed), json!([200, "api", null, "passed"]));
    assert_eq!(summary(refused), json!([429, "api", "api", "refused"]));
    assert!(!refused.to_string().contains("hush"));
    let [one, same_secret, other_secret] = logs.map(|lines| lines[0]["limits"][0]["key"].to_string());
    assert!(one == same_secret && one != other_secret);
}

#[test]
fn a_key_in_the_path_is_masked() {
    let gateway = Tollgate::start(&format!(
        "{LOGGED}tollgate.limits.hook: {{key: '{{var.token}}', rate: 1/s}}
spring.cloud.gateway.routes: [{{id: a, uri: 'no://op', predicates: ['Path=/hook/{{token}}/go'], filters: [Limit=hook]}}]"
    ));
    assert_eq!(gateway.get("/hook/hush/go").status(), 200);
    let line = &access_log(&gateway, 1)[0];
    assert_eq!(line["path"], format!("/hook/{}/go", line["limits"][0]["key"].as_str().unwrap()));
}

#[test]
fn clients_that_leave_and_malformed_requests_are_logged_too() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&format!("{LOGGED}{}", limited(&upstream, "rate: 1/day")));
    let mut client = std::net::TcpStream::connect(("127.0.0.1", gateway.port)).unwrap();
    client.write_all(b"GET /api/x HTTP/1.1\r\nhost: a\r\nkey: a\r\nx-hold: 1\r\n\r\n").unwrap();
    upstream.await_requests(1);
    drop(client);
    assert_eq!(access_log(&gateway, 1)[0]["status"], 499);
    assert_eq!(gateway.get("/api/%zz").status(), 400);
    assert_eq!(access_log(&gateway, 2)[1]["status"], 400);
}

#[test]
fn the_access_log_follows_a_rotation_and_is_complete_after_a_stop() {
    let mut gateway = Tollgate::start(LOGGED);
    gateway.get("/before").send();
    access_log(&gateway, 1);
    std::fs::rename(gateway.folder.path("access.log"), gateway.folder.path("access.log.1")).unwrap();
    gateway.get("/after").send();
    signal(&gateway, "TERM");
    gateway.process.wait().unwrap();
    assert_eq!(access_log(&gateway, 1)[0]["path"], "/after");
}

#[test]
fn an_access_log_that_cannot_be_opened_stops_start_up() {
    let yaml = "server: {address: 127.0.0.1, port: 0}\ntollgate.access-log.path: no/such/folder";
    let output = Folder::with(yaml).run(&["run"]);
    assert!(output.code == 1 && output.stderr.contains("cannot open tollgate.access-log.path"));
}
