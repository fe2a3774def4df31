//! `tollgate.rls`.

use std::net::{Ipv4Addr, SocketAddr};

use crate::admin::Tokens;
use crate::setting::{Context, flag, parse_listen_address};

#[derive(Clone, Copy)]
pub(crate) struct RlsSettings {
    pub(crate) address: SocketAddr,
    pub(crate) tokens: Tokens,
}

impl RlsSettings {
    /// `None` if the port is off.
    pub(super) fn read(context: &Context<'_>, proxy_port: u16) -> Option<Self> {
        let (node, ssl) = (context.own.get("rls"), context.root.get("server.ssl"));
        let address = node.get("address").value();
        let Some(written_port) = node.get("port").value() else {
            address?.warn(
                "this address has no effect, since the rate limit service is off",
                "set tollgate.rls.port",
            );
            return None;
        };
        let port = written_port.number(0..=u16::MAX)?;
        if port != 0 && port == proxy_port {
            written_port.error(
                "the rate limit service's port is the same as server.port",
                "give it a port of its own",
            );
        }
        let (mut ip, tokens) = (Ipv4Addr::LOCALHOST.into(), Tokens::read_for_rls(&context.own.get("admin")));
        if let Some(address) = address {
            ip = address.convert(parse_listen_address)?;
            let has_tls = ssl.exists() && flag(&ssl.get("enabled")) != Some(false);
            let knows_callers =
                ssl.get("client-auth").value().is_some_and(|it| it.text().eq_ignore_ascii_case("need"));
            let help = "set tollgate.admin.decide-token, or server.ssl with client-auth: need";
            if !(ip.to_canonical().is_loopback() || tokens.guards_decisions() || has_tls && knows_callers) {
                address
                    .error("a rate limit service beyond loopback needs a token or client certificates", help);
            }
        }
        Some(Self { address: SocketAddr::new(ip, port), tokens })
    }
}
