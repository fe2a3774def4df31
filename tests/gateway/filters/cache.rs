//! Where `LocalResponseCache` follows RFC 9111 and Spring does not.

use super::*;

#[test]
fn a_response_is_served_only_while_the_upstream_allows() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&routes(&upstream, &[("a", "LocalResponseCache=1h")]));
    let cases = [
        ("cache-control", "no-cache", 2),
        ("cache-control", "No-Cache=\"set-cookie\"", 2),
        ("cache-control", "max-age=60, s-maxage=0", 2),
        ("cache-control", "max-age=0", 2),
        ("expires", "0", 2),
        ("expires", "Thu, 01 Jan 2015 00:00:00 GMT", 2),
        ("expires", "Thu, 01 Jan 2099 00:00:00 GMT", 1),
        ("cache-control", "max-age=60", 1),
    ];
    for (number, (name, value, calls)) in cases.into_iter().enumerate() {
        let before = upstream.seen().len();
        gateway.get(&format!("/a/{number}")).header(&format!("x-reply-{name}"), value).statuses(2);
        assert_eq!(upstream.seen().len() - before, calls, "{name}: {value}");
    }
    let aged =
        gateway.get("/a/aged").header("x-reply-cache-control", "max-age=60").header("x-reply-age", "20");
    assert_eq!(aged.send().header("cache-control"), "max-age=40");
    for (name, value) in [("x-reply-age", "100, 100"), ("x-reply-date", "Mon, 01 Jan 2024 00:00:00 GMT")] {
        let before = upstream.seen().len();
        gateway.get("/a/old").header("x-reply-cache-control", "max-age=60").header(name, value).statuses(2);
        assert_eq!(upstream.seen().len() - before, 2, "{name}");
    }
}

#[test]
fn a_change_through_any_route_outdates_every_callers_copy_of_that_url() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&format!(
        "spring.cloud.gateway.routes:
  - {{uri: '{0}', predicates: [Method=GET], filters: [LocalResponseCache=1h]}}
  - {{uri: '{0}', predicates: [Path=/**]}}",
        upstream.url()
    ));
    let misses = || {
        let before = upstream.seen().len();
        for (path, user) in [("/a", "ann"), ("/a", "bob"), ("/b", "ann")] {
            gateway.get(path).header("authorization", user).send();
        }
        upstream.seen().len() - before
    };
    assert_eq!([misses(), misses()], [3, 0]);
    gateway.call("DELETE", "/a").header("x-status", "403").send();
    assert_eq!(misses(), 0);
    gateway.call("DELETE", "/a").send();
    assert_eq!([misses(), misses()], [2, 0]);
}

#[test]
fn callers_are_kept_apart_though_an_early_filter_takes_their_credentials_off() {
    let upstream = Upstream::start();
    let early = "tollgate.default-filters:
  - {name: MapRequestHeader, args: {fromHeader: Cookie, toHeader: X-User}, order: -2147483648}
  - {name: RemoveRequestHeader, args: {name: Cookie}, order: -2147483648}";
    let gateway = Tollgate::start(&(routes(&upstream, &[("a", "LocalResponseCache")]) + early));
    let user = |cookie| gateway.get("/a").header("cookie", cookie).send().json()["headers"]["x-user"].take();
    assert_eq!(["ann", "bob"].map(user), ["ann", "bob"]);
}

#[test]
fn entries_are_kept_apart_by_every_header_that_may_name_a_caller() {
    let upstream = Upstream::start();
    let own = "{name: LocalResponseCache, args: {ignore-headers: [X-Nonce]}}";
    let global =
        "spring.cloud.gateway.filter.local-response-cache: {enabled: true, ignore-headers: X-Nonce}\n";
    for yaml in [routes(&upstream, &[("a", own)]), routes(&upstream, &[("a", "")]) + global] {
        let gateway = Tollgate::start(&(yaml + "tollgate.trusted-proxies: 1"));
        let calls = |name: &str, vary: &str| {
            let before = upstream.seen().len();
            for value in ["for=192.0.2.1", "for=192.0.2.2", "for=192.0.2.1"] {
                gateway.get(&format!("/a/{name}")).header("x-reply-vary", vary).header(name, value).send();
            }
            upstream.seen().len() - before
        };
        assert_eq!(["token", "x-api-key", "accept-token"].map(|name| calls(name, "accept")), [2; 3]);
        assert_eq!(
            ["user-agent", "x-request-id", "forwarded", "x-nonce"].map(|name| calls(name, "accept")),
            [1; 4]
        );
        assert_eq!(["user-agent", "x-nonce"].map(|name| calls(name, name)), [2; 2]);
        (0..200).for_each(|number| _ = gateway.get("/a").header("x-time", &number.to_string()).send());
        gateway.await_log("since its header x-time differs");
    }
}
