//! Use that is good enough to bill from.

use serde_json::json;
use tollgate_testkit::Relay;

use super::*;

#[test]
fn a_grant_adds_to_the_allowance_and_erases_no_use() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let node = Node::start(&format!(
            "{store}{}",
            limited(&upstream, &format!("{BILLED}, overrides.vip: unlimited"))
        ));
        let call = |key: &str| node.get("/api/x").header("key", key);
        let grant = |key: &str, id: &str| {
            let call = node
                .admin("POST", &format!("/api/limits/api/keys/{key}/grant"))
                .header("idempotency-key", id);
            call.body("application/json", r#"{"tokens": 7}"#).send().json()
        };
        assert_eq!([call("a").passes(2), call("vip").passes(12)], [2, 12]);
        assert_eq!(["1", "1", "2"].map(|id| grant("a", id)["added"].take()), [7, 0, 7]);
        assert_eq!((grant("idle", "1")["remaining"].take(), call("a").passes(30)), (json!(17), 22));
        node.admin("DELETE", "/api/limits/api/keys/a").send();
        assert_eq!(call("a").status(), 200);
        await_use(&node, &[("a", [25, 14]), ("vip", [12, 0]), ("idle", [0, 7])]);
        assert_eq!(node.put("/api/limits/api/override", json!({"rate": "5/min"})).status, 400);
    });
}

#[test]
fn use_is_the_true_cost_of_what_passed_every_limit() {
    let upstream = Upstream::start();
    let node = Node::start(&format!(
        "{}tollgate.limits:
  api: {{key: '{{header.key}}', {BILLED}, settle.header: x-cost, overrides.vip: unlimited}}
  first: {{key: '{{header.key}}', rate: 3/day}}
  later: {{key: '{{header.key}}', rate: 2/day}}",
        routes(&upstream, &[("api", "'Limit=api, first', 'AddRequestHeader=a,b', Limit=later")])
    ));
    for key in ["a", "vip"] {
        assert_eq!(node.get("/api/x").header("key", key).header("x-reply-x-cost", "3").passes(6), 2);
    }
    await_use(&node, &[("a", [6, 0]), ("vip", [6, 0])]);
}

#[test]
fn a_report_is_for_one_window_and_its_csv_keeps_keys_as_text() {
    let upstream = Upstream::start();
    let node = Node::start(&limited(
        &upstream,
        "algorithm: fixed-window, usage.keep: 2, rate: 9/month, zone: Asia/Shanghai",
    ));
    for key in ["=1+1", "a,\"b\"", "用户", "'x"] {
        assert_eq!(node.get("/api/x").header("key", key).status(), 200);
    }
    let csv = node.admin("GET", "/api/limits/api/usage").header("accept", "text/csv").send().body;
    let month = jiff::tz::offset(8).to_datetime(jiff::Timestamp::now()).date().first_of_month();
    let window = format!(",{month}T00:00:00+08:00,{}T00:00:00+08:00,,0", month + jiff::Span::new().months(1));
    let csv = csv.replace(&window, "").replace(",start,end,plan,from_credits", "");
    let mut lines: Vec<_> = csv.lines().collect();
    lines[1..].sort_unstable();
    assert_eq!(lines, ["key,used,granted", "\"a,\"\"b\"\"\",1,0", "''x,1,0", "'=1+1,1,0", "用户,1,0"]);
    for at in ["2099-03", "2099-03-01", "2099-03-31T23:59", "2099-03-01T00:00:00+08:00", "4076000000"] {
        let page = node.read(&format!("/api/limits/api/usage?at={at}"));
        assert_eq!(
            (&page["window"]["start"], &page["keys"]),
            (&json!("2099-02-28T16:00:00Z"), &json!([])),
            "{at}"
        );
    }
    assert_eq!(
        ["2020-01", "soon"].map(|at| node.admin("GET", &format!("/api/limits/api/usage?at={at}")).status()),
        [404, 400]
    );
}

