//! Several claims at once, waiting, and receipts.

use serde_json::{Value, json};
use tollgate_testkit::Relay;

use super::*;
use crate::support::wire::Wire;

const LIMITS: &str = "tollgate.limits:
  calls: {rate: 3/day}
  bucket: {key: '{ip}', rate: 100/day}
  sliding: {key: '{ip}', rate: 100/day, algorithm: sliding-window}
  fixed: {key: '{ip}', rate: 100/month, algorithm: fixed-window, usage.keep: 1}
  paced: {rate: 1/4s, burst: 1}
";

fn await_remaining(node: &Node, bucket: &str, tokens: u64) {
    let path = format!("/api/limits/{}", bucket.replace('/', "/keys/"));
    eventually(&format!("{bucket} has {tokens}"), PATIENCE, || node.read(&path)["remaining"] == tokens);
}

fn receipt(node: &Node, limit: &str, cost: u64) -> Value {
    let claims = json!([{"limit": limit, "key": "键", "cost": cost}]);
    node.post("/api/decide", json!({"claims": claims, "receipt": true})).json()["receipt"].clone()
}

fn settle(node: &Node, receipt: &Value, cost: u64) -> u16 {
    node.post("/api/settle", json!({"receipt": receipt, "cost": cost})).status
}

#[test]
fn claims_pass_together_or_not_at_all() {
    on_both_stores(|store| {
        let node = Node::start(&format!("{store}{LIMITS}"));
        let question = json!({"claims": [{"limit": "calls"}, {"limit": "bucket", "key": "a", "cost": 60}], "receipt": true});
        let [first, second] = [(); 2].map(|()| node.post("/api/decide", question.clone()).json());
        assert_eq!([&first["allowed"], &first["claims"][1]["remaining"]], [&json!(true), &json!(40)]);
        assert_eq!([&second["claims"][0]["outcome"], &second["claims"][1]["outcome"]], ["void", "refused"]);
        assert!(
            second["allowed"] == false
                && second["receipt"].is_null()
                && second["retry_after_ms"].as_u64() > Some(0)
        );
        let settled = node.post("/api/settle", json!({"receipt": first["receipt"], "cost": 5}));
        assert_eq!(settled.json(), json!({"settled": ["bucket"]}));
        await_remaining(&node, "bucket/a", 95);
        await_remaining(&node, "calls/all", 2);
        assert_eq!([settle(&node, &first["receipt"], 0), settle(&node, &json!("{不是}"), 0)], [409, 404]);
        let twice = json!({"claims": vec![json!({"limit": "sliding", "key": "a", "cost": 60}); 2]});
        assert_eq!(node.post("/api/decide", twice).json()["retry_after_ms"], Value::Null);
        for wrong in [
            json!({"limit": "bucket", "key": "k".repeat(513), "receipt": true}),
            json!({"claims": []}),
            json!({"claims": vec![json!({"limit": "calls"}); 33]}),
            json!({"claims": [{"limit": "calls"}], "cost": 2}),
            json!({"limit": "calls", "max_wait_ms": 20_001}),
        ] {
            assert_eq!(node.post("/api/decide", wrong).status, 400);
        }
    });
}

#[test]
fn another_node_settles_once_and_corrects_the_use() {
    let redis = Redis::start();
    let nodes = [(); 2].map(|()| Node::start(&format!("{}{LIMITS}", redis_yaml(&redis))));
    for limit in ["bucket", "sliding", "fixed"] {
        let receipts = [50, 10].map(|cost| receipt(&nodes[0], limit, cost));
        let mut statuses = at_once(6, |number| settle(&nodes[number % 2], &receipts[0], 7));
        statuses.sort();
        assert_eq!(
            (statuses, settle(&nodes[1], &receipts[1], 30)),
            (vec![200, 409, 409, 409, 409, 409], 200)
        );
        await_remaining(&nodes[0], &format!("{limit}/%E9%94%AE"), 63);
    }
    eventually("the use is true", PATIENCE, || {
        nodes[1].read("/api/limits/fixed/usage")["keys"][0]["used"] == 37
    });
}

#[test]
fn a_settlement_that_redis_answers_late_counts_once() {
    let redis = Redis::start();
    let relay = Relay::to(redis.port());
    let node = Node::start(&format!(
        "spring.data.redis: {{host: 127.0.0.1, port: {}}}\ntollgate.redis.timeout: 3s\n{LIMITS}",
        relay.port()
    ));
    assert_eq!(settle(&node, &receipt(&node, "bucket", 1), 0), 200);
    let late = receipt(&node, "bucket", 50);
    relay.stall(true);
    assert_eq!(settle(&node, &late, 20), 503);
    relay.stall(false);
    await_remaining(&node, "bucket/%E9%94%AE", 80);
    assert_eq!(settle(&node, &late, 20), 409);

    redis.kill();
    assert_eq!((receipt(&node, "bucket", 1), settle(&node, &late, 1)), (Value::Null, 503));
}

