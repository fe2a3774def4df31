//! `server.compression`.

use std::io::{BufRead, Read, Write};
use std::process::Command;

use super::*;
use crate::support::wire::Wire;

const ON: &str = "server.compression: {enabled: true, additional-mime-types: 'text/*,application/*+json', excluded-user-agents: Old}";

fn start(upstream: &str) -> Tollgate {
    Tollgate::start(&format!("{ON}\ntollgate.routes: [{{id: a, uri: '{upstream}', predicates: [Path=/**]}}]"))
}

#[test]
fn only_what_gains_by_it_is_compressed() {
    let upstream = Upstream::start();
    let gateway = start(&upstream.url());
    let reply = |changes: &[(&str, &str)]| {
        let usual = [
            ("accept-encoding", "br, GZIP"),
            ("x-size", "2048"),
            ("x-reply-content-type", "Application/JSON; charset=utf-8"),
        ];
        let kept = usual.iter().filter(|(name, _)| changes.iter().all(|change| change.0 != *name));
        kept.chain(changes).fold(gateway.get("/"), |call, (name, value)| call.header(name, value)).send()
    };
    assert_eq!(["content-encoding", "vary"].map(|name| reply(&[]).header(name)), ["gzip", "accept-encoding"]);
    for (change, coding) in [
        (("accept-encoding", "gzip;q=0.2, deflate"), "deflate"),
        (("accept-encoding", "*"), "gzip"),
        (("accept-encoding", "gzip; q=0"), ""),
        (("x-size", "2047"), ""),
        (("x-status", "206"), ""),
        (("user-agent", "old"), ""),
        (("x-reply-content-type", "application/problem+json"), "gzip"),
        (("x-reply-content-type", "image/png"), ""),
        (("x-reply-content-type", "text/event-stream"), ""),
        (("x-reply-content-encoding", "br"), "br"),
        (("x-reply-cache-control", "public, no-transform"), ""),
    ] {
        assert_eq!(reply(&[change]).header("content-encoding"), coding, "{change:?}");
    }
    for (version, coding) in
        [("--http1.0", "gzip"), ("--http1.1", "deflate"), ("--http2-prior-knowledge", "gzip")]
    {
        let headers =
            ["x-size: 3000000", "x-reply-content-type: text/plain", &format!("accept-encoding: {coding}")];
        let mut curl = Command::new("curl");
        curl.args(["-s", "--noproxy", "*", "--compressed", version])
            .args(headers.iter().flat_map(|it| ["-H", it]));
        let output = curl.arg(format!("127.0.0.1:{}", gateway.port)).output().unwrap();
        assert!(output.status.success() && output.stdout == [b'x'; 3_000_000], "{version}");
    }
}

#[test]
fn a_slow_upstreams_bytes_go_on_at_once_and_encoders_are_bounded() {
    let upstream = scripted(|_, stream| {
        let _ = write!(stream.get_mut(), "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\n\r\n你好\n");
        stream.read(&mut [0]).is_ok_and(|count| count > 0)
    });
    let gateway = Tollgate::start(&format!(
        "{ON}\ntollgate: {{workers: 1, routes: [{{id: a, uri: '{upstream}', predicates: [Path=/**]}}]}}"
    ));
    let open = || {
        let mut wire = Wire::open(gateway.port, "GET / HTTP/1.0\r\naccept-encoding: gzip\r\n\r\n");
        (wire.head().contains("content-encoding: gzip"), wire)
    };
    let (mut line, mut first) = (String::new(), open().1);
    let mut unpacked = flate2::write::GzDecoder::new(Vec::new());
    while unpacked.get_ref().len() < 7 {
        unpacked.write_all(&first.bytes(1)).and_then(|()| unpacked.flush()).unwrap();
    }
    assert_eq!(unpacked.get_ref(), "你好\n".as_bytes());
    let others: Vec<_> = (1..128).map(|_| open()).collect();
    let (is_compressed, mut last) = open();
    last.0.read_line(&mut line).unwrap();
    assert!(others.iter().all(|other| other.0) && !is_compressed && line == "你好\n");
    drop(others);
    eventually("there is room again", PATIENCE, || open().0);
}
