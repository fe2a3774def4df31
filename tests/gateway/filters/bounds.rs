//! What a client cannot make a filter do: hold too much, run for ever, or choose another upstream.

use serde_json::Value;

use super::*;

const SMALL_BUFFER: &str = "tollgate.server.max-buffered-body: 1KB";

#[test]
fn a_body_too_large_to_keep_is_sent_whole_and_once() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&(routes(&upstream, &[("a", "'Retry=1,500,POST'")]) + SMALL_BUFFER));
    for size in [1024, 1025] {
        let call = gateway.call("POST", "/a").header("x-status", "500").body("text/plain", &"x".repeat(size));
        assert_eq!(call.status(), 500);
    }
    let sizes: Vec<_> = upstream.seen().iter().map(|seen| seen["body"].as_str().unwrap().len()).collect();
    assert_eq!(sizes, [1024, 1024, 1025]);
}

#[test]
fn request_size_counts_a_chunked_body() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&routes(&upstream, &[("a", "RequestSize=8B")]));
    let head = "POST /a HTTP/1.1\r\nhost: a\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
    for (last, status) in [("3\r\n678", "200"), ("4\r\n6789", "413")] {
        let answer = raw(gateway.port, format!("{head}5\r\n12345\r\n{last}\r\n0\r\n\r\n"));
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }
}

#[test]
fn a_response_too_large_to_keep_passes_uncached() {
    let upstream = Upstream::start();
    let filters = [("buffer", "LocalResponseCache=1h"), ("cache", "'LocalResponseCache=1h,512B'")];
    let gateway = Tollgate::start(&(routes(&upstream, &filters) + SMALL_BUFFER));
    for (path, size) in [("/buffer", 2000), ("/buffer", 2000), ("/cache", 1000)] {
        assert_eq!(gateway.get(path).header("x-size", &size.to_string()).send().body.len(), size);
    }
    assert_eq!(upstream.seen().len(), 3);
    eventually("the cache lets it go", PATIENCE, || {
        gateway.get("/cache").header("x-size", "1").send().body == "x"
    });
}

#[test]
fn json_too_large_to_strip_is_withheld() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(
        &(routes(&upstream, &[("a", "RemoveJsonAttributesResponseBody=body")]) + SMALL_BUFFER),
    );
    let call = |text: &str| {
        gateway
            .call("POST", "/a")
            .header("x-reply-content-type", "application/json")
            .body("text/plain", text)
            .send()
    };
    let [small, large] = [1, 200].map(|count| call(&"secret".repeat(count)));
    assert_eq!([small.status, large.status], [200, 500]);
    assert!(!small.body.contains("secret") && !large.body.contains("secret"));
}

#[test]
fn forwarding_in_a_circle_ends() {
    let gateway = Tollgate::start(
        "spring.cloud.gateway.routes: [{uri: 'forward:/b', predicates: [Path=/a]}, {uri: 'forward:/a', predicates: [Path=/b]}]",
    );
    assert_eq!(gateway.get("/a").status(), 500);
}

/// Without bounds each of these takes longer than the client waits, most of them for years.
#[test]
fn a_regular_expression_cannot_stall_a_worker() {
    let gateway = Tollgate::start(
        r"tollgate: {workers: 1, server: {max-header-size: 300KB, max-url-length: 60KB}}
spring.cloud.gateway.routes:
  - {uri: 'no://op', predicates: [Path=/plain, 'Header=X-A, (a+)+b']}
  - {uri: 'no://op', predicates: [Path=/backtracks, 'Header=X-A, (a|aa)+\1b']}
  - {uri: 'no://op', predicates: [Path=/looks-ahead, 'Header=X-A, (?:(?![a-c]*b).)*b']}
  - {uri: 'no://op', predicates: [Path=/rewrite/**], filters: ['RewritePath=(a|aa)+\1b|-, x']}",
    );
    for path in ["/plain", "/backtracks", "/looks-ahead"] {
        for value in ["a".repeat(250_000), format!("{},", "a".repeat(40)).repeat(6000)] {
            assert_eq!(gateway.get(path).header("x-a", &value).status(), 404, "{path}");
        }
    }
    assert_eq!(gateway.get(&format!("/rewrite/{}", "a".repeat(100))).status(), 500);
    assert_eq!(gateway.get("/backtracks").header("x-a", "aab").status(), 200);
}

#[test]
fn a_variable_cannot_leave_its_place_in_a_url() {
    let folder = Folder::with(
        "spring.cloud.gateway.routes:
  - {uri: 'no://op', predicates: ['Path=/{tenant}/{page}'], filters: ['SetRequestUri=http://{tenant}.shop.test/pages/{page}']}
  - {uri: 'no://op', predicates: ['Path=/{page}'], filters: ['SetRequestUri=http://shop.test/pages/{page}']}",
    );
    let upstream = |path| folder.run(&["explain", "--json", "GET", path]).json()["upstream"].clone();
    assert_eq!(upstream("/a/b"), "http://a.shop.test/pages/b");
    for path in ["/other.test%2F/b", "/other.test%23/b", "/..%2Fadmin"] {
        assert_eq!(upstream(path), Value::Null, "{path}");
    }
}
