//! A server as a URL names it, perhaps with a login.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, AUTHORIZATION};
use http::request;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::keys::Secret;
use crate::transport::Address;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b',');

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Server {
    pub(crate) address: Address,
    /// With no slash at its end.
    path: String,
    pub(crate) authorization: Option<Secret>,
}

pub(crate) fn basic_authorization(pair: impl AsRef<[u8]>) -> Secret {
    Secret(format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

/// For one segment of a path, or a value in a query.
pub(crate) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Server {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let authorization = url.password().map(|password| {
            basic_authorization(Vec::from_iter(percent_decode_str(&format!("{}:{password}", url.username()))))
        });
        Some(Self {
            address: Address::of(&url)?,
            path: url.path().trim_end_matches('/').into(),
            authorization,
        })
    }

    /// A request for the JSON at this path below the server's own.
    pub(crate) fn get(&self, path: &str) -> request::Builder {
        let request = http::Request::get(format!("{}{path}", self.path)).header(ACCEPT, "application/json");
        self.authorization.iter().fold(request, |request, Secret(login)| request.header(AUTHORIZATION, login))
    }
}
