//! The request headers that keep a cache's entries apart: all but those that identify no caller.

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::message::is_tracing_header;

const ANONYMOUS: [&str; 62] = [
    // What a client is and can take.
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "dnt",
    "priority",
    "referer",
    "sec-ch-ua",
    "sec-ch-ua-mobile",
    "sec-ch-ua-platform",
    "sec-fetch-dest",
    "sec-fetch-mode",
    "sec-fetch-site",
    "sec-fetch-storage-access",
    "sec-fetch-user",
    "sec-gpc",
    "upgrade-insecure-requests",
    "user-agent",
    // What it asks of caches.
    "cache-control",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "pragma",
    // The way that it came.
    "connection",
    "content-length",
    "keep-alive",
    "te",
    "via",
    "x-forwarded-for",
    "x-real-ip",
    // What CDNs and balancers add.
    "akamai-origin-hop",
    "cdn-loop",
    "cf-connecting-ip",
    "cf-ray",
    "cf-request-id",
    "cf-visitor",
    "eagleeye-traceid",
    "eagleid",
    "fastly-client-ip",
    "fastly-ff",
    "fly-client-ip",
    "fly-request-id",
    "true-client-ip",
    "x-amz-cf-id",
    "x-arr-log-id",
    "x-azure-clientip",
    "x-azure-ref",
    "x-azure-requestchain",
    "x-azure-socketip",
    "x-envoy-attempt-count",
    "x-envoy-expected-rq-timeout-ms",
    "x-envoy-external-address",
    "x-nws-log-uuid",
    "x-original-forwarded-for",
    "x-request-start",
    "x-timer",
    "x-varnish",
    "x-vercel-id",
    "x-appgw-trace-id",
    "x-kong-request-id",
];

pub(super) type Lines = Vec<(HeaderName, HeaderValue)>;

/// By name, since the order of different headers means nothing.
pub(super) fn identifying_lines(headers: &HeaderMap, ignored: &[HeaderName]) -> Lines {
    let is_anonymous = |name: &HeaderName| {
        ANONYMOUS.contains(&name.as_str()) || is_tracing_header(name) || ignored.contains(name)
    };
    let line = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.clone(), if name == FORWARDED { without_addresses(value) } else { value.clone() })
    };
    let mut lines: Lines = headers.iter().filter(|(name, _)| !is_anonymous(name)).map(line).collect();
    lines.sort_by(|one, other| one.0.as_str().cmp(other.0.as_str()));
    lines
}

/// The host and the scheme stay, since an upstream may build links from them.
fn without_addresses(forwarded: &HeaderValue) -> HeaderValue {
    let is_address =
        |pair: &[u8]| pair.trim_ascii().get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"for="));
    let pairs = forwarded.as_bytes().split_inclusive(|byte| b";,".contains(byte));
    let kept: Vec<u8> = pairs.filter(|pair| !is_address(pair)).flatten().copied().collect();
    kept.try_into().unwrap_or_else(|_| forwarded.clone())
}
