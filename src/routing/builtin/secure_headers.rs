//! `SecureHeaders`.

use http::{HeaderName, HeaderValue};
use tollgate_config::{Call, Node, Value};

use super::{Built, Scope, on_response};
use crate::message::header_value;

const PERMISSIONS_POLICY: &str = "permissions-policy";

/// A header, its global key, its route argument and its default value.
const HEADERS: [(&str, &str, &str, &str); 9] = [
    ("x-xss-protection", "xss-protection-header", "xssProtectionHeaderValue", "1 ; mode=block"),
    (
        "strict-transport-security",
        "strict-transport-security",
        "strictTransportSecurityHeaderValue",
        "max-age=631138519",
    ),
    ("x-frame-options", "frame-options", "frameOptionsHeaderValue", "DENY"),
    ("x-content-type-options", "content-type-options", "contentTypeOptionsHeaderValue", "nosniff"),
    ("referrer-policy", "referrer-policy", "referrerPolicyHeaderValue", "no-referrer"),
    (
        "content-security-policy",
        "content-security-policy",
        "contentSecurityPolicyHeaderValue",
        "default-src 'self' https:; font-src 'self' https: data:; img-src 'self' https: data:; object-src 'none'; \
      script-src https:; style-src 'self' https: 'unsafe-inline'",
    ),
    ("x-download-options", "download-options", "downloadOptionsHeaderValue", "noopen"),
    (
        "x-permitted-cross-domain-policies",
        "permitted-cross-domain-policies",
        "permittedCrossDomainPoliciesHeaderValue",
        "none",
    ),
    (
        PERMISSIONS_POLICY,
        PERMISSIONS_POLICY,
        PERMISSIONS_POLICY,
        "accelerometer=(), ambient-light-sensor=(), autoplay=(), battery=(), camera=(), cross-origin-isolated=(), \
      display-capture=(), document-domain=(), encrypted-media=(), execution-while-not-rendered=(), \
      execution-while-out-of-viewport=(), fullscreen=(), geolocation=(), gyroscope=(), keyboard-map=(), \
      magnetometer=(), microphone=(), midi=(), navigation-override=(), payment=(), picture-in-picture=(), \
      publickey-credentials-get=(), screen-wake-lock=(), sync-xhr=(), usb=(), web-share=(), xr-spatial-tracking=()",
    ),
];

pub(super) struct SecureHeaderSettings {
    values: [HeaderValue; 9],
    enabled: Vec<&'static str>,
    disabled: Vec<&'static str>,
}

fn header_names(values: Vec<Value<'_>>) -> Vec<&'static str> {
    let known = |value: &Value<'_>| {
        let found =
            HEADERS.iter().map(|header| header.0).find(|name| name.eq_ignore_ascii_case(value.text().trim()));
        if found.is_none() {
            value.warn(
                format!("{} is not one of the secure headers", value.text()),
                "write the header's whole name, such as x-frame-options",
            );
        }
        found
    };
    values.iter().filter_map(known).collect()
}

impl SecureHeaderSettings {
    pub(super) fn read(gateway: &Node<'_>) -> Self {
        let node = gateway.get("filter.secure-headers");
        let values = HEADERS.map(|(_, key, _, default)| {
            node.get(key)
                .value()
                .and_then(|value| value.convert(header_value))
                .unwrap_or(HeaderValue::from_static(default))
        });
        Self {
            values,
            enabled: header_names(node.get("enable").values()),
            disabled: header_names(node.get("disable").values()),
        }
    }
}

pub(super) fn filter(call: &Call<'_>, scope: &Scope<'_, '_>) -> Built {
    let settings = &scope.filters.secure_headers;
    let (enabled, disabled) = match (call.list("enable"), call.list("disable"), call.get(PERMISSIONS_POLICY))
    {
        (None, None, None) => (settings.enabled.clone(), settings.disabled.clone()),
        (enable, disable, _) => {
            (header_names(enable.unwrap_or_default()), header_names(disable.unwrap_or_default()))
        }
    };
    let mut headers = Vec::new();
    for ((name, _, argument, _), global) in HEADERS.into_iter().zip(&settings.values) {
        let value = call.get(argument).map_or(Some(global.clone()), |value| value.convert(header_value))?;
        if (name != PERMISSIONS_POLICY || enabled.contains(&name)) && !disabled.contains(&name) {
            headers.push((HeaderName::from_static(name), value));
        }
    }
    on_response(move |_, response| {
        headers.iter().for_each(|(name, value)| {
            _ = response.headers_mut().entry(name).or_insert_with(|| value.clone())
        });
        Ok(())
    })
}