#[test]
fn a_settlement_counts_once_whichever_of_its_answers_is_lost() {
    let redis = Redis::start();
    let relay = Relay::to(redis.port());
    let node =
        Node::start(&format!("spring.data.redis: {{host: 127.0.0.1, port: {}}}\n{LIMITS}", relay.port()));
    let is_settled = |receipt: &Value| [200, 409].contains(&settle(&node, receipt, 20));
    assert_eq!(settle(&node, &receipt(&node, "bucket", 1), 0), 200);
    let [unread, redeemed] = [30, 40].map(|cost| receipt(&node, "bucket", cost));
    relay.drop_replies();
    assert_eq!(settle(&node, &unread, 20), 503);
    relay.cut(true);
    relay.cut(false);
    eventually("it is settled", PATIENCE, || is_settled(&unread));
    await_remaining(&node, "bucket/%E9%94%AE", 40);

    // Redis redeems this one, and the connection breaks before its answer comes.
    let key = format!("tollgate:v1:receipt:{}", redeemed.as_str().unwrap());
    relay.delay(Some(800..900));
    std::thread::scope(|scope| {
        scope.spawn(|| settle(&node, &redeemed, 20));
        eventually("it is redeemed", PATIENCE, || {
            redis.query::<String>(&["GET", &key]).starts_with("settled")
        });
        relay.cut(true);
    });
    relay.delay(None);
    relay.cut(false);
    await_remaining(&node, "bucket/%E9%94%AE", 60);
    assert_eq!(settle(&node, &redeemed, 20), 409);
}

#[test]
fn a_caller_waits_its_turn_on_a_worker_and_gives_it_up_by_leaving() {
    let node = Node::start(LIMITS);
    let decide = |wait: u64| node.post("/api/decide", json!({"limit": "paced", "max_wait_ms": wait})).json();
    assert_eq!([&decide(0)["allowed"], &decide(1)["allowed"]], [true, false]);
    let body = r#"{"limit": "paced", "max_wait_ms": 9000}"#;
    let head = "POST /api/decide HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json";
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let is_queued = || decide(0)["retry_after_ms"].as_u64() > Some(4000);
    let leaving = Wire::open(node.admin_port, &request);
    eventually("it queues", PATIENCE, is_queued);
    drop(leaving);
    node.await_metric("tollgate_decisions_total{limit=\"paced\",outcome=\"void\"} 1");
    let turn = decide(4000);
    assert!(turn["outcome"] == "queued" && turn["waited_ms"].as_u64() > Some(0), "{turn}");

    let mut mixed = Wire::open(node.admin_port, request.replace("9000", "0   "));
    assert_eq!(mixed.status(), 200);
    mixed.send("GET /api/fleet HTTP/1.1\r\nhost: localhost\r\n\r\n");
    assert_eq!(mixed.status(), 200);
}

#[test]
fn the_manuals_consumer_pays_what_its_work_cost() {
    on_both_stores(|store| {
        let node = Node::start(&format!("{store}{}", recipe("words:").replace("10000/day", "10000/month")));
        node.put("/api/limits/words/keys/eve/override", json!({"blocked": true}));
        let url = format!("http://127.0.0.1:{}", node.admin_port);
        let printed = python("examples/consumer.py", &[&url, "acme:一 二 三", "eve:no", "acme:four five"]);
        assert_eq!(printed, "acme: 3 words\neve: dropped, since waiting cannot help\nacme: 2 words\n");
        await_remaining(&node, "words/acme", 9995);
    });
}

#[test]
fn a_key_that_is_blocked_meanwhile_is_settled_by_its_plan() {
    let node = Node::start(
        "tollgate.limits.a: {key: '{ip}', rate: 10/day, plan: '{path}', plans.gold.rate: 1000/day}",
    );
    let question = json!({"limit": "a", "key": "k", "plan": "gold", "cost": 100, "receipt": true});
    let receipt = node.post("/api/decide", question).json()["receipt"].clone();
    node.put("/api/limits/a/keys/k/override", json!({"blocked": true}));
    assert_eq!(settle(&node, &receipt, 50), 200);
    node.admin("DELETE", "/api/limits/a/keys/k/override").send();
    await_remaining(&node, "a/k?plan=gold", 950);
}

#[test]
fn a_low_estimate_buys_a_tenant_no_larger_share() {
    on_both_stores(|store| {
        let node = Node::start(&format!("{store}tollgate.limits.a: {{rate: 100/day, fair-by: '{{ip}}'}}"));
        let decide = |tenant: &str| {
            node.post("/api/decide", json!({"limit": "a", "tenant": tenant, "receipt": true})).json()
        };
        assert_eq!(decide("quiet")["allowed"], true);
        assert_eq!(settle(&node, &decide("loud")["receipt"], 89), 200);
        await_remaining(&node, "a/all", 10);
        assert_eq!([&decide("loud")["allowed"], &decide("quiet")["allowed"]], [false, true]);
    });
}

#[test]
fn a_drain_lets_a_waiting_caller_have_its_turn() {
    let node = Node::start(LIMITS);
    let decide = |wait: u64| node.post("/api/decide", json!({"limit": "paced", "max_wait_ms": wait}));
    decide(0);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| decide(9000).json());
        eventually("it queues", PATIENCE, || decide(0).json()["retry_after_ms"].as_u64() > Some(4000));
        tollgate_testkit::signal(&node.process, tollgate_testkit::Signal::TERM);
        eventually("new callers are sent away", PATIENCE, || decide(0).status == 503);
        assert_eq!(waiting.join().unwrap()["outcome"], "queued");
    });
}

#[test]
fn a_cost_under_the_least_is_raised_to_it() {
    let node = Node::start("tollgate.limits.a: {rate: 1000/day, cost: '{header.n}', min-cost: 100}");
    let left = |claim| node.post("/api/decide", claim).json()["remaining"].take();
    assert_eq!([json!({"limit": "a", "cost": 1}), json!({"limit": "a"})].map(left), [900, 800]);
}
