//! The named values in a request: query parameters, cookies and list headers.

use std::borrow::Cow;

use http::header::COOKIE;
use http::{HeaderMap, HeaderName};

use super::{Request, form_decoded, text_of};

impl Request {
    /// The first value of a query parameter, decoded.
    pub fn query_parameter(&self, name: &str) -> Option<Cow<'_, str>> {
        self.query_values(name).next().map(Option::unwrap_or_default)
    }

    /// A bare `?name` gives `None`.
    pub(crate) fn query_values(&self, name: &str) -> impl Iterator<Item = Option<Cow<'_, str>>> {
        form_values(self.query().unwrap_or_default().as_bytes(), name)
    }

    pub(crate) fn cookie_values(&self, name: &str) -> impl Iterator<Item = Cow<'_, str>> {
        let pairs = self
            .headers()
            .get_all(COOKIE)
            .iter()
            .flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        pairs.filter_map(move |pair| {
            let value = pair
                .trim_ascii()
                .strip_prefix(name.as_bytes())?
                .trim_ascii_start()
                .strip_prefix(b"=")?
                .trim_ascii();
            let unquoted = value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\""));
            Some(text_of(unquoted.unwrap_or(value)))
        })
    }
}

/// The values of one name in a query or a form. A bare name gives `None`.
pub(crate) fn form_values<'a>(form: &'a [u8], name: &str) -> impl Iterator<Item = Option<Cow<'a, str>>> {
    form.split(|&byte| byte == b'&').filter_map(move |pair| {
        let mut halves = pair.splitn(2, |&byte| byte == b'=');
        (form_decoded(halves.next()?) == name).then(|| halves.next().map(form_decoded))
    })
}

/// The items of a list header, split at commas outside quotes, trimmed and unquoted.
pub(crate) fn split_unquoted<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
    let items = headers.get_all(name).into_iter().flat_map(|line| {
        let mut quoted = false;
        line.as_bytes().split(move |&byte| {
            quoted ^= byte == b'"';
            byte == b',' && !quoted
        })
    });
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty()).map(|item| {
        text_of(item.strip_prefix(b"\"").and_then(|item| item.strip_suffix(b"\"")).unwrap_or(item))
    })
}

/// Whether a server may take two headers' names for one. CGI, and PHP, WSGI and Rack after it, turn punctuation into `_`.
pub(crate) fn looks_alike(one: &str, other: &str) -> bool {
    let is_alike = |(one, other): (u8, u8)| {
        one == other || !one.is_ascii_alphanumeric() && !other.is_ascii_alphanumeric()
    };
    one.len() == other.len() && one.bytes().zip(other.bytes()).all(is_alike)
}

/// Whether a header's name starts with this prefix, or with a look-alike of it.
pub(crate) fn starts_like(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| looks_alike(start, prefix))
}

/// Whether it is a request's or a trace's id, which differs for each request and says nothing of who sent it.
pub(crate) fn is_tracing_header(name: &HeaderName) -> bool {
    const NAMES: [&str; 21] = [
        "b3",
        "newrelic",
        "request-id",
        "sentry-trace",
        "sw8",
        "traceparent",
        "tracestate",
        "uber-trace-id",
        "x-amzn-trace-id",
        "x-b3-flags",
        "x-b3-parentspanid",
        "x-b3-sampled",
        "x-b3-spanid",
        "x-b3-traceid",
        "x-cloud-trace-context",
        "x-correlation-id",
        "x-datadog-parent-id",
        "x-datadog-sampling-priority",
        "x-datadog-trace-id",
        "x-request-id",
        "x-trace-id",
    ];
    NAMES.contains(&name.as_str())
}