#[test]
fn a_large_report_comes_in_pages_that_hold_each_key_once() {
    on_both_stores(|store| {
        let node = Node::start(&format!(
            "{store}spring.cloud.gateway.routes: [{{uri: 'no://op', predicates: [Path=/**], filters: [Limit=api]}}]
tollgate.limits.api: {{key: '{{path}}', {BILLED}, plan: \"{{'all'}}\", plans.all: unlimited}}"
        ));
        for first in (0..12_000).step_by(200) {
            let requests: String =
                (first..first + 200).map(|key| format!("GET /{key} HTTP/1.1\r\nhost: a\r\n\r\n")).collect();
            raw(node.port, requests + "GET /last HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n");
        }
        eventually("all keys are there", PATIENCE, || exported(&node).len() == 12_001);
        let first = node.admin("GET", "/api/limits/api/usage").header("accept", "text/csv").send();
        assert!(first.header("link").contains("cursor=") && first.body.lines().count() < 12_000);
    });
}

#[test]
fn what_passed_while_redis_lost_replies_and_then_went_away_counts_once() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let relay = Relay::to(redis.port());
    let store = format!("spring.data.redis: {{host: 127.0.0.1, port: {}}}\n", relay.port());
    let node = Node::start(&(store + &limited(&upstream, &BILLED.replace("10/", "1000/"))));
    let call = node.get("/api/x").header("key", "a");
    assert_eq!(call.passes(3), 3);
    await_use(&node, &[("a", [3, 0])]);
    relay.drop_replies();
    assert_eq!(call.passes(4), 4);
    node.await_log("use is kept on this node");
    relay.cut(true);
    assert_eq!((call.passes(5), node.admin("GET", "/api/limits/api/usage").status()), (5, 503));
    relay.cut(false);
    node.await_metric("tollgate_usage_unwritten_keys 0");
    await_use(&node, &[("a", [12, 0])]);
}

#[test]
fn a_customer_sees_their_own_standing_and_spends_nothing() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let node = Node::start(&format!(
            "{store}{}  - {{id: me, uri: 'no://op', predicates: [Path=/me], filters: [ShowLimits=api]}}
tollgate: {{default-filters: [Limit=api], limits.api: {{key: '{{header.key}}', {BILLED}}}}}",
            routes(&upstream, &[("api", "")])
        ));
        let standing = |key: &str| {
            let mut limit = node.get("/me").header("key", key).send().json()["limits"][0].take();
            json!(["remaining", "capacity", "blocked"].map(|name| limit[name].take()))
        };
        assert_eq!(node.get("/api/x").header("key", "a").passes(11), 10);
        node.post("/api/limits/api/keys/b/grant", json!({"tokens": 5}));
        node.put("/api/limits/api/keys/c/override", json!({"blocked": true}));
        assert_eq!(
            json!(["a", "b", "b", "c"].map(standing)),
            json!([[0, 10, false], [15, 15, false], [15, 15, false], [0, 10, true]])
        );
        assert_eq!(node.get("/me").status(), 403);
    });
}

#[test]
fn use_is_split_by_a_template_and_rows_name_their_plan() {
    on_both_stores(|store| {
        let upstream = Upstream::start();
        let fields = "usage.by: '{header.model}', plan: '{header.plan}', plans.gold.rate: 500/3000d, settle.header: x-cost";
        let node = Node::start(&format!("{store}{}", limited(&upstream, &format!("{BILLED}, {fields}"))));
        let call =
            || node.get("/api/x").header("key", "a").header("plan", "gold").header("x-reply-x-cost", "2");
        assert_eq!([call().passes(1), call().header("model", "=big").passes(3)], [1, 3]);
        (0..103).for_each(|number| assert_eq!(call().header("model", &format!("m{number}")).status(), 200));
        await_use(&node, &[("a", [214, 0])]);
        let rows = node.read("/api/limits/api/usage?detail=true")["keys"].take();
        let used =
            |row: &Value| (row["detail"].as_str().unwrap_or("").to_owned(), row["used"].as_u64().unwrap());
        let used: BTreeMap<_, _> = rows.as_array().unwrap().iter().map(used).collect();
        assert_eq!([used[""], used["(none)"], used["=big"], used["(other)"]], [214, 2, 6, 10]);
        assert_eq!(
            (used.len(), used.values().sum::<u64>(), &rows[0]["plan"]),
            (102, 2 * 214, &json!("gold"))
        );
        let csv = node.admin("GET", "/api/limits/api/usage?detail=true").header("accept", "text/csv").send();
        assert!(
            csv.body.contains(",gold,0,'=big\r\n") && csv.header("usage-complete") == "true",
            "{}",
            csv.body
        );
    });
}

#[test]
fn a_credential_is_exported_and_found_by_its_digest() {
    let upstream = Upstream::start();
    let node = Node::start(&limited(&upstream, BILLED).replace("header.key", "header.authorization"));
    for token in ["abc", "other"] {
        assert_eq!(bearer(node.get("/api/x"), token).status(), 200);
    }
    let digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    for key in [digest, "Bearer%20abc"] {
        let rows = node.read(&format!("/api/limits/api/usage?key={key}"))["keys"].take();
        assert_eq!(json!([rows[0]["key"], rows[1]]), json!([digest, null]));
    }
}
