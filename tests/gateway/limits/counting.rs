//! What is counted: requests, costs, bytes and slots.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::{left, with_limits};
use crate::support::*;

#[test]
fn every_algorithm_admits_its_quota() {
    let limits = "token: {rate: 3/day}, leaky: {rate: 1/day, burst: 3, algorithm: leaky-bucket}, \
                  sliding: {rate: 3/day, algorithm: sliding-window}, \
                  fixed: {rate: 3/month, algorithm: fixed-window, zone: Asia/Shanghai}, shut: {rate: 1/s, burst: 0}";
    let names = ["token", "leaky", "sliding", "fixed", "shut"];
    let filters = names.map(|name| format!("Limit={name}"));
    let filters: Vec<_> = names.into_iter().zip(filters.iter().map(String::as_str)).collect();
    with_limits(limits, &filters, |gateway, _| {
        assert_eq!(names.map(|name| gateway.get(&format!("/{name}")).passes(5)), [3, 3, 3, 3, 0]);
        assert_eq!(gateway.get("/shut").send().header("retry-after"), "", "waiting cannot cure it");
    });
}

#[test]
fn a_body_costs_its_length_even_when_it_is_chunked() {
    with_limits(
        "bytes: {rate: 1/day, burst: 10, cost: '{content-length}'}",
        &[("a", "Limit=bytes")],
        |gateway, _| {
            let post = |body| gateway.call("POST", "/a").body("text/plain", body);
            assert_eq!(left(&post("four").send()), 6);
            assert_eq!(left(&post("four").header("transfer-encoding", "chunked").send()), 2);
            assert_eq!([post("four").status(), post("to").status()], [429, 200]);
        },
    );
}

#[test]
fn only_failed_logins_are_charged() {
    with_limits("login: {rate: 10/day, settle: {statuses: [401]}}", &[("a", "Limit=login")], |gateway, _| {
        assert_eq!(gateway.get("/a").passes(100), 100);
        assert_eq!(
            gateway.get("/a").header("x-status", "401").statuses(11),
            [[401; 10].as_slice(), &[429]].concat()
        );
    });
}

#[test]
fn the_true_cost_replaces_the_estimate() {
    let limit = "llm: {rate: 1/day, burst: 1000, cost: 400, settle: {header: X-Used}}";
    with_limits(limit, &[("a", "Limit=llm")], |gateway, upstream| {
        let call = gateway.get("/a").header("x-reply-x-used", "100");
        std::thread::scope(|scope| {
            let held = [(); 2].map(|()| scope.spawn(|| call.clone().header("x-hold", "").status()));
            upstream.await_requests(2);
            assert_eq!(call.statuses(3), [429; 3]);
            upstream.release(2);
            assert_eq!(held.map(|thread| thread.join().unwrap()), [200; 2]);
        });
        assert_eq!(left(&call.send()) + 400, 800);
    });
}

#[test]
fn bytes_are_paced_in_either_direction() {
    let limits = "down: {rate: 100KB/s, burst: 10KB}, up: {rate: 100KB/s, burst: 10KB, direction: upload}";
    with_limits(limits, &[("down", "Limit=down"), ("up", "Limit=up")], |gateway, _| {
        let body = "x".repeat(40 << 10);
        let started = Instant::now();
        assert_eq!(gateway.get("/down").header("x-size", &body.len().to_string()).send().body, body);
        assert!(started.elapsed() >= Duration::from_millis(290));
        let started = Instant::now();
        assert_eq!(gateway.call("PUT", "/up").body("text/plain", &body).send().json()["body"], body);
        assert!(started.elapsed() >= Duration::from_millis(290));
    });
}

#[test]
fn two_nodes_share_one_keys_bytes() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let yaml = [
        &redis_yaml(&redis),
        &routes(&upstream, &[("a", "Limit=down")]),
        "tollgate.limits.down: {rate: 100KB/s, burst: 10KB}",
    ]
    .concat();
    let (nodes, started) = ([(); 2].map(|()| Tollgate::start(&yaml)), Instant::now());
    assert_eq!(
        at_once(2, |node| nodes[node].get("/a").header("x-size", "30720").send().body.len()),
        [30 << 10; 2]
    );
    assert!(started.elapsed() >= Duration::from_millis(490));
}

fn hold_a_request(gateway: &Tollgate, header: &str) -> TcpStream {
    let mut client = TcpStream::connect(("127.0.0.1", gateway.port)).unwrap();
    write!(client, "GET /a HTTP/1.1\r\nHost: a\r\n{header}\r\n\r\n").unwrap();
    client
}

#[test]
fn a_slot_is_held_until_the_body_ends_or_the_client_leaves() {
    with_limits("slots: {concurrency: 2}", &[("a", "Limit=slots")], |gateway, upstream| {
        assert_eq!(gateway.get("/a").passes(5), 5);
        let [waiting, not_reading] =
            ["x-hold: 1", "x-size: 50000000"].map(|header| hold_a_request(gateway, header));
        upstream.await_requests(7);
        not_reading.peek(&mut [0]).unwrap();
        assert_eq!(gateway.get("/a").status(), 429);
        drop(waiting);
        eventually("the slot is free", Duration::from_secs(5), || gateway.get("/a").status() == 200);
    });
}

#[test]
fn a_killed_nodes_slots_come_back_and_a_live_request_keeps_its_own() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let yaml = [
        &redis_yaml(&redis),
        &routes(&upstream, &[("a", "Limit=slots")]),
        "tollgate.limits.slots: {concurrency: 3}",
    ]
    .concat();
    let [doomed, survivor] = [(); 2].map(|()| Tollgate::start(&yaml));
    let _held = [&survivor, &doomed, &doomed].map(|node| hold_a_request(node, "x-hold: 1"));
    upstream.await_requests(3);
    drop(doomed);
    assert_eq!(survivor.get("/a").status(), 429);
    eventually_every(Duration::from_millis(100), "both slots are free", PATIENCE, || {
        let reply = survivor.get("/a").send();
        assert!(left(&reply) < 2, "the live request lost its slot");
        reply.status == 200 && left(&reply) == 1
    });
}

#[test]
fn a_memory_store_full_of_refused_keys_lets_new_clients_in_and_says_so() {
    let upstream = Upstream::start();
    let limit = "tollgate: {memory.max-buckets: 20, limits.user: {key: '{query.u}', rate: 1/h}}\n";
    let gateway = Tollgate::start(&(routes(&upstream, &[("a", "Limit=user")]) + limit));
    assert_eq!(gateway.get("/a?u=keen").status(), 200);
    for user in 0..60 {
        assert_eq!(gateway.get(&format!("/a?u={user}")).statuses(2), [200, 429]);
        assert_eq!(gateway.get("/a?u=keen").status(), 429);
    }
    gateway.await_log("the memory store is full of refused keys");
}
