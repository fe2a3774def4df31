//! Filters that change a request's query.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tollgate_config::Call;

use super::expansion::Expansion;
use super::{Built, Scope, on_request};
use crate::message::path::RESERVED;
use crate::message::{Request, Stop, form_values};

const ILLEGAL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// The query without a parameter, and otherwise byte for byte. `None` if it has no such parameter.
fn without(request: &Request, name: &str) -> Option<String> {
    let is_meant = |pair: &str| form_values(pair.as_bytes(), name).next().is_some();
    let query = request.query().filter(|query| is_meant(query))?;
    Some(query.split('&').filter(|pair| !is_meant(pair)).collect::<Vec<_>>().join("&"))
}

fn with(query: &str, pair: &str) -> String {
    let separator = if query.is_empty() || query.ends_with('&') { "" } else { "&" };
    [query, separator, pair].concat()
}

pub(super) fn add(call: &Call<'_>, scope: &Scope<'_, '_>) -> Built {
    call.shortcut(&["name", "value"]);
    let (name, value) = call.require("name").zip(call.require("value"))?;
    let (name, value) = (name.text().to_owned(), Expansion::read(&value, scope));
    on_request(move |request| {
        // What a client wrote is escaped in full, so that it cannot add parameters of its own.
        let filled = value.fill(request, Some(RESERVED))?;
        if value.names_caller(request) {
            remove_parameter(request, &name)?;
        }
        let Some(value) = filled else { return Ok(()) };
        let added = utf8_percent_encode(&format!("{name}={value}"), ILLEGAL).to_string();
        request.set_query(Some(&with(request.query().unwrap_or_default(), &added)))
    })
}

pub(super) fn remove(call: &Call<'_>, _: &Scope<'_, '_>) -> Built {
    let name = call.shortcut(&["name"]).require("name")?.text().to_owned();
    on_request(move |request| remove_parameter(request, &name))
}

fn remove_parameter(request: &mut Request, name: &str) -> Result<(), Stop> {
    match without(request, name) {
        Some(rest) => request.set_query(Some(rest.as_str()).filter(|rest| !rest.is_empty())),
        None => Ok(()),
    }
}

pub(super) fn rewrite(call: &Call<'_>, _: &Scope<'_, '_>) -> Built {
    call.shortcut(&["name", "replacement"]);
    let (name, replacement) = call.require("name").zip(call.require("replacement"))?;
    let pair =
        [&name, &replacement].map(|part| utf8_percent_encode(part.text(), RESERVED).to_string()).join("=");
    let name = name.text().to_owned();
    on_request(move |request| match without(request, &name) {
        Some(rest) => request.set_query(Some(&with(&rest, &pair))),
        None => Ok(()),
    })
}
