//! The scheme, host and port that a request was sent to: on this hop, and by the client behind trusted proxies.

use http::header::FORWARDED;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Peer, number_value};

static X_FORWARDED: [HeaderName; 3] = [
    HeaderName::from_static("x-forwarded-proto"),
    HeaderName::from_static("x-forwarded-host"),
    HeaderName::from_static("x-forwarded-port"),
];

/// The forwarding headers for one peer and one `Host`, which seldom changes on a connection.
pub(crate) struct Site {
    pub(crate) host: Option<HeaderValue>,
    pub(crate) forwarded_for: HeaderValue,
    pub(crate) hop: Place,
    pub(crate) client: Place,
    /// Describes this hop if a proxy has described the client's hop, and otherwise the client's.
    pub(crate) forwarded: HeaderValue,
    told: Told<String>,
}

pub(crate) struct Place {
    pub(crate) scheme: &'static str,
    /// With its port, unless that is the scheme's own.
    pub(crate) host: Option<String>,
    pub(crate) port: HeaderValue,
}

/// What a trusted proxy says of the client's request.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Told<T> {
    /// Scheme, host and port.
    parts: [Option<T>; 3],
    has_forwarded: bool,
}

impl<'a> Told<&'a str> {
    /// Each proxy appends its own hop, so the client's comes first.
    pub(super) fn by(headers: &'a HeaderMap) -> Self {
        let first = |name: &HeaderName| Some(headers.get(name)?.to_str().ok()?.split(',').next()?.trim());
        let (element, [scheme, host, port]) = (first(&FORWARDED), X_FORWARDED.each_ref().map(first));
        let parameter = |name: &str| {
            let mut pairs = element?.split(';').filter_map(|pair| pair.trim().split_once('='));
            pairs.find(|pair| pair.0.eq_ignore_ascii_case(name)).map(|pair| pair.1.trim_matches('"'))
        };
        let parts = [scheme.or_else(|| parameter("proto")), host.or_else(|| parameter("host")), port];
        Self { parts, has_forwarded: element.is_some() }
    }
}

fn authority(text: &[u8]) -> Option<Authority> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_~:[]".contains(byte);
    text.iter().all(is_plain).then(|| text.try_into().ok())?
}

impl Place {
    fn new(is_secure: bool, authority: Option<&Authority>, port: Option<u16>) -> Self {
        let (scheme, own_port) = if is_secure { ("https", 443) } else { ("http", 80) };
        let port = port.or_else(|| authority?.port_u16()).unwrap_or(own_port);
        let name = authority.map(Authority::host);
        let host = name.map(|name| if port == own_port { name.into() } else { format!("{name}:{port}") });
        Self { scheme, host, port: number_value(port.into()) }
    }
}

impl Site {
    /// `None` if `host` is not valid. What a proxy says is passed over if it is not.
    pub(super) fn new(peer: &Peer, host: Option<&HeaderValue>, told: Told<&str>) -> Option<Self> {
        let own = host.map(|host| authority(host.as_bytes()).ok_or(())).transpose().ok()?;
        let [scheme, told_host, port] = told.parts;
        let is_secure = match scheme.map(str::to_ascii_lowercase).as_deref() {
            Some("https" | "wss") => true,
            Some("http" | "ws") => false,
            _ => peer.secure,
        };
        let told_host = told_host.and_then(|host| authority(host.as_bytes()));
        let client = Place::new(
            is_secure,
            told_host.as_ref().or(own.as_ref()),
            port.and_then(|port| port.parse().ok()),
        );
        let hop = Place::new(peer.secure, own.as_ref(), None);
        let (scheme, name) = match told.has_forwarded || told == Told::default() {
            true => (hop.scheme, own.as_ref().map(Authority::as_str)),
            false => (client.scheme, client.host.as_deref()),
        };
        let host_pair = match name {
            Some(name) if name.contains(':') => format!(";host=\"{name}\""),
            Some(name) => format!(";host={name}"),
            None => String::new(),
        };
        Some(Self {
            // A copy, since the header itself would pin the connection's read buffer.
            host: own.as_ref().and_then(|host| HeaderValue::from_str(host.as_str()).ok()),
            forwarded_for: peer.address.ip().to_string().try_into().ok()?,
            forwarded: format!("proto={scheme}{host_pair};for=\"{}\"", peer.address).try_into().ok()?,
            told: Told {
                parts: told.parts.map(|part| part.map(Into::into)),
                has_forwarded: told.has_forwarded,
            },
            hop,
            client,
        })
    }

    pub(super) fn is_for(&self, host: Option<&HeaderValue>, told: Told<&str>) -> bool {
        let Told { parts, has_forwarded } = &self.told;
        self.host.as_ref() == host
            && told == Told { parts: parts.each_ref().map(Option::as_deref), has_forwarded: *has_forwarded }
    }
}
