//! Alibaba Sentinel's gateway rules.

use crate::support::*;

const SPRING: &str = "spring.cloud.gateway.routes:
  - {id: orders, uri: 'no://op', predicates: [Path=/orders/**]}
  - {id: rest, uri: 'no://op', predicates: [Path=/**]}
spring.cloud.sentinel.datasource:
  one.file: {file: 'classpath: flow.json', rule-type: gw-flow}
  two.file: {file: 'classpath:apis.json', rule-type: GW_API_GROUP, data-type: json}
";
const ON: &str = "tollgate.sentinel.enabled: true\n";
const APIS: &str = r#"[{"apiName": "短信", "predicateItems": [
  {"pattern": "/login"}, {"pattern": "/**/sms/**", "matchStrategy": 1}, {"pattern": "/v\\d/code", "matchStrategy": 2}]}]"#;

fn folder(flow: &str, more: &str) -> Folder {
    let folder = Folder::with(&format!("{SPRING}{more}"));
    folder.write("flow.json", format!("\u{feff}[\r\n\t{flow}\r\n]"));
    folder.write("apis.json", APIS);
    folder
}

#[test]
fn a_rule_limits_its_route_or_its_api_group_and_is_followed() {
    let flow = r#"{"resource": "orders", "count": 2.0, "intervalSec": 3600, "burst": 1, "grade": 1, "paramItem": null},
        {"resource": "短信", "resourceMode": 1, "count": "3", "intervalSec": 3600, "limitApp": "default"}"#;
    let gateway = Tollgate::start_in(folder(flow, ON), |_| {});
    assert_eq!([gateway.get("/orders/1").passes(5), gateway.get("/other").passes(5)], [3, 5]);
    assert_eq!(gateway.get("/orders").send().json()["message"], "Blocked by Sentinel: ParamFlowException");
    let statuses = ["/login", "/a/sms/b", "/v1/code", "/login/", "/a%2Fsms", "/v10/code"]
        .map(|path| gateway.get(path).status());
    assert_eq!(statuses, [200, 200, 200, 429, 429, 200]);
    gateway.folder.write("flow.json", r#"[{"resource": "rest", "count": 0}]"#);
    eventually("the new rules hold", PATIENCE, || {
        ["/other", "/orders"].map(|path| gateway.get(path).status()) == [429, 200]
    });
}

#[test]
fn a_parameter_gives_each_matching_value_a_bucket_and_the_fallback_words_the_refusal() {
    let flow = r#"{"resource": "rest", "count": 1, "intervalSec": 3600,
        "paramItem": {"parseStrategy": 2, "fieldName": "X-User", "pattern": "free", "matchStrategy": 3}}"#;
    let fallback =
        "spring.cloud.sentinel.scg.fallback: {mode: response, response-status: 503, response-body: 忙}\n";
    let gateway = Tollgate::start_in(folder(flow, &format!("{ON}{fallback}")), |_| {});
    let call = |user| gateway.get("/").header("x-user", user);
    assert_eq!(["free-1", "a-free", "gold", ""].map(|user| call(user).passes(3)), [1, 1, 3, 3]);
    let refused = call("free-1").send();
    assert_eq!((refused.status, refused.body), (503, "忙".into()));
}

#[test]
fn check_says_each_rule_and_what_is_not_read() {
    let flow = r#"{"resource": "orders", "count": 10, "controlBehavior": 2, "maxQueueingTimeoutMs": 2000},
        {"resource": "orders", "count": 4, "grade": 0, "paramItem": {"parseStrategy": 0}},
        {"resource": "gone", "count": 1}"#;
    let degrade = "spring.cloud.sentinel.datasource.three.file: {file: a.json, rule-type: degrade}\n";
    let report = folder(flow, &format!("{ON}{degrade}")).run(&["check"]).stdout;
    for words in [
        "sentinel-orders: 10 requests per second",
        "2 s",
        "sentinel-orders-2: ",
        "per client address",
        "flow.json:4: no route",
        "degrade rules are not read",
    ] {
        assert!(report.contains(words), "{words}: {report}");
    }
    let unread = folder(flow, "").run(&["check"]).stdout;
    assert!(
        unread.contains("tollgate.sentinel.enabled: true") && !unread.contains("sentinel-orders"),
        "{unread}"
    );
    assert_eq!(folder(r#"{"resource": "orders", "count": -1}"#, ON).run(&["check"]).code, 1);
}

#[test]
fn a_rule_means_the_same_however_its_json_is_written() {
    let dashboard = r#""id": 3, "app": "edge", "ip": "10.0.0.1", "port": 8720, "gmtCreate": 1700000000000, "burst": 0,
        "resourceMode": 0, "maxQueueingTimeoutMs": null, "count": 2.0, "interval": 1, "intervalUnit": 1"#;
    for (fields, words) in [
        (r#""count": 1.0E7"#, "10000000 requests per second"),
        (r#""count": 25e-1, "intervalSec": 60.0"#, "2 requests per minute"),
        (r#""count": "2", "interval_sec": "6E1", "grade": 1.0"#, "2 requests per minute"),
        ("\"count\": 2, // 每分钟\n \"intervalSec\": 60 /* a: b */", "2 requests per minute"),
        ("count: 9, 'count':2,intervalSec:60,", "2 requests per minute"),
        (dashboard, "2 requests per minute"),
        (r#""count": 2, "paramItem": {}"#, "per client address"),
    ] {
        let checked = folder(&format!(r#"{{"resource": "orders", {fields}}}"#), ON).run(&["check"]);
        let is_clean = checked.code == 0 && !checked.stdout.contains(".json:");
        assert!(is_clean && checked.stdout.replace(',', "").contains(words), "{fields}: {}", checked.stdout);
    }
}

#[test]
fn a_field_that_is_wrong_or_that_nothing_reads_is_reported() {
    for (fields, code, words) in [
        (r#""intervalSec": 1.5"#, 1, "write a whole number from 1"),
        (r#""intervalSec": 0"#, 1, "write a whole number from 1"),
        (r#""intervalSec": 1, "interval": 1, "intervalUnit": 2"#, 1, "intervalUnit say 3600 s"),
        (r#""burst": 1 "grade": 1"#, 1, "flow.json:2: this is not valid JSON"),
        (r#""intervalSecs": 60"#, 0, "did you mean rules[0].intervalSec?"),
        (r#""intervalUnit": 1"#, 0, "intervalUnit has no effect"),
        (r#""clusterMode": true"#, 0, "clusterMode has no effect"),
        (r#""paramItem": {"patern": "a"}"#, 0, "flow.json:2: rules[0].paramItem.patern has no effect"),
    ] {
        let checked =
            folder(&format!(r#"{{"resource": "orders", "count": 2, {fields}}}"#), ON).run(&["check"]);
        assert!(checked.code == code && checked.stdout.contains(words), "{fields}: {}", checked.stdout);
    }
}

#[test]
fn tokens_come_back_only_after_a_whole_interval_and_the_prefix_strategy_spares_nobody() {
    let flow = r#"{"resource": "orders", "count": 10, "intervalSec": 5},
        {"resource": "rest", "count": 1, "intervalSec": 3600,
         "paramItem": {"parseStrategy": 2, "fieldName": "X-User", "pattern": "free", "matchStrategy": 1}}"#;
    let folder = folder(flow, ON);
    let line =
        |second| format!("10.0.0.1 - - [01/Mar/2025:12:00:0{second} +0000] \"GET /orders HTTP/1.1\" 200 5\n");
    folder.write("log", (0..5).map(|second| line(second).repeat(20)).collect::<String>());
    let replayed = folder.run(&["replay", "log"]).stdout;
    assert!(replayed.split(|next: char| !next.is_ascii_digit()).any(|number| number == "90"), "{replayed}");
    let gateway = Tollgate::start_in(folder, |_| {});
    assert_eq!(["free-1", "gold"].map(|user| gateway.get("/").header("x-user", user).passes(3)), [1, 1]);
}
