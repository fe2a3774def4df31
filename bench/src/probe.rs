//! Checks that a contender does the same work as the others, before it is measured.

use crate::{
    Result,
    contender::Limit,
    http::{self, Reply},
};

const LIMIT_HEADERS: [&str; 4] = [
    "X-RateLimit-Remaining",
    "X-RateLimit-Replenish-Rate",
    "X-RateLimit-Burst-Capacity",
    "X-RateLimit-Requested-Tokens",
];

/// Requests beyond the burst, in case the bucket refills while it is being emptied.
const SPARE_REQUESTS: u32 = 10;

/// An admitted request has the forwarding headers upstream, and the limit's headers on its reply.
pub(crate) fn admission(port: u16, upstream_port: u16) -> Result<()> {
    let reply = http::get(port, "/user/echo", "probe")?;
    if reply.status != 200 {
        return Err(format!("expected 200, got:\n{}", reply.head).into());
    }
    require_headers(&reply, &LIMIT_HEADERS)?;

    let expected = [
        ("host", format!("127.0.0.1:{upstream_port}")),
        ("x-forwarded-for", "127.0.0.1".to_owned()),
        ("x-forwarded-proto", "http".to_owned()),
        ("x-forwarded-host", format!("127.0.0.1:{port}")),
        ("x-forwarded-port", port.to_string()),
        ("forwarded", "proto=http".to_owned()),
        ("forwarded", format!(r#"host="127.0.0.1:{port}""#)),
        ("forwarded", r#"for="127.0.0.1:"#.to_owned()),
    ];
    for (name, part) in expected {
        if !http::field(&reply.body, name).is_some_and(|value| value.contains(&part)) {
            return Err(format!("expected {part} in {name}, but the upstream got:\n{}", reply.body).into());
        }
    }
    Ok(())
}

/// A refusal is a 429 with the limit's headers, `Retry-After` and no body.
pub(crate) fn refusal(port: u16, limit: Limit) -> Result<()> {
    for _ in 0..limit.burst + SPARE_REQUESTS {
        let reply = http::get(port, http::PATH, "probe")?;
        if reply.status == 429 {
            if !reply.body.is_empty() {
                return Err(format!("a refusal has a body:\n{}", reply.body).into());
            }
            require_headers(&reply, &LIMIT_HEADERS)?;
            return require_headers(&reply, &["Retry-After"]);
        }
    }
    Err("no request over the limit got 429".into())
}

fn require_headers(reply: &Reply, names: &[&str]) -> Result<()> {
    match names.iter().find(|name| http::field(&reply.head, name).is_none()) {
        Some(name) => Err(format!("{name} is missing from:\n{}", reply.head).into()),
        None => Ok(()),
    }
}
