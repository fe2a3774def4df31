//! Pieces of configuration.

use serde_json::Value;

/// A limit called `one`, which lets one request be in flight.
pub(crate) const ONE_SLOT: &str = "tollgate.limits.one.concurrency: 1\n";
/// A limit called `twice`, which lets two requests pass.
pub(crate) const TWICE: &str = "tollgate.limits.twice: {rate: 1/day, burst: 2}\n";

/// The YAML of one route, from `/a/**`.
pub(crate) fn route_to(uri: &str, filters: &str) -> String {
    format!(
        "spring.cloud.gateway.routes: [{{id: a, uri: '{uri}', predicates: [Path=/a/**], filters: [{filters}]}}]\n"
    )
}

/// The YAML of a script named `S`.
pub(crate) fn script(code: &str) -> String {
    format!("tollgate.scripts.S.code: {}\n", Value::from(code))
}

/// The YAML of one route that proxies nothing.
pub(crate) fn idle_route(filters: &str) -> String {
    format!(
        "spring.cloud.gateway.routes: [{{id: a, uri: 'no://op', predicates: [Path=/**], filters: [{filters}]}}]\n"
    )
}
