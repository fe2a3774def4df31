//! Limits that count money, and what clients are told of a limit.

use std::io::Write;

use serde_json::{Value, json};

use super::*;

const SPEND: &str = "key: '{header.key}', unit: usd, algorithm: fixed-window";

#[test]
fn tenths_add_up_exactly_under_plans_and_overrides() {
    let limit = format!(
        "a: {{{SPEND}, rate: 0.3/3000d, cost: 0.1, plan: '{{header.plan}}', plans.gold.rate: 0.7/3000d, \
         overrides.vip.rate: 1/3000d}}"
    );
    with_limits(&limit, &[("a", "Limit=a")], |gateway, _| {
        let call = |key: &str| gateway.get("/a").header("key", key);
        let first = call("x").send();
        assert_eq!(first.header("ratelimit-policy"), r#""a";q=300000;w=259200000;tollgate-unit="micro-USD""#);
        assert_eq!(left(&first), 200_000);
        let passes = [call("x"), call("y").header("plan", "gold"), call("vip")].map(|call| call.passes(12));
        assert_eq!(passes, [2, 7, 10]);
    });
}

#[test]
fn estimates_and_true_costs_are_amounts() {
    let upstream = scripted(|_, stream| {
        let body = r#"{"cost": 0.07, "fee": 1.5e-7}"#;
        write!(stream.get_mut(), "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).is_ok()
    });
    let echo = Upstream::start();
    let node = Node::start(&format!(
        "{}  - {{id: json, uri: '{upstream}', predicates: [Path=/json], filters: [Limit=a]}}
tollgate.limits.a: {{{SPEND}, rate: 10/3000d, cost: '{{query.cost}}', min-cost: 0.5, settle: {{header: x-cost, json: [cost, fee]}}}}",
        routes(&echo, &[("a", "Limit=a")])
    ));
    let call = |key: &str, target: &str| node.get(target).header("key", key);
    let await_left = |key: &str, amount: f64| {
        let question = json!({"limit": "a", "key": key, "cost": 10});
        eventually(key, PATIENCE, || {
            node.post("/api/decide", question.clone()).json()["remaining"] == amount
        });
    };
    assert_eq!(
        ["0.01", "1.25"].map(|cost| left(&call(cost, &format!("/a?cost={cost}")).send())),
        [9_500_000, 8_750_000]
    );
    assert_eq!(left(&call("default", "/a").send()), 9_000_000);
    assert_eq!(
        ["-1", "1,5", "11"].map(|cost| call("bad", &format!("/a?cost={cost}")).status()),
        [400, 400, 429]
    );
    call("header", "/a").header("x-reply-x-cost", "0.000123").send();
    await_left("header", 9.999877);
    call("json", "/json").send();
    await_left("json", 9.929999);
}

#[test]
fn decide_settle_and_overrides_take_amounts() {
    on_both_stores(|store| {
        let node = Node::start(&format!(
            "{store}tollgate.limits: {{a: {{{SPEND}, rate: 1/3000d}}, whole: {{rate: 5/day}}, b: {{unit: EUR, rate: 1/day}}}}"
        ));
        let decide = |limit: &str, cost: Value| {
            node.post("/api/decide", json!({"limit": limit, "key": "k", "cost": cost, "receipt": true}))
        };
        let settle = |answer: &Value, cost: f64| {
            node.post("/api/settle", json!({"receipt": answer["receipt"], "cost": cost})).status
        };
        let first = decide("a", json!(0.999999));
        assert!(first.body.contains(r#""remaining":0.000001,"#), "{}", first.body);
        assert_eq!([-0.1, 0.0000001, 0.3].map(|cost| settle(&first.json(), cost)), [400, 400, 200]);
        eventually("it is settled", PATIENCE, || decide("a", json!(0)).json()["remaining"] == 0.7);
        assert_eq!([decide("whole", json!(0.5)).status, decide("a", json!(-1)).status], [400, 400]);
        // A cost that does not suit the receipt's limit does not use the receipt up.
        let whole = decide("whole", json!(2)).json();
        assert_eq!([1.5, 1.0].map(|cost| settle(&whole, cost)), [400, 200]);
        assert_eq!(
            node.put("/api/limits/b/keys/k/override", json!({"rate": "1.5/day", "burst": 2.5})).status,
            200
        );
        assert_eq!(node.put("/api/limits/whole/override", json!({"burst": 2.5})).status, 400);
        assert_eq!(decide("b", json!(2.25)).json()["allowed"], true);
    });
}

#[test]
fn grants_credits_and_reports_are_in_money() {
    let upstream = Upstream::start();
    let node = Node::start(&format!(
        "{}tollgate.limits.a: {{{SPEND}, rate: 0.3/3000d, cost: 0.1, usage.keep: 1}}",
        routes(&upstream, &[("a", "Limit=a")])
    ));
    assert_eq!(node.post("/api/limits/a/keys/k/grant", json!({"tokens": 0.1})).json()["added"], 0.1);
    node.post("/api/limits/a/keys/k/credits", json!({"amount": 0.200001}));
    assert_eq!(node.get("/a").header("key", "k").passes(9), 6);
    assert_eq!(node.read("/api/limits/a/keys/k")["credits"], 0.000001);
    eventually("the report has it", PATIENCE, || {
        let row = node.read("/api/limits/a/usage")["keys"][0].take();
        json!([row["used"], row["granted"], row["from_credits"]]) == json!([0.6, 0.1, 0.2])
    });
    let limit = node.read("/api/limits")["limits"][0].take();
    assert_eq!(json!([limit["cost"], limit["unit"]]), json!([0.1, "USD"]));
}

#[test]
fn check_tells_money_as_money_and_reports_what_is_not() {
    let limit = |fields: &str| format!("tollgate.limits.a: {{{fields}}}\n");
    let yaml =
        idle_route("Limit=a") + &limit("unit: CNY, rate: 99.50/year, cost: 0.002, algorithm: fixed-window");
    assert_check(&yaml, 0, &["99.5 CNY per year", "a request costs 0.002 CNY"]);
    for (fields, words) in [
        ("unit: USD, rate: 0.0000001/s", "up to six decimals"),
        ("unit: USD, rate: 1MB/s", "up to six decimals"),
        ("unit: USD, rate: 0.5/s", "costs 1 USD a request but its burst is 0.5 USD"),
        ("unit: $, rate: 1/s", "a currency's code"),
        ("unit: USD, concurrency: 2", "unit has no effect"),
        ("unit: USD, rate: 1/s, rls.domain: a", "not money"),
        ("rate: 1/s, cost: 0.5", "a whole number"),
        ("rate: 1/year", "calendar year"),
    ] {
        assert_objects(&limit(fields), words);
    }
}

#[test]
fn a_limit_without_headers_still_explains_its_refusal() {
    let limits = "hidden: {rate: 1/h, headers: false}, shown: {rate: 5/h}";
    with_limits(limits, &[("a", "'Limit=hidden, shown'")], |gateway, _| {
        let [passed, refused] = [(); 2].map(|()| gateway.get("/a").send());
        assert_eq!(passed.header("ratelimit-policy"), r#""shown";q=5;w=3600"#);
        for reply in [&passed, &refused] {
            assert!(!(reply.header("ratelimit") + &reply.header("ratelimit-policy")).contains("hidden"));
        }
        assert!(refused.json()["status"] == 429 && !refused.header("retry-after").is_empty());
    });
}
