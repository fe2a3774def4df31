//! Use and quotas after Redis has gone back in time, or a node has died.

use serde_json::json;
use tollgate_testkit::Relay;

use super::*;
use crate::support::wire::Wire;

fn yaml(redis: &Redis, upstream: &Upstream, fields: &str) -> String {
    format!("{}{}", redis_yaml(redis), limited(upstream, &format!("{BILLED}{fields}")))
}

fn is_complete(node: &Node) -> bool {
    node.read("/api/limits/api/usage")["complete"] == true
}

#[test]
fn a_flush_loses_no_use_and_refills_no_quota_but_undoes_no_reset() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let nodes = [(); 2].map(|()| Node::start(&yaml(&redis, &upstream, "")));
    let call = |node: usize, key: &str| nodes[node].get("/api/x").header("key", key);
    assert_eq!([call(0, "a").passes(3), call(1, "a").passes(4), call(1, "b").passes(6)], [3, 4, 6]);
    assert_eq!(nodes[0].admin("DELETE", "/api/limits/api/keys/b").status(), 200);
    assert_eq!(call(0, "b").passes(2), 2);
    let expected = [("a", [7, 0]), ("b", [8, 0])];
    await_use(&nodes[0], &expected);

    redis.query::<()>(&["FLUSHALL"]);
    await_use(&nodes[0], &expected);
    let left = |key: &str| nodes[1].read(&format!("/api/limits/api/keys/{key}"))["remaining"].take();
    eventually("the quotas are back", PATIENCE, || [left("a"), left("b")] == [3, 8]);
    assert_eq!(call(0, "a").passes(9), 3);
    eventually("the report is complete", PATIENCE, || is_complete(&nodes[1]));
}

#[test]
fn a_quota_that_is_evicted_alone_is_raised_to_its_use() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let node = Node::start(&yaml(&redis, &upstream, ""));
    let call = node.get("/api/x").header("key", "a");
    assert_eq!(call.passes(7), 7);
    await_use(&node, &[("a", [7, 0])]);
    let bucket = redis.keys().into_iter().find(|key| key.ends_with(":fw:api:a")).unwrap();
    redis.query::<()>(&["DEL", &bucket]);
    assert_eq!(call.passes(1), 1);
    let count = || f64::from_le_bytes(redis.query::<Vec<u8>>(&["GET", &bucket])[..8].try_into().unwrap());
    eventually("the quota has counted all of it", PATIENCE, || count() == 8.0);
}

#[test]
fn use_that_no_running_node_can_write_again_makes_the_report_incomplete() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let [gone, node] = [(); 2].map(|()| Node::start(&yaml(&redis, &upstream, "")));
    assert_eq!([&gone, &node].map(|node| node.get("/api/x").header("key", "a").passes(2)), [2, 2]);
    stop(gone);
    await_use(&node, &[("a", [4, 0])]);
    assert!(is_complete(&node));
    redis.query::<()>(&["FLUSHALL"]);
    assert!(!is_complete(&node));
    node.await_log("some use is lost for good");
    // The present window, and the two that are kept before it.
    assert_eq!(node.metric("tollgate_usage_incomplete_total"), 3);
    assert_eq!((exported(&node)["a"], is_complete(&node)), ([2, 0], false));
}

#[test]
fn a_node_that_is_killed_has_billed_its_open_requests() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let [killed, node] =
        [(); 2].map(|()| Node::start(&yaml(&redis, &upstream, ", cost: 4, settle.header: x-cost")));
    let _open = Wire::open(killed.port, "GET /api/x HTTP/1.1\r\nhost: a\r\nkey: a\r\nx-hold: 1\r\n\r\n");
    await_use(&node, &[("a", [4, 0])]);
    signal(&killed, "KILL");
    assert_eq!(row(&node, "a")["used"], json!(4));
}

#[test]
fn a_node_that_stops_while_redis_is_away_waits_to_write_its_use() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let relay = Relay::to(redis.port());
    let node = Node::start(&yaml(&redis, &upstream, ""));
    let mut stopping = Node::start(&format!(
        "spring.data.redis: {{host: 127.0.0.1, port: {}}}\n{}",
        relay.port(),
        limited(&upstream, BILLED)
    ));
    relay.cut(true);
    assert_eq!(stopping.get("/api/x").header("key", "a").passes(2), 2);
    signal(&stopping, "TERM");
    let_time_pass(std::time::Duration::from_millis(700));
    relay.cut(false);
    assert!(stopping.gateway.process.wait().unwrap().success());
    await_use(&node, &[("a", [2, 0])]);
}

#[test]
fn use_that_the_last_release_stored_is_whole_and_its_resets_stand() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let node = Node::start(&yaml(&redis, &upstream, ""));
    assert_eq!(node.get("/api/x").header("key", "a").passes(1), 1);
    await_use(&node, &[("a", [1, 0])]);
    stop(node);
    // That release wrote a total and its writer's number, and nothing else.
    let totals = redis.keys().into_iter().find(|key| key.contains(":use:") && key.ends_with('}')).unwrap();
    redis.query::<()>(&["FLUSHALL"]);
    redis.query::<()>(&["HSET", &totals, "a", "25"]);
    redis.query::<()>(&["HSET", &format!("{totals}:writers"), "0f6e", "7"]);

    let node = Node::start(&yaml(&redis, &upstream, ""));
    assert_eq!(node.get("/api/x").header("key", "a").passes(2), 2);
    await_use(&node, &[("a", [27, 0])]);
    assert_eq!(
        (node.read("/api/limits/api/keys/a")["remaining"].take(), is_complete(&node)),
        (json!(8), true)
    );
}

#[test]
fn after_a_flush_a_receipt_settles_once_and_a_key_keeps_its_own_window() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let nodes =
        [(); 2].map(|()| Node::start(&(secret_yaml() + &yaml(&redis, &upstream, ", starts: '{jwt.since}'"))));
    let claim =
        json!({"limit": "api", "key": "a", "cost": 4, "starts": "2026-01-02T03:04:05Z", "receipt": true});
    let [settled, open] =
        [(); 2].map(|()| nodes[0].post("/api/decide", claim.clone()).json()["receipt"].take());
    let settle = |node: usize, receipt: &Value| {
        nodes[node].post("/api/settle", json!({"receipt": receipt, "cost": 1})).status
    };
    assert_eq!(settle(1, &settled), 200);
    await_use(&nodes[0], &[("a", [5, 0])]);

    redis.query::<()>(&["FLUSHALL"]);
    eventually("the report is complete again", PATIENCE, || is_complete(&nodes[0]));
    assert_eq!(nodes[0].read("/api/limits/api/keys/a")["remaining"], 5);
    assert_eq!([settle(0, &settled), settle(1, &open)], [409, 200]);
    assert_eq!(nodes[0].post("/api/decide", json!({"limit": "api", "key": "a"})).status, 200);
    await_use(&nodes[0], &[("a", [3, 0])]);
}
