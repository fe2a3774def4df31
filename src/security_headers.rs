//! `tollgate.security-headers`: what Spring Security adds to every response.

use http::header::{
    CACHE_CONTROL, EXPIRES, PRAGMA, REFERRER_POLICY, STRICT_TRANSPORT_SECURITY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS, X_XSS_PROTECTION,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::message::{Request, Response};

pub(crate) fn add(request: &Request, response: &mut Response) {
    // A 304's headers replace those of the stored response, which may be fit to keep.
    if response.status() != StatusCode::NOT_MODIFIED {
        let never = "no-cache, no-store, max-age=0, must-revalidate";
        add_group(response.headers_mut(), [(CACHE_CONTROL, never), (PRAGMA, "no-cache"), (EXPIRES, "0")]);
    }
    let headers = response.headers_mut();
    if request.site().client.scheme == "https" {
        add_group(headers, [(STRICT_TRANSPORT_SECURITY, "max-age=31536000 ; includeSubDomains")]);
    }
    add_group(headers, [(X_CONTENT_TYPE_OPTIONS, "nosniff")]);
    add_group(headers, [(X_FRAME_OPTIONS, "DENY")]);
    add_group(headers, [(X_XSS_PROTECTION, "0")]);
    add_group(headers, [(REFERRER_POLICY, "no-referrer")]);
}

/// A response that has any header of a group gets none of them.
fn add_group<const N: usize>(headers: &mut HeaderMap, group: [(HeaderName, &'static str); N]) {
    if group.iter().all(|(name, _)| !headers.contains_key(name)) {
        headers.extend(group.map(|(name, value)| (name, HeaderValue::from_static(value))));
    }
}
