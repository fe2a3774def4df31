//! Where a request came from, and how far to believe what it says about that.

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Once;

use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;

use super::Failure;
use super::site::{Site, Told};
use crate::java_regex::JavaRegex;

pub(crate) static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The other end of a connection.
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    pub(crate) secure: bool,
    last_site: RefCell<Option<Rc<Site>>>,
}

impl Peer {
    pub(crate) fn new(address: SocketAddr, secure: bool) -> Rc<Self> {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        Rc::new(Self { address, secure, last_site: RefCell::default() })
    }

    /// `told` is what the peer, if it is a trusted proxy, says of the client's request.
    pub(super) fn site(&self, host: Option<&HeaderValue>, told: Told<&str>) -> Result<Rc<Site>, Failure> {
        let mut last = self.last_site.borrow_mut();
        if let Some(site) = last.as_ref().filter(|site| site.is_for(host, told)) {
            return Ok(site.clone());
        }
        let site = Site::new(self, host, told).ok_or(Failure::BadRequest("the Host header is not valid"))?;
        Ok(last.insert(Rc::new(site)).clone())
    }
}

/// Whose `X-Forwarded-For` is believed.
#[derive(Default)]
pub(crate) enum Trust {
    #[default]
    Nobody,
    Networks(Vec<IpNet>),
    Hops(usize),
    Pattern(Box<JavaRegex>),
}

impl Trust {
    /// Whether `address`, found `hop` proxies away from the gateway, is a proxy of ours.
    pub(crate) fn covers(&self, address: IpAddr, hop: usize) -> bool {
        match self {
            Self::Nobody => false,
            Self::Networks(networks) => networks.iter().any(|network| network.contains(&address)),
            Self::Hops(hops) => hop < *hops,
            Self::Pattern(pattern) => pattern.is_match(&java_address(address)),
        }
    }

    /// Reads from the right, where only our own proxies can have written.
    pub(crate) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lines = headers.get_all(&X_FORWARDED_FOR).iter().rev();
        let entries = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        let mut client = peer;
        for (hop, entry) in entries.enumerate() {
            if !self.covers(client, hop) {
                if hop == 0 {
                    warn_of_unlisted_proxy(peer);
                }
                break;
            }
            let Some(address) = str::from_utf8(entry).ok().and_then(parse_address) else { break };
            client = address;
        }
        client
    }
}

/// An address, with or without the port that some load balancers add.
pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let with_port = || text.parse().ok().map(|address: SocketAddr| address.ip());
    text.trim_matches(['[', ']'])
        .parse()
        .ok()
        .or_else(with_port)
        .map(|address: IpAddr| address.to_canonical())
}

fn warn_of_unlisted_proxy(peer: IpAddr) {
    static WARNED: Once = Once::new();
    let is_private = match peer {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    };
    if is_private || peer.is_loopback() {
        WARNED.call_once(|| {
            tracing::warn!(
                "{peer} sends X-Forwarded-For but is not in tollgate.trusted-proxies, so all of its clients \
                 share one address and one bucket"
            );
        });
    }
}

/// As `InetAddress.getHostAddress` writes it.
pub(crate) fn java_address(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
    }
}

/// The address that stands for one customer: an IPv6 address's /64, unless it only carries an IPv4 address.
pub(crate) fn customer_address(address: IpAddr) -> IpAddr {
    let IpAddr::V6(whole) = address else { return address };
    let ipv4 = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into();
    match whole.segments() {
        // NAT64 (RFC 6052), and its prefix for local use (RFC 8215) as a /96.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x64, 0xff9b, 1, _, 0, 0, high, low] => ipv4(high, low),
        // 6to4 (RFC 3056) gives each IPv4 address a /48.
        [0x2002, high, low, ..] => ipv4(high, low),
        // Teredo (RFC 4380) gives all clients of one server a single /64.
        [0x2001, 0, .., high, low] => ipv4(!high, !low),
        _ => Ipv6Addr::from_bits(whole.to_bits() >> 64 << 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_customer_is_an_ipv4_address_however_it_is_carried_or_else_a_64() {
        let customer = |text| customer_address(parse_address(text).unwrap()).to_string();
        for text in [
            "64:ff9b::192.0.2.45",
            "64:ff9b:1:7::c000:22d",
            "2002:c000:22d:9::1",
            "2001:0:4136:e378:8000:63bf:3fff:fdd2",
        ] {
            assert_eq!(customer(text), "192.0.2.45", "{text}");
        }
        assert_eq!(customer("2001:db8:1:2:3::4"), "2001:db8:1:2::");
    }
}
