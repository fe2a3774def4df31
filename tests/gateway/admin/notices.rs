//! Notices of use.

use std::io::Write;

use super::*;

fn notifying(upstream: &Upstream, url: &str) -> String {
    limited(upstream, &format!("{BILLED}, notify: {{at: [80%, 100%], url: '{url}/notices'}}"))
}

fn notices(receiver: &Upstream) -> Vec<Value> {
    receiver.seen().iter().map(|seen| serde_json::from_str(seen["body"].as_str().unwrap()).unwrap()).collect()
}

#[test]
fn the_fleet_sends_one_notice_for_each_threshold_even_after_a_grant() {
    on_both_stores(|store| {
        let (upstream, receiver) = (Upstream::start(), Upstream::start());
        let yaml = format!("{store}{}", notifying(&upstream, &receiver.url()));
        let nodes: Vec<_> =
            (0..if store.contains("redis") { 2 } else { 1 }).map(|_| Node::start(&yaml)).collect();
        let passes = |key: &str| {
            at_once(20, |turn| nodes[turn % nodes.len()].get("/api/x").header("key", key).passes(1))
        };
        assert_eq!(passes("用").iter().sum::<usize>(), 10);
        receiver.await_requests(2);
        nodes[0].post("/api/limits/api/keys/%E7%94%A8/grant", serde_json::json!({"tokens": 10}));
        eventually("the grant is spent", PATIENCE, || {
            passes("用").contains(&0) && exported(&nodes[0])["用"][0] == 20
        });
        passes("last");
        receiver.await_requests(4);
        nodes.iter().for_each(|node| node.await_metric("tollgate_notices_waiting 0"));
        let mut seen: Vec<_> =
            notices(&receiver).iter().map(|it| format!("{} {}", it["key"], it["threshold"])).collect();
        seen.sort();
        assert_eq!(seen, ["\"last\" 100", "\"last\" 80", "\"用\" 100", "\"用\" 80"]);
    });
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
    assert!(redis.keys().contains(&format!("tollgate:v1:notice:{}", id.as_str().unwrap())));
}
