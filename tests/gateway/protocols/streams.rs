//! WebSockets and server-sent events.

use std::io::{BufRead, Write};
use std::sync::{Mutex, mpsc};

use super::http2_client::Http2;
use super::wire::{GET, UPGRADE, Wire};
use super::*;

/// Sends each text that it is given as an event.
fn event_source() -> (String, mpsc::Sender<&'static str>) {
    let (sender, events) = mpsc::channel();
    let events = Mutex::new(events);
    let url = scripted(move |_, stream| {
        let stream = stream.get_mut();
        let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n");
        events.lock().unwrap().iter().all(|event| write!(stream, "data: {event}\n\n").is_ok())
    });
    (url, sender)
}

#[test]
fn a_websocket_relays_both_ways_through_a_reload_and_holds_its_slot_until_it_closes() {
    on_both_stores(|store| {
        let yaml = route_to(&echoing_sockets(), "Limit=one") + ONE_SLOT + store;
        let gateway = Tollgate::start(&yaml);
        let mut socket = Wire::open(gateway.port, format!("{UPGRADE}early"));
        assert!(socket.head().contains("upgrade: websocket"));
        assert_eq!(socket.bytes(5), b"early");
        reload(&gateway, &yaml);
        socket.send([7; 50_000]);
        assert_eq!(socket.bytes(50_000), [7; 50_000]);
        assert_eq!(Wire::open(gateway.port, UPGRADE).status(), 429);
        drop(socket);
        eventually("the slot is free", PATIENCE, || Wire::open(gateway.port, UPGRADE).status() == 101);
    });
}

#[test]
fn a_ws_route_counts_handshakes_and_serves_nothing_else() {
    let uri = echoing_sockets().replace("http", "ws");
    let gateway = Tollgate::start(&(route_to(&uri, "Limit=twice") + TWICE));
    assert_eq!([UPGRADE, GET, UPGRADE].map(|head| Wire::open(gateway.port, head).status()), [101, 400, 429]);
}

#[test]
fn a_declined_upgrade_opens_no_tunnel() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&route_to(&upstream.url(), ""));
    let mut wire = Wire::open(gateway.port, UPGRADE);
    assert_eq!(wire.status(), 200);
    wire.send("GET /private HTTP/1.1\r\nHost: a\r\n\r\n");
    assert_eq!((wire.status(), upstream.seen().len()), (404, 1));
}

#[test]
fn a_silent_websocket_is_closed() {
    let gateway =
        Tollgate::start(&(route_to(&echoing_sockets(), "") + "tollgate.server.silence-timeout: 2s"));
    assert!(Wire::open(gateway.port, UPGRADE).until_closed().starts_with("HTTP/1.1 101"));
}

#[test]
fn each_event_arrives_before_the_next_is_sent_and_the_stream_holds_its_slot() {
    let (url, events) = event_source();
    let gateway = Tollgate::start(&(route_to(&url, "Limit=one") + ONE_SLOT));
    let mut stream = Wire::open(gateway.port, GET);
    assert!(stream.head().contains("text/event-stream"));
    for event in ["first", "second"] {
        events.send(event).unwrap();
        assert!((&mut stream.0).lines().any(|line| line.unwrap().ends_with(event)));
    }
    assert_eq!(gateway.get("/a").status(), 429);
    drop(stream);
    eventually("the slot is free", PATIENCE, || Wire::open(gateway.port, GET).status() == 200);
}

#[test]
fn a_pause_between_events_is_not_taken_for_a_slow_reader_over_http2() {
    let (url, events) = event_source();
    let gateway = Tollgate::start(&(route_to(&url, "") + "tollgate.server.write-timeout: 50ms"));
    let client = Http2::connect(gateway.port);
    let mut body = client.get("/a", &[]).into_body();
    for event in ["first", "second"] {
        events.send(event).unwrap();
        let mut text = Vec::new();
        while !text.ends_with(b"\n\n") {
            text.extend(client.read(&mut body).unwrap().unwrap());
        }
        assert_eq!(text, format!("data: {event}\n\n").as_bytes());
        let_time_pass(std::time::Duration::from_millis(300));
    }
}
