//! Notices of use.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;

fn notifying(upstream: &Upstream, url: &str) -> String {
    limited(upstream, &format!("{BILLED}, notify: {{at: [80%, 100%], url: '{url}/notices'}}"))
}

fn notices(receiver: &Upstream) -> Vec<Value> {
    receiver.seen().iter().map(|seen| serde_json::from_str(seen["body"].as_str().unwrap()).unwrap()).collect()
}

/// "key threshold allowance" for each notice, once there are this many and no node has more.
#[track_caller]
fn await_notices(receiver: &Upstream, nodes: &[Node], count: usize) -> Vec<String> {
    receiver.await_requests(count);
    nodes.iter().for_each(|node| node.await_metric("tollgate_notices_waiting 0"));
    let words =
        |it: &Value| format!("{} {} {}", it["key"].as_str().unwrap(), it["threshold"], it["allowance"]);
    let mut seen: Vec<_> = notices(receiver).iter().map(words).collect();
    seen.sort();
    seen
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[test]
fn the_fleet_sends_one_notice_for_each_threshold_of_each_allowance() {
    on_both_stores(|store| {
        let (upstream, receiver) = (Upstream::start(), Upstream::start());
        let yaml = format!("{store}{}", notifying(&upstream, &receiver.url()));
        let nodes: Vec<_> =
            (0..if store.contains("redis") { 2 } else { 1 }).map(|_| Node::start(&yaml)).collect();
        let spend =
            || at_once(20, |turn| nodes[turn % nodes.len()].get("/api/x").header("key", "用").passes(1));
        spend();
        assert_eq!(await_notices(&receiver, &nodes, 2), ["用 100 10", "用 80 10"]);
        nodes[0].post("/api/limits/api/keys/%E7%94%A8/grant", json!({"tokens": 10}));
        eventually("the grant is spent", PATIENCE, || {
            spend().contains(&0) && exported(&nodes[0])["用"][0] >= 20
        });
        assert_eq!(await_notices(&receiver, &nodes, 4), ["用 100 10", "用 100 20", "用 80 10", "用 80 20"]);
        let ids: BTreeSet<_> = notices(&receiver).iter().map(|it| it["id"].to_string()).collect();
        assert_eq!(ids.len(), 4);
    });
}

#[test]
fn a_key_that_is_refused_has_had_its_notices() {
    on_both_stores(|store| {
        let (upstream, receiver) = (Upstream::start(), Upstream::start());
        let yaml = notifying(&upstream, &receiver.url()).replace("rate:", "cost: '{query.cost}', rate:");
        let nodes = [Node::start(&format!("{store}{yaml}"))];
        let call = |key: &str, cost: u64| nodes[0].get(&format!("/api/x?cost={cost}")).header("key", key);
        assert_eq!(
            [call("threes", 3).passes(4), call("huge", 11).passes(1), call("lowered", 1).passes(7)],
            [3, 0, 7]
        );
        await_use(&nodes[0], &[("threes", [9, 0]), ("lowered", [7, 0])]);
        nodes[0].put("/api/limits/api/keys/lowered/override", json!({"rate": "5/3000d"}));
        assert_eq!(call("lowered", 1).status(), 429);
        assert_eq!(
            await_notices(&receiver, &nodes, 4),
            ["lowered 100 5", "lowered 80 5", "threes 100 10", "threes 80 10"]
        );
    });
}

#[test]
fn a_lowered_quota_gives_its_notices_with_no_further_request() {
    on_both_stores(|store| {
        let (upstream, receiver) = (Upstream::start(), Upstream::start());
        let plans = "plan: '{header.plan}', plans.gold.rate: 100/3000d, rate:";
        let yaml = notifying(&upstream, &receiver.url()).replace("rate:", plans);
        let nodes = [Node::start(&format!("{store}{yaml}"))];
        let passes =
            |key: &str, count| nodes[0].get("/api/x").header("key", key).header("plan", key).passes(count);
        assert_eq!(
            [passes("one", 7), passes("all", 5), passes("light", 1), passes("gold", 20)],
            [7, 5, 1, 20]
        );
        nodes[0].put("/api/limits/api/keys/one/override", json!({"rate": "8/3000d"}));
        assert_eq!(await_notices(&receiver, &nodes, 1), ["one 80 8"]);
        nodes[0].put("/api/limits/api/override", json!({"rate": "5/3000d"}));
        assert_eq!(await_notices(&receiver, &nodes, 3), ["all 100 5", "all 80 5", "one 80 8"]);
    });
}

#[test]
fn a_notice_tells_money_as_money_and_no_credential() {
    let (upstream, receiver) = (Upstream::start(), Upstream::start());
    let yaml = notifying(&upstream, &receiver.url()).replace("header.key", "header.authorization");
    let node = Node::start(&yaml.replace("rate:", "unit: USD, cost: 8.25, rate:"));
    assert_eq!(node.get("/api/x").header("authorization", "bearer sk-1").status(), 200);
    receiver.await_requests(1);
    let notice = notices(&receiver).remove(0);
    assert_eq!(
        json!(["key", "used", "allowance", "unit"].map(|name| &notice[name])),
        json!([digest("sk-1"), 8.25, 10, "USD"])
    );
    assert!(notice["window"]["start"].as_str().unwrap() < notice["window"]["end"].as_str().unwrap());
}

#[test]
fn a_receiver_that_hangs_delays_no_other_limits_notices() {
    let (upstream, receiver) = (Upstream::start(), Upstream::start());
    let (tell, arrivals) = std::sync::mpsc::channel();
    let hanging = scripted(move |_, stream| {
        let _ = tell.send(());
        std::io::copy(stream, &mut std::io::sink()).is_err()
    });
    let limit = |url: &str| {
        format!("{{key: '{{header.key}}', {BILLED}, cost: 10, notify: {{at: 100%, url: '{url}'}}}}")
    };
    let node = Node::start(&format!(
        "{}tollgate.limits: {{stuck: {}, well: {}}}",
        routes(&upstream, &[("stuck", "Limit=stuck"), ("well", "Limit=well")]),
        limit(&hanging),
        limit(&receiver.url())
    ));
    (0..200).for_each(|key| assert_eq!(node.get("/stuck").header("key", &key.to_string()).status(), 200));
    arrivals.recv_timeout(PATIENCE).unwrap();
    assert_eq!(node.get("/well").header("key", "a").status(), 200);
    receiver.await_requests(1);
    assert!(arrivals.try_iter().count() < 199, "it waited for all the others");
    eventually("the log says so", PATIENCE, || {
        node.log().contains("the limit stuck will be sent again: its receiver did not answer in time")
    });
}

#[test]
fn what_the_first_format_claimed_is_not_sent_again_and_what_it_left_is_sent() {
    let (redis, upstream, receiver) = (Redis::start(), Upstream::start(), Upstream::start());
    let window = Node::start(&limited(&upstream, BILLED)).read("/api/limits/api/usage")["window"].take();
    let micros =
        |edge: &str| window[edge].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_microsecond();
    let [start, end] = ["start", "end"].map(micros);
    let id = |key: &str, threshold: u64| {
        digest(&json!(["api", key, start, end, threshold]).to_string())[..32].to_owned()
    };
    for key in ["sent", "left"] {
        redis.query::<()>(&[
            "SET",
            &format!("tollgate:v1:notice:{}", id(key, 80)),
            "0f8fad5bd9cb469fa16570867728950e",
        ]);
    }
    for (limit, key, is_claimed) in
        [("elsewhere", "a", true), ("api", "left", true), ("api", "unclaimed", false), ("api", "sent", false)]
    {
        let window = json!({"start": start, "end": end});
        let notice = json!({"limit": limit, "key": key, "window": window, "threshold": 80, "used": 8, "allowance": 10, "is_claimed": is_claimed, "attempts": 2});
        redis.query::<()>(&["RPUSH", "tollgate:v1:notices", &notice.to_string()]);
    }
    let nodes = [Node::start(&(redis_yaml(&redis) + &notifying(&upstream, &receiver.url())))];
    assert_eq!(await_notices(&receiver, &nodes, 2), ["left 80 10", "unclaimed 80 10"]);
    assert!(notices(&receiver).iter().any(|notice| notice["id"] == id("left", 80)));
    let passes = |key: &str, count| nodes[0].get("/api/x").header("key", key).passes(count);
    assert_eq!([passes("left", 9), passes("sent", 10)], [9, 10]);
    assert_eq!(await_notices(&receiver, &nodes, 3)[1..], ["sent 100 10", "unclaimed 80 10"]);
    nodes[0].post("/api/limits/api/keys/left/grant", json!({"tokens": 2}));
    assert_eq!(passes("left", 1), 1);
    assert_eq!(await_notices(&receiver, &nodes, 4)[..2], ["left 80 10", "left 80 12"]);
    assert_eq!(redis.query::<u64>(&["LLEN", "tollgate:v1:notices"]), 1);
}

#[test]
fn a_notice_that_fails_is_sent_again_and_outlives_its_node() {
    let (redis, upstream, receiver) = (Redis::start(), Upstream::start(), Upstream::start());
    let (tell, attempts) = std::sync::mpsc::channel();
    let failing = scripted(move |_, stream| {
        let _ =
            stream.get_mut().write_all(b"HTTP/1.1 503 No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        tell.send(()).is_err()
    });
    let first = Node::start(&(redis_yaml(&redis) + &notifying(&upstream, &failing)));
    assert_eq!(first.get("/api/x").header("key", "a").passes(8), 8);
    (0..2).for_each(|_| attempts.recv_timeout(PATIENCE).unwrap());
    stop(first);
    let _second = Node::start(&(redis_yaml(&redis) + &notifying(&upstream, &receiver.url())));
    receiver.await_requests(1);
    let id = notices(&receiver)[0]["id"].take();
    assert_eq!(receiver.seen()[0]["headers"]["idempotency-key"], id);
    let mark = format!("tollgate:v1:outbox:{{api}}:sent:{}", id.as_str().unwrap());
    eventually("it is marked as sent", PATIENCE, || redis.keys().contains(&mark));
}
