//! The node protecting itself.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::*;

/// Every request to `/marked` is over its limit.
fn start(upstream: &Upstream, overload: &str) -> Tollgate {
    let own = format!(
        "tollgate: {{workers: 1, overload: {{{overload}}}, limits.soft: {{rate: 1/s, burst: 0, over-limit: mark}}}}\n"
    );
    Tollgate::start(&(own + &routes(upstream, &[("marked", "Limit=soft"), ("plain", "")])))
}

fn statuses(gateway: &Tollgate) -> [u16; 2] {
    ["/marked", "/plain"].map(|path| gateway.get(path).status())
}

#[test]
fn as_requests_pile_up_marked_ones_go_first() {
    let upstream = Upstream::start();
    let gateway = start(&upstream, "max-in-flight: 5");
    std::thread::scope(|scope| {
        for (more, expected) in [(3, [200, 200]), (1, [503, 200]), (1, [503, 503])] {
            let before = upstream.seen().len();
            (0..more).for_each(|_| _ = scope.spawn(|| gateway.get("/plain").header("x-hold", "").status()));
            upstream.await_requests(before + more);
            assert_eq!(statuses(&gateway), expected);
        }
        upstream.release(5);
    });
    assert_eq!(statuses(&gateway), [200, 200]);
}

#[test]
fn connections_are_capped_in_all_and_for_each_address() {
    let upstream = Upstream::start();
    for cap in ["max-connections: 2", "max-connections-per-ip: 2"] {
        let gateway = start(&upstream, cap);
        let open = [(); 2].map(|()| TcpStream::connect(("127.0.0.1", gateway.port)).unwrap());
        assert_eq!(gateway.get("/plain").status(), 503, "{cap}");
        drop(open);
        eventually("there is room again", PATIENCE, || gateway.get("/plain").status() == 200);
    }
}

#[test]
fn a_trusted_proxy_may_open_more_connections() {
    let upstream = Upstream::start();
    let own = "tollgate: {overload.max-connections-per-ip: 1, trusted-proxies: [127.0.0.1]}\n";
    let gateway = Tollgate::start(&[own, &routes(&upstream, &[("a", "")])].concat());
    let _open = TcpStream::connect(("127.0.0.1", gateway.port)).unwrap();
    assert_eq!(gateway.get("/a").status(), 200);
}

#[test]
fn under_cpu_load_marked_requests_go_first_and_shedding_stops_with_the_load() {
    let (upstream, is_loaded) = (Upstream::start(), AtomicBool::new(true));
    let gateway = start(&upstream, "cpu: 8");
    let flood = || {
        let mut stream = TcpStream::connect(("127.0.0.1", gateway.port)).unwrap();
        stream
            .write_all(
                ("GET /none HTTP/1.1\r\nHost: a\r\n\r\n".repeat(200) + "GET /none HTTP/1.0\r\n\r\n")
                    .as_bytes(),
            )
            .unwrap();
        stream.read_to_end(&mut Vec::new()).is_ok()
    };
    std::thread::scope(|scope| {
        let started = std::time::Instant::now();
        let is_loaded = &is_loaded;
        scope.spawn(move || {
            while is_loaded.load(Relaxed) && started.elapsed() < PATIENCE {
                flood();
            }
        });
        eventually("marked requests are shed and others pass", PATIENCE, || statuses(&gateway) == [503, 200]);
        eventually("others are shed too", PATIENCE, || statuses(&gateway) == [503, 503]);
        is_loaded.store(false, Relaxed);
    });
    eventually_every(std::time::Duration::from_millis(300), "nothing is shed", PATIENCE, || {
        statuses(&gateway) == [200, 200]
    });
}
