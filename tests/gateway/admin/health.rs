//! The probes, and what they say about the store.

use super::*;

#[track_caller]
fn await_fault(node: &Node, reason: &str) {
    node.await_metric(&format!("tollgate_store_fault{{reason=\"{reason}\"}} 1"));
    node.await_metric("tollgate_store_degraded 1");
    for probe in ["/healthz", "/readyz"] {
        let reply = node.admin("GET", probe).send();
        assert_eq!((reply.status, &reply.json()["store"]["status"]), (200, &"degraded".into()));
    }
}

#[test]
fn a_redis_that_is_away_is_reported_until_it_returns() {
    let redis = Redis::start();
    let node = Node::start(&format!("{}tollgate.limits.api.rate: 1/s", redis_yaml(&redis)));
    assert_eq!(node.admin("GET", "/api/limits/api/keys/a").status(), 200);
    redis.kill();
    await_fault(&node, "unreachable");
    assert_eq!(node.admin("DELETE", "/api/limits/api/keys/a").status(), 503);
    redis.restart();
    node.await_metric("tollgate_store_degraded 0");
    assert_eq!(node.read("/healthz")["store"]["fault"], Value::Null);
}

#[test]
fn each_thing_that_is_wrong_with_redis_has_its_reason() {
    let redis = Redis::start();
    let node = Node::start(&format!("{}tollgate.limits.api.rate: 1/s", redis_yaml(&redis)));
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    // A full Redis still takes heartbeats, so only a charge finds it out.
    assert_eq!(node.post("/api/decide", serde_json::json!({"limit": "api"})).status, 200);
    await_fault(&node, "out_of_memory");
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    redis.query::<()>(&["REPLICAOF", "127.0.0.1", &free_port().to_string()]);
    await_fault(&node, "read_only");

    let locked = Redis::start();
    locked.query::<()>(&["CONFIG", "SET", "requirepass", "right"]);
    let node = Node::start(&format!("{}spring.data.redis.password: mistaken", redis_yaml(&locked)));
    await_fault(&node, "credentials");
    let health = node.read("/healthz").to_string();
    assert!(health.contains("username or password") && !health.contains("mistaken"), "{health}");
}

#[test]
fn readiness_fails_while_the_node_drains() {
    let upstream = Upstream::start();
    let node = Node::start(&routes(&upstream, &[("api", "")]));
    assert_eq!(node.admin("GET", "/readyz").status(), 200);
    let call = node.get("/api/x").header("x-hold", "1");
    let held = std::thread::spawn(move || call.status());
    upstream.await_requests(1);
    signal(&node, "TERM");
    node.await_metric("tollgate_draining 1");
    assert_eq!(["/readyz", "/healthz"].map(|probe| node.admin("GET", probe).status()), [503, 200]);
    upstream.release(1);
    assert_eq!(held.join().unwrap(), 200);
}
