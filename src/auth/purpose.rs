//! Whether a token, however well signed, is meant to let its bearer in.

use serde_json::Value as Json;

/// A plain token (RFC 7519, RFC 7515), the same spelt out, and an access token (RFC 9068).
const USUAL_TYPES: [&str; 4] = ["jwt", "jose", "jsonwebtoken", "at+jwt"];
/// OpenID Connect's logout tokens need not have a type, but always have this event.
const LOGOUT_EVENT: &str = "http://schemas.openid.net/event/backchannel-logout";

/// A type is a media type, whose letter case and `application/` do not count (RFC 7515, section 4.1.9).
pub(super) fn bare_type(written: &str) -> String {
    let lower = written.trim().to_ascii_lowercase();
    lower.strip_prefix("application/").unwrap_or(&lower).to_owned()
}

/// The error says why not.
pub(super) fn check(header: &Json, claims: &Json, other_types: &[String]) -> Result<(), &'static str> {
    let is_accepted =
        |kind: String| kind.is_empty() || USUAL_TYPES.contains(&&*kind) || other_types.contains(&kind);
    let has_right_type =
        header["typ"].is_null() || header["typ"].as_str().map(bare_type).is_some_and(is_accepted);
    // The gateway checks no proof of possession (RFC 7800), and without one a stolen token would serve.
    let is_bound = !claims["cnf"].is_null() && claims["cnf"].as_object().is_none_or(|ways| !ways.is_empty());
    if !has_right_type || claims["events"].get(LOGOUT_EVENT).is_some() {
        Err("the token is not an access token")
    } else if is_bound {
        Err("the token is bound to a key or certificate")
    } else if header.get("crit").is_some() {
        Err("the token needs an extension that is not supported")
    } else {
        Ok(())
    }
}
