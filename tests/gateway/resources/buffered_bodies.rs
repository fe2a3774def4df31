//! Bodies that are held in memory.

use super::wire::Wire;
use super::*;

const LIMITS: &str = "tollgate.trusted-proxies: 1
tollgate.limits: {ip: {key: '{ip}', rate: 1/day}, sms: {key: '{json.phone}', rate: 1/day}}\n";

fn json(phone: u32, size: usize) -> String {
    let fields = format!("{{\"phone\": {phone}");
    format!("{fields}{}}}", " ".repeat(size - fields.len() - 1))
}

/// Sends all but the last byte.
fn unfinished(port: u16, client: u8, body: &str) -> Wire {
    let head = format!("Host: a\r\nX-Forwarded-For: 192.0.2.{client}\r\nContent-Type: application/json");
    let (length, most) = (body.len(), &body[..body.len() - 1]);
    Wire::open(port, format!("PUT /a HTTP/1.1\r\n{head}\r\nContent-Length: {length}\r\n\r\n{most}"))
}

fn finished(port: u16, client: u8, body: &str) -> u16 {
    let mut wire = unfinished(port, client, body);
    wire.send("}");
    wire.status()
}

#[test]
fn a_limit_that_needs_no_body_refuses_before_one_is_read() {
    let (upstream, retry) = (Upstream::start(), "{name: Retry, args: {methods: PUT}}");
    let breaker = "{name: CircuitBreaker, args: {fallbackUri: 'forward:/a'}}";
    for first in ["Limit=sms", retry, breaker, "CacheRequestBody"] {
        let gateway = Tollgate::start(&(route_to(&upstream.url(), &format!("{first}, Limit=ip")) + LIMITS));
        assert_eq!(finished(gateway.port, 1, &json(1, 100_000)), 200);
        assert_eq!(unfinished(gateway.port, 1, &json(2, 100_000)).status(), 429, "{first}");
    }
}

#[test]
fn a_refusal_by_the_body_costs_nothing_on_the_limit_that_came_first() {
    on_both_stores(|store| {
        let gateway = Tollgate::start(&(route_to("no://op", "'Limit=ip, sms'") + LIMITS + store));
        let status = |(client, phone)| finished(gateway.port, client, &json(phone, 100_000));
        assert_eq!([(1, 1), (2, 1)].map(status), [200, 429]);
        eventually("the address has its token back", PATIENCE, || status((2, 2)) == 200);
    });
}

#[test]
fn bodies_share_one_budget_of_which_no_client_gets_all() {
    let upstream = Upstream::start();
    let node = Node::start(
        &(route_to(&upstream.url(), "Limit=sms") + LIMITS + "tollgate.server.max-buffered-total: 800000"),
    );
    let hold = |client, total: u32| {
        let wire = unfinished(node.port, client, &json(0, 100_000));
        node.await_metric(&format!("tollgate_buffered_bytes {total}"));
        wire
    };
    let mut held: Vec<_> =
        (1..=7).map(|count| hold(if count < 3 { 9 } else { 1 }, count * 100_000)).collect();
    assert_eq!([1, 2].map(|client| finished(node.port, client, &json(1, 100_000))), [503, 200]);
    node.await_metric("tollgate_buffered_bytes 700000");
    held.push(hold(2, 800_000));
    assert_eq!(finished(node.port, 3, &json(3, 100_000)), 503);
    drop(held);
    node.await_metric("tollgate_buffered_bytes 0");
    assert_eq!(finished(node.port, 1, &json(3, 800_000)), 200);
}

#[test]
fn with_no_room_a_retried_body_is_sent_once_and_a_response_goes_uncached() {
    let upstream = Upstream::start();
    let filters = "{name: Retry, args: {methods: PUT}}, LocalResponseCache";
    let gateway =
        Tollgate::start(&(route_to(&upstream.url(), filters) + "tollgate.server.max-buffered-total: 50000"));
    let calls = |size| {
        let (before, body) = (upstream.seen().len(), "x".repeat(size));
        let reply = gateway.call("PUT", "/a").header("x-status", "500").body("text/plain", &body).send();
        assert_eq!(reply.json()["body"], body);
        upstream.seen().len() - before
    };
    assert_eq!([40_000, 100_000].map(calls), [4, 1]);
    assert_eq!(
        [(); 2].map(|()| gateway.get("/a").header("x-size", "100000").send().body.len()),
        [100_000; 2]
    );
    assert_eq!(upstream.seen().len(), 7);
}

#[test]
fn http2_uploads_that_wait_share_the_budget() {
    let upstream = Upstream::start();
    let limits = "tollgate.server.max-buffered-total: 2MB
tollgate.limits.one: {concurrency: 1, over-limit: queue, max-wait: 1m}\n";
    let node = Node::start(&(route_to(&upstream.url(), "Limit=one") + limits));
    let _holder = Wire::open(node.port, "GET /a HTTP/1.1\r\nHost: a\r\nx-hold: 1\r\n\r\n");
    upstream.await_requests(1);
    let clients = [(); 4].map(|()| super::http2_client::Http2::connect(node.port));
    let upload = |number: usize| {
        let (response, mut body) = clients[number % 4].start("POST", "/a", &[("x-size", "1")]);
        body.send_data(vec![b'x'; 200_000].into(), true).unwrap();
        (response, body)
    };
    let (responses, _bodies): (Vec<_>, Vec<_>) = (0..24).map(upload).unzip();
    let mut responses: futures_util::stream::FuturesUnordered<_> = responses.into_iter().collect();
    let mut next =
        || clients[0].wait(futures_util::StreamExt::next(&mut responses)).map(|it| it.unwrap().status());
    // Of 24, no more than 10 fit.
    (0..14).for_each(|_| assert_eq!(next().unwrap(), 503));
    upstream.release(1);
    assert!(std::iter::from_fn(next).filter(|status| *status == 200).count() >= 4);
    node.await_metric("tollgate_buffered_bytes 0");
}

#[test]
fn http2_uploads_that_wait_leave_a_window_for_the_one_whose_turn_it_is() {
    let (upstream, limit) =
        (Upstream::start(), "tollgate.limits.one: {concurrency: 1, over-limit: queue, max-wait: 1m}");
    let gateway = Tollgate::start(&(route_to(&upstream.url(), "Limit=one") + limit));
    let client = super::http2_client::Http2::connect(gateway.port);
    let mut uploads = [(); 12].map(|()| client.start("POST", "/a", &[("x-size", "1")]));
    uploads.iter_mut().rev().for_each(|(_, body)| body.send_data(vec![b'x'; 600_000].into(), true).unwrap());
    assert_eq!(uploads.map(|(response, _body)| client.wait(response).unwrap().status().as_u16()), [200; 12]);
}
