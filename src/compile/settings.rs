//! The settings of the process itself, which a reload cannot change, and whom it trusts.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZero;

use super::rls::RlsSettings;
use super::store::StoreSettings;
use crate::admin::AdminSettings;
use crate::java_regex::JavaRegex;
use crate::limit::Layout;
use crate::message::Trust;
use crate::routing::access_log::AccessLogSettings;
use crate::setting::{Context, flag, parse_listen_address, parse_network};

const NEED_A_RESTART: &[&str] = &[
    "server.port",
    "server.address",
    "spring.application.name",
    "spring.redis",
    "spring.data.redis",
    "management.server.port",
    "management.server.address",
    "tollgate.access-log",
    "tollgate.admin",
    "tollgate.rls",
    "tollgate.server.reuse-port",
    "tollgate.store",
    "tollgate.workers",
    "tollgate.memory",
    "tollgate.redis.prefix",
    "tollgate.redis.timeout",
    "tollgate.redis.leases",
    "tollgate.redis.batching",
    "tollgate.on-store-failure",
    "tollgate.expected-nodes",
];

pub(crate) struct Settings {
    /// `None` is every address, of both families.
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
    pub(crate) reuses_ports: bool,
    pub(crate) admin: Option<AdminSettings>,
    pub(crate) rls: Option<RlsSettings>,
    pub(crate) access_log: Option<AccessLogSettings>,
    pub(crate) is_metered: bool,
    pub(crate) workers: usize,
    pub(crate) store: StoreSettings,
    /// What was written below each of `NEED_A_RESTART`.
    written: Vec<BTreeMap<String, String>>,
}

impl Settings {
    pub(super) fn read(context: &Context<'_>, layout: Layout) -> Self {
        let (server, cores) =
            (context.root.get("server"), std::thread::available_parallelism().map_or(1, NonZero::get));
        let port = server.get("port").value().and_then(|port| port.number(0..=u16::MAX)).unwrap_or(8080);
        let written = |name: &&str| {
            let values = context.root.get(name).flatten().into_iter();
            values.map(|(name, value)| (name, value.text().to_owned())).collect()
        };
        let rls = RlsSettings::read(context, port);
        Self {
            address: server.get("address").value().and_then(|value| value.convert(parse_listen_address)),
            port,
            reuses_ports: flag(&context.own.get("server.reuse-port")) == Some(true),
            admin: AdminSettings::read(&context.own.get("admin"), port, rls.is_some()),
            rls,
            access_log: AccessLogSettings::read(&context.own.get("access-log")),
            is_metered: context.is_metered,
            workers: context
                .own
                .get("workers")
                .value()
                .and_then(|workers| workers.number(1..=1024))
                .unwrap_or(cores),
            store: StoreSettings::read(context, layout),
            written: NEED_A_RESTART.iter().map(written).collect(),
        }
    }

    pub(crate) fn socket_address(&self) -> SocketAddr {
        SocketAddr::new(self.address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), self.port)
    }

    /// The names of the settings that `newer` has otherwise.
    pub(crate) fn differences<'s>(&'s self, newer: &'s Self) -> impl Iterator<Item = &'static str> + 's {
        let pairs = self.written.iter().zip(&newer.written);
        NEED_A_RESTART.iter().copied().zip(pairs).filter(|(_, (old, new))| old != new).map(|(name, _)| name)
    }
}

/// A setting that matches every address counts as one hop, or a client could name any address as its own.
pub(super) fn read_trust(context: &Context<'_>) -> Trust {
    let (listed, pattern) =
        (context.own.get("trusted-proxies").values(), context.gateway.get("trusted-proxies").value());
    match (listed.as_slice(), pattern.and_then(|pattern| pattern.convert(JavaRegex::whole))) {
        ([hops], _) if hops.text().trim().bytes().all(|byte| byte.is_ascii_digit()) => {
            Trust::Hops(hops.number(0..=32).unwrap_or(0))
        }
        ([_, ..], _) => {
            let networks: Vec<_> =
                listed.iter().filter_map(|network| network.convert(parse_network)).collect();
            if networks.iter().any(|network| network.prefix_len() == 0) {
                Trust::Hops(1)
            } else {
                Trust::Networks(networks)
            }
        }
        ([], Some(pattern)) if ["203.0.113.9", "8.8.8.8"].iter().all(|address| pattern.is_match(address)) => {
            Trust::Hops(1)
        }
        ([], Some(pattern)) => Trust::Pattern(Box::new(pattern)),
        ([], None) => {
            let [older, newer] =
                ["server.forward-headers-strategy", "server.request.header.forwarded.strategy"];
            let strategy = context.root.get(older).or(&context.root.get(newer)).value();
            if let Some(strategy) = strategy.filter(|strategy| !strategy.text().eq_ignore_ascii_case("none"))
            {
                let help =
                    "list your load balancers' addresses, or their number, in tollgate.trusted-proxies";
                strategy.warn("X-Forwarded-For is not believed until a proxy is trusted", help);
            }
            Trust::Nobody
        }
    }
}

/// A count of hops would have every client send a header, and so name its own address.
pub(super) fn read_proxy_protocol(context: &Context<'_>, trust: &Trust) -> bool {
    let node = context.own.get("server.proxy-protocol");
    let is_on = flag(&node) == Some(true);
    if is_on && matches!(trust, Trust::Nobody | Trust::Hops(_)) {
        let help = "list their ranges in tollgate.trusted-proxies, such as [10.0.0.0/8]";
        node.error("the PROXY protocol needs the addresses of the load balancers that may use it", help);
    }
    is_on
}
