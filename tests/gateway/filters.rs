//! Filters, CORS and authentication. What can be compared with Spring is in `conformance/` instead.

mod access;
mod bounds;
mod bytes;
mod cache;
mod cors;
mod errors;
mod forward_auth;
mod jwt;
mod key_set;
mod paths;
mod redis_lookup;
mod resilience;
mod script_bounds;
mod script_names;
mod scripts;
mod second_file;
mod sources;
mod stand_ins;
mod vouched;

use jsonwebtoken::{EncodingKey, Header};
use serde_json::Value;

use crate::support::*;

const SECRET: &str = "a secret of thirty-two bytes, ok";

fn secret_yaml() -> String {
    format!("tollgate.jwt.secret: '{SECRET}'\n")
}

fn signed_with(secret: &str, claims: &Value) -> String {
    jsonwebtoken::encode(&Header::default(), claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap())
        .unwrap()
}

fn bearer(call: Call, token: &str) -> Call {
    call.header("authorization", &format!("Bearer {token}"))
}

/// With a token that `secret_yaml` verifies.
fn claiming(call: Call, claims: &Value) -> Call {
    bearer(call, &signed_with(SECRET, claims))
}

/// `tollgate check` ends with this status, and says all of this.
#[track_caller]
fn assert_check(yaml: &str, code: i32, parts: &[&str]) {
    let output = Folder::with(yaml).run(&["check"]);
    let says_all = parts.iter().all(|part| output.stdout.contains(part));
    assert!(output.code == code && says_all, "{yaml}\n{}", output.stdout);
}

/// The YAML of a script named `S`.
fn script(code: &str) -> String {
    format!("tollgate.scripts.S.code: {}\n", Value::from(code))
}

/// The YAML of one route that proxies nothing.
fn idle_route(filters: &str) -> String {
    format!(
        "spring.cloud.gateway.routes: [{{id: a, uri: 'no://op', predicates: [Path=/**], filters: [{filters}]}}]\n"
    )
}
