//! Consul: its settings, and fetching the wanted services whenever anything in its catalog has changed.

mod health;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::HeaderValue;
use serde::de::IgnoredAny;
use tokio::time::{Instant, timeout};
use tollgate_config::Node;

use crate::catalog::{self, MAX_SERVICES, Services};
use crate::keys::{self, Secret, flag, text};
use crate::outage::Outage;
use crate::registry::{Feed, Progress, Wanted};
use crate::server::{Server, escaped};
use crate::transport::Error;

/// Agents put their services back within a minute.
const DOUBT: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(5);
/// The indexes say nothing of other datacenters, or of a changed token.
const REFETCH_AFTER: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Consul {
    server: Server,
    token: Option<Secret>,
    interval: Duration,
    only_passing: bool,
    /// What every query ends in.
    consistency: &'static str,
    usual_tags: String,
    /// By service, in lower case.
    tags: BTreeMap<String, String>,
    datacenters: BTreeMap<String, String>,
}

/// What the last fetch went by.
struct Fetched {
    wanted: Wanted,
    indexes: [Option<HeaderValue>; 2],
    at: Instant,
}

impl Consul {
    pub(crate) fn read(root: &Node<'_>) -> Option<Self> {
        let node = root.get("spring.cloud.consul");
        let discovery = node.get("discovery");
        if !node.exists() || [&node, &discovery].iter().any(|node| flag(node, "enabled") == Some(false)) {
            return None;
        }
        let (scheme, host) = (
            text(&node, "scheme").unwrap_or("http".into()),
            text(&node, "host").unwrap_or("localhost".into()),
        );
        let origin = if host.contains("://") { host } else { format!("{scheme}://{host}") };
        let port = node.get("port").value().map_or(Some(8500), |port| port.number(1..=u16::MAX))?;
        let Some(server) = Server::parse(&format!(
            "{origin}:{port}/{}",
            text(&node, "path").unwrap_or_default().trim_matches('/')
        )) else {
            node.get("host")
                .error("Consul's scheme, host and port make no URL", "write a host name or an IP address");
            return None;
        };
        if node.get("tls").exists() {
            let help =
                "set scheme: https and remove these keys; SSL_CERT_FILE names other authorities to trust";
            node.get("tls").warn("Tollgate has no key store for Consul", help);
        }
        let by_service = |name| {
            let entries = discovery.get(name).entries().into_iter();
            entries
                .filter_map(|(service, node)| Some((service.to_lowercase(), node.value()?.text().into())))
                .collect()
        };
        let modes = [("default", ""), ("stale", "stale"), ("consistent", "consistent")];
        let consul = Self {
            server,
            token: text(&discovery, "acl-token")
                .or_else(|| text(&node, "token"))
                .or_else(|| text(root, "consul.token"))
                .map(Secret),
            interval: discovery
                .get("catalog-services-watch-delay")
                .value()
                .and_then(|it| it.positive_duration())
                .unwrap_or(Duration::from_secs(1)),
            only_passing: flag(&discovery, "query-passing") == Some(true),
            consistency: discovery
                .get("consistency-mode")
                .value()
                .and_then(|mode| mode.choice(&modes))
                .unwrap_or(""),
            usual_tags: text(&discovery, "default-query-tag").unwrap_or_default(),
            tags: by_service("server-list-query-tags"),
            datacenters: by_service("datacenters"),
        };
        keys::warn_of_registration(&discovery, "register");
        Some(consul)
    }

    pub(crate) async fn follow(self, mut feed: Feed) {
        let (mut outage, mut last) = (Outage::new("Consul", DOUBT), None);
        loop {
            let wanted = feed.wanted.borrow_and_update().clone();
            let progress = match self.fetch_changes(&wanted, &mut last).await {
                Ok(services) => {
                    outage.answered(&self.server.address);
                    if let Some(mut services) = services {
                        catalog::edit(&feed.catalog, |catalog| {
                            if outage.doubts_absence() {
                                catalog::keep_known(&mut services, &catalog.consul);
                            }
                            catalog.consul = services;
                        });
                    }
                    Progress::Answered(wanted)
                }
                Err(error) => {
                    outage.failed(&self.server.address, &error);
                    last = None;
                    Progress::Idle
                }
            };
            feed.progress.send_replace(progress);
            if let Ok(Err(_)) = timeout(self.interval, feed.wanted.changed()).await {
                return;
            }
        }
    }

    /// `None` if nothing has changed. Two small queries tell, where a watch would take a connection for each service.
    async fn fetch_changes(
        &self,
        wanted: &Wanted,
        last: &mut Option<Fetched>,
    ) -> Result<Option<Services>, Error> {
        if *wanted == Wanted::default() {
            return Ok(None);
        }
        let (catalog, checks) =
            tokio::try_join!(self.get("catalog/services?".into()), self.get("health/state/warning?".into()))?;
        let indexes = [catalog.0, checks.0];
        let is_current = |last: &Fetched| {
            last.indexes == indexes && last.wanted == *wanted && last.at.elapsed() < REFETCH_AFTER
        };
        if last.as_ref().is_some_and(is_current) {
            return Ok(None);
        }
        let listed: BTreeMap<String, IgnoredAny> = serde_json::from_slice(&catalog.1)
            .map_err(|_| Error::Unreadable("it is not a list of services"))?;
        let listed = listed.keys().filter(|name| wanted.all && *name != "consul");
        let names: BTreeSet<_> =
            wanted.names.iter().chain(listed).take(MAX_SERVICES).map(|name| name.to_lowercase()).collect();
        let fetching = stream::iter(names).map(|name| async move {
            let answer = self.get(self.query_for(&name)).await?.1;
            let instances = health::parse(&answer, self.only_passing);
            Ok::<_, Error>((name, instances.ok_or(Error::Unreadable("it is not a list of instances"))?))
        });
        let services = fetching.buffer_unordered(AT_ONCE).try_collect().await?;
        *last = Some(Fetched { wanted: wanted.clone(), indexes, at: Instant::now() });
        Ok(Some(services))
    }

    fn query_for(&self, service: &str) -> String {
        let tags =
            self.tags.get(service).unwrap_or(&self.usual_tags).split(',').map(|tag| ("tag", tag.trim()));
        let fields = tags.chain(self.datacenters.get(service).map(|name| ("dc", name.as_str())));
        let fields = fields
            .filter(|field| !field.1.is_empty())
            .map(|(name, value)| format!("{name}={}&", escaped(value)));
        format!("health/service/{}?{}", escaped(service), String::from_iter(fields))
    }

    /// Also gives Consul's index of the answer.
    async fn get(&self, query: String) -> Result<(Option<HeaderValue>, Bytes), Error> {
        let request = self.server.get(&format!("/v1/{query}{}", self.consistency));
        let request =
            self.token.iter().fold(request, |request, Secret(token)| request.header("x-consul-token", token));
        let (mut headers, body) =
            self.server.address.fetch_with_headers(request, String::new(), PATIENCE).await?;
        Ok((headers.remove("x-consul-index"), body))
    }
}

impl fmt::Display for Consul {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Consul at {}", self.server.address)
    }
}
