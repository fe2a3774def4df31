//! HTTP/1.1 clients that are too slow, or whose requests are too large.

use std::io::Write;

use super::wire::{GET, Wire};
use super::*;

fn bounded(upstream: &str, bounds: &str) -> Tollgate {
    Tollgate::start(&format!("{}{ONE_SLOT}tollgate.server: {{{bounds}}}", route_to(upstream, "Limit=one")))
}

#[track_caller]
fn trickle_until_closed(wire: &mut Wire) {
    eventually("the connection is closed", PATIENCE, || wire.0.get_mut().write_all(b"x").is_err());
}

#[test]
fn a_head_that_trickles_or_never_starts_loses_the_connection() {
    let gateway = bounded("no://op", "header-timeout: 1s");
    let [mut silent, mut first, mut later] = ["", "GET /", GET].map(|start| Wire::open(gateway.port, start));
    assert_eq!(later.status(), 200);
    later.send("GET /");
    trickle_until_closed(&mut first);
    trickle_until_closed(&mut later);
    assert_eq!(silent.until_closed(), "");
}

#[test]
fn an_idle_connection_is_closed() {
    for timeout in ["100ms", "1500ms"] {
        let gateway = bounded("no://op", &format!("idle-timeout: {timeout}"));
        assert!(Wire::open(gateway.port, GET).until_closed().starts_with("HTTP/1.1 200"));
    }
}

#[test]
fn a_body_that_stalls_or_trickles_gets_408() {
    let upstream = Upstream::start();
    let post = "POST /a HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\nx";
    let gateway = bounded(&upstream.url(), "body-timeout: 300ms");
    assert_eq!(Wire::open(gateway.port, post).status(), 408);
    let mut trickling = Wire::open(gateway.port, post);
    trickling.0.get_ref().set_nonblocking(true).unwrap();
    eventually("it is answered", PATIENCE, || {
        trickling.send("x");
        trickling.0.get_ref().peek(&mut [0]).is_ok()
    });
    assert!(trickling.head().starts_with("http/1.1 408"));
    assert!(upstream.seen().is_empty());
}

#[test]
fn a_client_that_stops_reading_loses_its_connection_and_its_slot() {
    let gateway = bounded(&endless(), "write-timeout: 1s");
    let mut stalled = Wire::open(gateway.port, GET);
    assert_eq!(stalled.status(), 200);
    eventually("the slot is free", PATIENCE, || Wire::open(gateway.port, GET).status() == 200);
    stalled.until_closed();
}

#[test]
fn a_slow_upstream_is_not_held_against_the_client() {
    let upstream = Upstream::start();
    let gateway = bounded(&upstream.url(), "idle-timeout: 50ms, write-timeout: 50ms");
    let mut wire = Wire::open(gateway.port, "GET /a HTTP/1.1\r\nHost: a\r\nX-Hold: 1\r\n\r\n");
    upstream.await_requests(1);
    let_time_pass(std::time::Duration::from_secs(1));
    upstream.release(1);
    assert_eq!(wire.status(), 200);
}

#[test]
fn heads_are_served_up_to_their_limits_and_refused_past_them() {
    for (bounds, url, size, count) in [
        ("header-timeout: 1h", 8 << 10, 32 << 10, 100),
        ("max-url-length: 300, max-header-size: 1KB, max-headers: 5", 300, 1 << 10, 5),
        ("max-url-length: 60000, max-header-size: 200KB, max-headers: 500", 60_000, 200 << 10, 500),
    ] {
        let gateway = bounded("no://op", bounds);
        let status = |url: usize, size: usize, count: usize| {
            let (query, many) = ("q".repeat(url - "/a?".len()), "n: 1\r\n".repeat(count - 2));
            let large = "x".repeat(size - "hostal".len() - 2 * (count - 2));
            Wire::open(
                gateway.port,
                format!("GET /a?{query} HTTP/1.1\r\nhost: a\r\nl: {large}\r\n{many}\r\n"),
            )
            .status()
        };
        assert_eq!(status(url, size, count), 200, "{bounds}");
        assert_eq!(status(url + 1, size, count), 414, "{bounds}");
        assert_eq!([status(url, size + 1, count), status(url, size, count + 1)], [431; 2], "{bounds}");
        assert_eq!(status(url, 8 << 20, count), 431, "{bounds}");
    }
}

#[test]
fn a_client_that_sends_its_whole_body_before_it_reads_gets_its_refusal() {
    let gateway = bounded("no://op", "header-timeout: 1h");
    let mut wire =
        Wire::open(gateway.port, "POST /b HTTP/1.1\r\nHost: a\r\nContent-Length: 20000000\r\n\r\n");
    wire.send(vec![0; 20_000_000]);
    assert_eq!(wire.status(), 404);
}
