//! Which route serves a request.

use crate::support::*;

/// Routes that answer with their own id.
fn named(routes: &[(&str, &str)]) -> Tollgate {
    let route = |(id, more): &(&str, &str)| {
        format!("  - {{id: {id}, uri: 'no://op', filters: ['Respond=200,text/plain,{id}'], {more}}}\n")
    };
    Tollgate::start(&format!(
        "spring.cloud.gateway.server.webflux.routes:\n{}",
        routes.iter().map(route).collect::<String>()
    ))
}

fn served_by(call: Call) -> String {
    let reply = call.send();
    if reply.status == 200 { reply.body } else { reply.status.to_string() }
}

#[test]
fn order_decides_and_then_the_place_in_the_file() {
    let gateway = named(&[
        ("late", "order: 1, predicates: [Path=/**]"),
        ("wide", "predicates: [Path=/a/**]"),
        ("narrow", "predicates: [Path=/a/b]"),
        ("early", "order: -1, predicates: [Path=/a/c]"),
        ("disabled", "order: -2, enabled: false, predicates: [Path=/**]"),
    ]);
    assert_eq!(["/a/b", "/a/c", "/b"].map(|path| served_by(gateway.get(path))), ["wide", "early", "late"]);
}

#[test]
fn path_patterns_have_springs_syntax() {
    let gateway = named(&[
        ("char", "predicates: ['Path=/a?c']"),
        ("digits", r"predicates: ['Path=/n/{id:\d+}']"),
        ("mixed", "predicates: ['Path=/f/{name}.{type}']"),
        ("star", "predicates: ['Path=/s/*/x, /t/*.png']"),
        ("rest", "predicates: ['Path=/r/{*rest}']"),
        ("strict", "predicates: ['Path=/exact, false']"),
    ]);
    for (path, route) in [
        ("/abc", "char"),
        ("/abc/", "char"),
        ("/ac", "404"),
        ("/n/12", "digits"),
        ("/n/1a", "404"),
        ("/f/a.txt", "mixed"),
        ("/s/1/x", "star"),
        ("/t/a.png", "star"),
        ("/r", "rest"),
        ("/r/a/b", "rest"),
        ("/exact", "strict"),
        ("/exact/", "404"),
    ] {
        assert_eq!(served_by(gateway.get(path)), route, "{path}");
    }
}

#[test]
fn every_predicate_must_hold() {
    let gateway = named(&[(
        "all",
        r"predicates: ['Method=PUT,POST', 'Host=**.shop.test', 'Header=X-Id,\d+', 'Query=page']",
    )]);
    let call = |method, target, host, id| {
        served_by(gateway.call(method, target).header("host", host).header("x-id", id))
    };
    assert_eq!(call("POST", "/?page", "a.shop.test", "1"), "all");
    assert_eq!(call("GET", "/?page", "a.shop.test", "1"), "404");
    assert_eq!(call("POST", "/?other", "a.shop.test", "1"), "404");
    assert_eq!(call("POST", "/?page", "a.other.test", "1"), "404");
    assert_eq!(call("POST", "/?page", "a.shop.test", "1a"), "404");
}

#[test]
fn default_filters_run_on_every_route() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(
        &(routes(&upstream, &[("a", ""), ("b", "StripPrefix=1")])
            + "spring.cloud.gateway.default-filters: [StripPrefix=1]"),
    );
    assert_eq!(
        ["/a/x/y?q", "/b/x/y?q"].map(|path| gateway.get(path).send().json()["target"].clone()),
        ["/x/y?q", "/y?q"]
    );
}

#[test]
fn routes_that_forward_in_a_circle_end() {
    let yaml = "spring.cloud.gateway.routes: [{uri: 'forward:/b', predicates: [Path=/a]}, {uri: 'forward:/a', predicates: [Path=/b]}]";
    assert_eq!(Tollgate::start(yaml).get("/a").status(), 500);
}
