//! Nothing that a client writes stands beside a header that the gateway vouches for.

use serde_json::{Value, json};

use super::*;

/// The headers that reach the upstream and look like `x-user`, when the client sends every spelling of it.
fn forwarded(filters: &str, is_signed_in: bool) -> Value {
    let upstream = Upstream::start();
    let script = script("function on_request(r) r:add_header('x-user', 'bob') end");
    let yaml =
        secret_yaml() + "tollgate.public-paths: [/**]\n" + &script + &routes(&upstream, &[("a", filters)]);
    let gateway = Tollgate::start(&yaml);
    let call = ["X-User", "X_User", "x.user"]
        .iter()
        .fold(gateway.get("/a"), |call, name| call.header(name, "admin"));
    let seen = if is_signed_in { claiming(call, &json!({"sub": "bob"})) } else { call }.send().json();
    let headers = seen["headers"].as_object().unwrap().iter();
    headers
        .filter(|(name, _)| name.len() == 6 && name.ends_with("user"))
        .map(|(name, value)| (name, value.clone()))
        .collect()
}

#[test]
fn a_header_filled_from_a_token_or_a_script_has_only_that_value() {
    for filters in [
        "'AddRequestHeader=X-User,{jwt.sub}'",
        "'SetRequestHeader=X-User,{jwt.sub}'",
        "'AddRequestHeadersIfNotPresent=X-User:{jwt.sub}'",
        "'SetRequestHeader=X-Sub,{jwt.sub}', 'MapRequestHeader=X-Sub,X-User'",
        "'SetRequestHeader=X-Sub,{jwt.sub}', 'AddRequestHeader=X-User,{header.x-sub}'",
    ] {
        assert_eq!(forwarded(filters, true), json!({"x-user": "bob"}), "{filters}");
        assert_eq!(forwarded(filters, false), json!({}), "{filters}");
    }
    assert_eq!(forwarded("S", false), json!({"x-user": "bob"}));
    assert_eq!(forwarded("RemoveRequestHeader=X-User", true), json!({}));
}

#[test]
fn what_filters_wrote_stays() {
    let both =
        "'AddRequestHeader=X-User,a', 'AddRequestHeader=X-User,{jwt.sub}', 'SetRequestHeader=X_User,c'";
    assert_eq!(forwarded(both, true), json!({"x-user": "a | bob", "x_user": "c"}));
    assert_eq!(forwarded("'AddRequestHeader=X-User,a'", true)["x-user"], "admin | a");
}

#[test]
fn the_same_goes_for_parameters_and_forwarding_headers() {
    let upstream = Upstream::start();
    let filters = routes(&upstream, &[("a", "'AddRequestParameter=user,{jwt.sub}'")]);
    let gateway = Tollgate::start(&(secret_yaml() + "tollgate.trusted-proxies: 1\n" + &filters));
    let call = gateway
        .get("/a?user=admin&b=1")
        .header("x_forwarded_for", "10.0.0.1")
        .header("x_ratelimit_exceeded", "a");
    let seen = claiming(call, &json!({"sub": "bob"})).send().json();
    assert_eq!(seen["target"], "/a?b=1&user=bob");
    assert!(seen["headers"].as_object().unwrap().keys().all(|name| !name.contains('_')), "{seen}");
}

#[test]
fn a_route_believes_only_a_trusted_proxy_about_the_address() {
    let route = "tollgate.routes: [{id: a, uri: 'no://op', predicates: [XForwardedRemoteAddr=10.0.0.0/8]}]\n";
    assert_check(route, 1, &["tollgate.trusted-proxies"]);
    for (trusted, status) in [("127.0.0.1", 200), ("192.0.2.1", 404)] {
        let gateway = Tollgate::start(&format!("{route}tollgate.trusted-proxies: [{trusted}]"));
        let from = |lines: [&str; 2]| {
            lines.iter().fold(gateway.get("/"), |call, line| call.header("x-forwarded-for", line))
        };
        assert_eq!(
            [from(["8.8.8.8", "10.0.0.1"]).status(), from(["10.0.0.1", "8.8.8.8"]).status()],
            [status, 404]
        );
    }
}
