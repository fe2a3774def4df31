//! A lone Redis that fails.

use super::{charged, passes_when_shared, start, under_load};
use crate::support::*;

fn at(port: u16, more: &str) -> String {
    format!("spring.data.redis: {{host: 127.0.0.1, port: {port}}}\ntollgate.redis.timeout: 1s\n{more}")
}

#[test]
fn a_frozen_or_restarted_redis_fails_no_request_and_sharing_resumes() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let nodes = [(); 2].map(|()| start(&upstream, &at(redis.port(), "")));
    under_load(&nodes, |let_some_pass| {
        redis.freeze();
        let_some_pass();
        nodes[0].await_log("did not answer within the timeout");
        redis.thaw();
        assert_eq!(passes_when_shared(&nodes, "thawed"), 6);
        redis.kill();
        let_some_pass();
        redis.restart();
        assert_eq!(passes_when_shared(&nodes, "restarted"), 6);
    });
    nodes[0].await_log("answers again");
}

#[test]
fn without_redis_the_policy_applies_and_the_log_says_why() {
    let (upstream, nowhere) = (Upstream::start(), free_port());
    for (policy, expected) in [("local", [200, 429]), ("allow", [200, 200]), ("deny", [503, 503])] {
        let gateway = start(
            &upstream,
            &at(nowhere, &format!("tollgate: {{on-store-failure: {policy}, expected-nodes: 2}}")),
        );
        assert_eq!(gateway.get("/few?key=a").statuses(4)[2..], expected, "{policy}");
        assert_eq!(gateway.get("/strict?key=a").status(), 503);
        gateway.await_log("check the host and port");
    }
}

#[test]
fn a_wrong_password_is_named_once_and_not_shown() {
    let (redis, upstream) = (Redis::start_with(&["--requirepass", "right"]), Upstream::start());
    let gateway = start(&upstream, &at(redis.port(), "spring.data.redis.password: guess"));
    assert_eq!(gateway.get("/few?key=a").passes(20), 6);
    gateway.await_log("rejected the username or password");
    assert_eq!(
        (gateway.log().matches("rejected the username").count(), gateway.log().contains("guess")),
        (1, false)
    );
}

#[test]
fn in_an_outage_nodes_share_the_limit_and_a_drained_client_stays_drained() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let nodes = [(); 3].map(|()| Node::of(start(&upstream, &at(redis.port(), "tollgate.admin.port: 0"))));
    assert_eq!(nodes.each_ref().map(|node| node.get("/few?key=drained").passes(7)), [6, 0, 0]);
    nodes.iter().for_each(|node| node.await_metric("tollgate_store_nodes 3"));
    redis.kill();
    assert_eq!(nodes.each_ref().map(|node| node.get("/few?key=new").passes(7)), [2, 2, 2]);
    assert_eq!(nodes.each_ref().map(|node| node.get("/few?key=drained").passes(2)), [0, 0, 0]);
}

#[test]
fn flushed_scripts_and_a_killed_gateway_leave_the_count_exact() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let [survivor, doomed] = [(); 2].map(|()| start(&upstream, &redis_yaml(&redis)));
    assert_eq!(doomed.get("/many?key=load").passes(5), 5);
    let calls = under_load(std::slice::from_ref(&survivor), |let_some_pass| {
        drop(doomed);
        for _ in 0..3 {
            redis.query::<()>(&["SCRIPT", "FLUSH"]);
            let_some_pass();
        }
    });
    assert_eq!(charged(&survivor), calls + 5);
}

#[test]
fn buckets_leave_redis_once_they_are_full() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let limits = "tollgate.limits: {brief-a: {rate: 1/s}, brief-b: {rate: 1/s, algorithm: sliding-window}, \
                  brief-c: {rate: 1/s, algorithm: fixed-window}, brief-d: {concurrency: 1}}\nspring.application.name: shop\n";
    let yaml = [
        limits,
        &redis_yaml(&redis),
        &routes(&upstream, &[("a", "'Limit=brief-a,brief-b,brief-c,brief-d'")]),
    ]
    .concat();
    let gateway = Tollgate::start(&yaml);
    assert_eq!(gateway.get("/a").status(), 200);
    assert!(redis.keys().iter().all(|key| key.starts_with("shop:")) && !redis.keys().is_empty());
    eventually("no bucket is left", PATIENCE, || !redis.keys().concat().contains("brief"));
}

#[test]
fn a_denying_rate_in_bytes_answers_before_the_body() {
    let (upstream, limit) =
        (Upstream::start(), "tollgate.limits.bytes: {rate: 1MB/s, on-store-failure: deny}\n");
    let gateway = Tollgate::start(&(at(free_port(), limit) + &routes(&upstream, &[("a", "Limit=bytes")])));
    assert_eq!((gateway.get("/a").status(), upstream.seen().len()), (503, 0));
}
