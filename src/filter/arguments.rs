//! Kinds of argument that several filters take.

use http::{HeaderName, StatusCode};
use tollgate_config::{Call, Value};

use crate::compile::Context;

/// Spring's names that are not the status's reason phrase.
const OTHER_NAMES: [(&str, u16); 12] = [
    ("movedtemporarily", 302),
    ("payloadtoolarge", 413),
    ("contenttoolarge", 413),
    ("requestentitytoolarge", 413),
    ("requesturitoolong", 414),
    ("requestedrangenotsatisfiable", 416),
    ("iamateapot", 418),
    ("unprocessableentity", 422),
    ("unprocessablecontent", 422),
    ("tooearly", 425),
    ("variantalsonegotiates", 506),
    ("bandwidthlimitexceeded", 509),
];

/// A number, or a name such as `TOO_MANY_REQUESTS`.
pub(crate) fn parse_status(text: &str) -> Result<StatusCode, &'static str> {
    let letters = |text: &str| {
        text.replace(|character: char| !character.is_ascii_alphabetic(), "").to_ascii_lowercase()
    };
    let name = letters(text);
    let is_meant = |status: &StatusCode| {
        text == status.as_str()
            || status.canonical_reason().is_some_and(|reason| letters(reason) == name)
            || OTHER_NAMES.contains(&(&name, status.as_u16()))
    };
    let mut statuses = (200..600).filter_map(|code| StatusCode::from_u16(code).ok());
    statuses.find(is_meant).ok_or("write a status from 200 to 599, or its name, such as TOO_MANY_REQUESTS")
}

pub(super) fn header_name(call: &Call<'_>, field: &str) -> Option<HeaderName> {
    call.require(field)?
        .convert(|text| text.parse().map_err(|_| "a header's name is ASCII letters, digits and dashes"))
}

/// The path in `forward:/path`. Whether a route serves it is checked once all are known.
pub(crate) fn forward_path(uri: &Value<'_>, context: &Context<'_>) -> Option<String> {
    let path = uri.convert(|text| {
        let rest = text
            .split_once(':')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("forward"))
            .map_or("", |split| split.1);
        let rest = rest
            .strip_prefix("//")
            .and_then(|rest| rest.find('/').map(|slash| &rest[slash..]))
            .unwrap_or(rest);
        let path = rest.split(['?', '#']).next().filter(|path| path.starts_with('/'));
        path.map(str::to_owned).ok_or("write forward:/path, and add a route that matches that path")
    })?;
    context.forward_paths.borrow_mut().entry(path.clone()).or_insert_with(|| uri.origin().clone());
    Some(path)
}
