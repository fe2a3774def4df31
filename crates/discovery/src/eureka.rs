//! Eureka: its settings, and fetching its whole list at intervals.

mod applications;

use std::fmt;
use std::time::Duration;

use tollgate_config::{Node, Value};
use tollgate_outbound::Backoff;

use crate::catalog;
use crate::keys::{self, flag};
use crate::outage::Outage;
use crate::registry::{Feed, Progress};
use crate::server::Server;
use crate::transport::Error;

/// Instances register again at their next heartbeat, 30 s apart, and show in the server's cache 30 s later.
const DOUBT: Duration = Duration::from_secs(90);
const BACKOFF: Backoff = Backoff::steady(Duration::from_secs(1));

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Eureka {
    servers: Vec<Server>,
    interval: Duration,
    timeout: Duration,
    only_up: bool,
}

impl Eureka {
    pub(crate) fn read(root: &Node<'_>) -> Option<Self> {
        let client = root.get("eureka.client");
        let is_off = ["enabled", "fetch-registry"].iter().any(|name| flag(&client, name) == Some(false));
        if is_off || !(client.exists() || root.get("eureka.instance").exists()) {
            return None;
        }
        let zones = client.get("service-url").entries();
        let urls: Vec<_> = zones.iter().flat_map(|(_, zone)| zone.values()).collect();
        let mut servers: Vec<_> = urls.iter().filter_map(read_server).collect();
        if urls.is_empty() {
            servers.extend(Server::parse("http://localhost:8761/eureka"));
        }
        let seconds = |name, default| {
            let set = client.get(name).value().and_then(|value| value.number(1..=86_400));
            Duration::from_secs(set.unwrap_or(default))
        };
        let eureka = Self {
            servers,
            interval: seconds("registry-fetch-interval-seconds", 30),
            timeout: seconds("eureka-server-read-timeout-seconds", 8),
            only_up: flag(&client, "filter-only-up-instances").unwrap_or(true),
        };
        if flag(&client, "tls.enabled") == Some(true) {
            client.get("tls").error(
                "Tollgate has no key store or trust store for Eureka",
                "use an https URL and remove these keys; SSL_CERT_FILE names other authorities to trust",
            );
        }
        if flag(&client, "use-dns-for-fetching-service-urls") == Some(true) {
            let help = "list them in eureka.client.service-url.defaultZone, and remove this key";
            client
                .get("use-dns-for-fetching-service-urls")
                .error("Eureka servers are not looked up in DNS", help);
        }
        keys::warn_of_registration(&client, "register-with-eureka");
        // The read timeout covers connecting too, and this could pass for a misspelling of it.
        client.get("eureka-server-connect-timeout-seconds").accept();
        keys::warn_of_misspellings(&client);
        Some(eureka)
    }

    pub(crate) async fn follow(self, feed: Feed) {
        let mut outage = Outage::new("Eureka", DOUBT);
        let mut failures = 0_usize;
        for server in self.servers.iter().cycle() {
            let error = loop {
                let (mut named, mut addressed) = match self.fetch(server).await {
                    Ok(services) => services,
                    Err(error) => break error,
                };
                failures = 0;
                outage.answered(&server.address);
                catalog::edit(&feed.catalog, |catalog| {
                    if outage.doubts_absence() {
                        catalog::keep_known(&mut named, &catalog.eureka);
                        catalog::keep_known(&mut addressed, &catalog.eureka_addresses);
                    }
                    (catalog.eureka, catalog.eureka_addresses) = (named, addressed);
                });
                feed.progress.send_replace(Progress::Idle);
                tokio::time::sleep(self.interval).await;
            };
            outage.failed(&server.address, &error);
            failures = failures.saturating_add(1);
            if failures >= self.servers.len() {
                feed.progress.send_replace(Progress::Idle);
                tokio::time::sleep(BACKOFF.pause(0)).await;
            }
        }
    }

    async fn fetch(&self, server: &Server) -> Result<(catalog::Services, catalog::Services), Error> {
        let answer = server.address.fetch(server.get("/apps/"), String::new(), self.timeout).await?;
        applications::parse(&answer, self.only_up)
            .ok_or(Error::Unreadable("it is not a list of applications"))
    }
}

impl fmt::Display for Eureka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.servers.iter().map(|server| server.address.to_string()).collect();
        write!(f, "Eureka at {}", addresses.join(", "))
    }
}

fn read_server(value: &Value<'_>) -> Option<Server> {
    let server = Server::parse(value.resolved()?);
    if server.is_none() {
        // The text is not shown, since it may hold a password.
        value.error(format!("{} is not a URL", value.name()), "write http://HOST:8761/eureka");
    }
    server
}
