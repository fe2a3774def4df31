//! One pass over a request's headers, for all that would otherwise look through them.

use http::HeaderMap;
use http::header::{CONNECTION, FORWARDED, HOST, TRANSFER_ENCODING};

use super::starts_like;

#[derive(Clone, Copy, Default)]
pub(crate) struct Survey {
    /// The bytes of the headers' names and values together.
    pub(crate) size: usize,
    pub(crate) has_two_hosts: bool,
    /// Whether `Transfer-Encoding` says anything but one `chunked`.
    pub(crate) has_odd_coding: bool,
    /// Whether any header is one that a proxy writes, or names others for removal.
    pub(crate) has_proxy_headers: bool,
}

impl Survey {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let (mut survey, mut has_host, mut has_coding) = (Self::default(), false, false);
        for (name, value) in headers {
            let (text, value) = (name.as_str(), value.as_bytes());
            survey.size += text.len() + value.len();
            match *name {
                HOST => survey.has_two_hosts |= std::mem::replace(&mut has_host, true),
                TRANSFER_ENCODING => {
                    survey.has_odd_coding |=
                        std::mem::replace(&mut has_coding, true) || !value.eq_ignore_ascii_case(b"chunked");
                }
                CONNECTION => survey.has_proxy_headers |= !value.eq_ignore_ascii_case(b"keep-alive"),
                FORWARDED => survey.has_proxy_headers = true,
                _ => {
                    survey.has_proxy_headers |= text.starts_with('x')
                        && (starts_like(text, "x-forwarded-") || starts_like(text, "x-ratelimit-"))
                }
            }
        }
        survey
    }
}
