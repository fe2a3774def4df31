//! Clients that leave, with bytes that the gateway has not read.

use std::io::Write;
use std::time::Duration;

use super::wire::{GET, Wire};
use super::*;

const HELD: &str = "GET /a HTTP/1.1\r\nHost: a\r\nX-Hold: 1\r\n\r\n";

fn post(size: usize) -> String {
    format!("POST /a HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n\r\n{}", "x".repeat(size))
}

#[test]
fn one_that_leaves_a_queue_is_never_forwarded_and_pays_nothing() {
    let upstream = Upstream::start();
    let limits =
        "tollgate.limits: {day: {rate: 100/day}, one: {concurrency: 1, over-limit: queue, max-wait: 1h}}";
    let node = Node::start(&(route_to(&upstream.url(), "Limit=day, StripPrefix=0, Limit=one") + limits));
    let left = || node.read("/api/limits/day/keys/all")["remaining"].clone();
    let mut first = Wire::open(node.port, HELD);
    upstream.await_requests(1);
    let queued = [post(10), post(50_000), GET.repeat(2)].map(|request| Wire::open(node.port, request));
    eventually("they queue", PATIENCE, || left() == 96);
    drop(queued);
    node.await_metric("tollgate_connections 1");
    assert_eq!(left(), 99);
    upstream.release(1);
    assert_eq!([first.status(), node.get("/a").status()], [200; 2]);
    assert_eq!(upstream.seen().len(), 2);
}

#[test]
fn one_that_resets_an_upload_that_the_upstream_does_not_read_frees_its_slot() {
    for answer in ["", "HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"] {
        let url = scripted(move |_, stream| {
            stream.get_mut().write_all(answer.as_bytes()).unwrap();
            hang()
        });
        let node = Node::start(&(route_to(&url, "Limit=one") + ONE_SLOT));
        let mut client = wire::dial(node.port);
        client.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
        client.write_all(post(50_000_000).as_bytes()).unwrap_err();
        socket2::SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
        drop(client);
        node.await_metric("tollgate_connections 0");
        assert_eq!(node.read("/api/limits/one/keys/all")["remaining"], 1);
    }
}
