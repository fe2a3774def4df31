//! Stopping.

use std::net::TcpStream;

use tollgate_testkit::{Signal, signal};

use super::http2_client::Http2;
use super::wire::{GET, UPGRADE, Wire};
use super::*;

const HELD: &str = "GET /a HTTP/1.1\r\nHost: a\r\nX-Hold: 1\r\n\r\n";
const NO_DEADLINE: &str = "tollgate.server.shutdown-timeout: 1h\n";

fn stop(gateway: &Tollgate, how: Signal) {
    signal(&gateway.process, how);
    eventually("it stops accepting", PATIENCE, || TcpStream::connect(("127.0.0.1", gateway.port)).is_err());
}

#[track_caller]
fn assert_exits_cleanly(gateway: &mut Tollgate) {
    eventually("it exits", PATIENCE, || gateway.process.try_wait().unwrap().is_some());
    assert_eq!(gateway.process.wait().unwrap().code(), Some(0));
}

#[test]
fn requests_in_flight_finish_and_idle_connections_are_not_waited_for() {
    let upstream = Upstream::start();
    let mut gateway = Tollgate::start(&(route_to(&upstream.url(), "") + NO_DEADLINE));
    let (mut idle, mut silent) = (Wire::open(gateway.port, GET), Wire::open(gateway.port, ""));
    assert_eq!(idle.status(), 200);
    let (mut held, client) = (Wire::open(gateway.port, HELD), Http2::connect(gateway.port));
    let (stream, _) = client.start("GET", "/a", &[("x-hold", "1"), ("x-size", "1000000")]);
    upstream.await_requests(3);
    stop(&gateway, Signal::TERM);
    assert_eq!([idle.until_closed(), silent.until_closed()], ["", ""]);
    upstream.release(2);
    let response = held.until_closed();
    assert!(response.starts_with("HTTP/1.1 200") && response.contains("connection: close"), "{response}");
    assert_eq!(client.read_all(client.wait(stream).unwrap().body_mut()).unwrap().len(), 1_000_000);
    assert_exits_cleanly(&mut gateway);
}

#[test]
fn a_request_that_was_sent_but_not_yet_accepted_is_served() {
    let mut gateway = Tollgate::start(&route_to("no://op", ""));
    signal(&gateway.process, Signal::STOP);
    let waiting: Vec<_> = (0..50).map(|_| Wire::open(gateway.port, GET)).collect();
    signal(&gateway.process, Signal::TERM);
    signal(&gateway.process, Signal::CONT);
    assert_eq!(waiting.into_iter().map(|mut wire| wire.status()).collect::<Vec<_>>(), [200; 50]);
    assert_exits_cleanly(&mut gateway);
}

#[test]
fn what_outlasts_the_deadline_or_a_second_interrupt_is_cut_off_and_returns_its_slot() {
    let redis = Redis::start();
    let yaml = route_to(&echoing_sockets(), "Limit=one") + ONE_SLOT + &redis_yaml(&redis);
    let other = Tollgate::start(&yaml);
    let held_slots = || redis.keys().iter().filter(|key| key.contains("one")).count();
    for (deadline, signals) in [
        ("spring.lifecycle.timeout-per-shutdown-phase: 100ms", &[Signal::TERM][..]),
        (NO_DEADLINE, &[Signal::INT; 2]),
    ] {
        let mut gateway = Tollgate::start(&(yaml.clone() + deadline));
        let mut socket = Wire::open(gateway.port, UPGRADE);
        assert_eq!([socket.status(), Wire::open(other.port, UPGRADE).status()], [101, 429]);
        assert_eq!(held_slots(), 1);
        signals.iter().for_each(|how| stop(&gateway, *how));
        assert_exits_cleanly(&mut gateway);
        assert_eq!(socket.until_closed(), "");
        assert_eq!(held_slots(), 0);
    }
    assert_eq!(Wire::open(other.port, UPGRADE).status(), 101);
}
