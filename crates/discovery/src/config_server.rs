//! Spring Cloud Config Server: its settings, and fetching an application's properties at intervals.

mod environment;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tollgate_config::{Node, Value};
use tollgate_outbound::Backoff;

use self::environment::Environment;
use crate::documents::{Document, Format, State};
use crate::keys::{self, Secret, flag, text};
use crate::outage::Outage;
use crate::server::{Server, basic_authorization, escaped};
use crate::transport::Error;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ConfigServer {
    servers: Vec<Server>,
    application: String,
    /// Those that the files activate. The answer for them may activate others.
    pub(crate) first_profiles: String,
    profiles: String,
    /// The first that the server has counts. An empty one is its default.
    labels: Vec<String>,
    headers: Vec<(String, Secret)>,
    timeout: Duration,
    /// `None` asks again only when told to.
    interval: Option<Duration>,
    /// How often it is asked before the gateway starts without it, or gives up.
    attempts: u32,
    pub(crate) required: bool,
}

impl ConfigServer {
    /// `imports` are what follows `configserver:`, and whether that is optional. Without one, it is Spring's
    /// bootstrap form.
    pub(crate) fn read(root: &Node<'_>, imports: &[(Value<'_>, bool)]) -> Option<Self> {
        let node = root.get("spring.cloud.config");
        let is_named =
            ["uri", "name", "profile", "label", "discovery"].iter().any(|name| node.get(name).exists());
        if flag(&node, "enabled") == Some(false) || imports.is_empty() && !is_named {
            return None;
        }
        let required =
            imports.iter().any(|(_, optional)| !optional) || flag(&node, "fail-fast") == Some(true);
        if flag(&node, "discovery.enabled") == Some(true) {
            let (node, message) = (
                node.get("discovery"),
                "Spring Cloud Config is not read, since it is not looked up in a registry",
            );
            let help = "set spring.cloud.config.uri, and remove this key";
            if imports.is_empty() || !required {
                node.warn(message, help)
            } else {
                node.error(message, help)
            }
            return None;
        }
        warn_of_unsupported(&node);
        let imported: Vec<_> = imports.iter().flat_map(|(urls, _)| urls.split(',')).collect();
        let query = imported.first().and_then(|url| Some(url.text().split_once('?')?.1)).unwrap_or_default();
        let option = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        let attempts = node.get("retry.max-attempts").value().and_then(|count| count.number(1..=60));
        let number =
            |name| node.get(name).value().and_then(|time| time.duration()).filter(|time| !time.is_zero());
        let header =
            |(name, node): (String, Node<'_>)| Some((name, Secret(node.value()?.resolved()?.into())));
        let token = text(&node, "token").map(|token| ("x-config-token".into(), Secret(token)));
        let active = Some(root.properties().profiles().join(",")).filter(|active| !active.is_empty());
        let named = text(&node, "profile").filter(|named| named != "default");
        let profiles = named.or(active).unwrap_or("default".into());
        let server = Self {
            servers: read_servers(&node, &imported),
            application: text(&node, "name")
                .or_else(|| text(root, "spring.application.name"))
                .unwrap_or("application".into()),
            first_profiles: profiles.clone(),
            profiles,
            labels: text(&node, "label")
                .unwrap_or_default()
                .split(',')
                .map(|label| label.trim().into())
                .collect(),
            headers: node.get("headers").entries().into_iter().filter_map(header).chain(token).collect(),
            timeout: number("request-read-timeout").unwrap_or(Duration::from_secs(10)),
            interval: (flag(&node, "watch.enabled") != Some(false))
                .then(|| number("watch.delay").unwrap_or(Duration::from_secs(30))),
            attempts: option("max-attempts=").and_then(|count| count.parse().ok()).or(attempts).unwrap_or(1),
            required: required || option("fail-fast=") == Some("true"),
        };
        ["username", "request-connect-timeout", "allow-override"]
            .iter()
            .for_each(|name| node.get(name).accept());
        keys::warn_of_misspellings(&node.without("retry"));
        Some(server)
    }

    pub(crate) fn name(&self) -> String {
        format!("configserver:{}/{}", self.application, self.first_profiles)
    }

    pub(crate) async fn follow(self, state: watch::Sender<State>, asked: Arc<Notify>) {
        let (mut outage, mut failures) = (Outage::new("the Config Server", Duration::ZERO), 0_u32);
        let mut may_be_empty = true;
        loop {
            let Some(text) = self.ask_each(&mut outage, may_be_empty).await else {
                failures = failures.saturating_add(1);
                if failures >= self.attempts && *state.borrow() == State::Starting {
                    state.send_replace(State::Unreachable);
                }
                let pause = BACKOFF.pause(failures.saturating_sub(self.attempts));
                may_be_empty |= timeout(pause, asked.notified()).await.is_ok();
                continue;
            };
            let is_empty = text.is_empty();
            let document = Document { name: self.name(), format: Format::Yaml, text, sentinel_source: None };
            let read = State::Read(vec![document]);
            if *state.borrow() != read {
                if is_empty {
                    tracing::warn!("the server has nothing for {}", self.name());
                }
                state.send_replace(read);
            }
            // Files that vanish take their secrets and access rules along, so that is believed only when asked for.
            let is_asked = timeout(self.interval.unwrap_or(Duration::MAX), asked.notified()).await.is_ok();
            (may_be_empty, failures) = (is_empty || is_asked, 0);
        }
    }

    async fn ask_each(&self, outage: &mut Outage, may_be_empty: bool) -> Option<String> {
        let mut failure = None;
        for server in &self.servers {
            for label in &self.labels {
                match self.fetch(server, label).await {
                    Ok(text) if text.is_empty() && !may_be_empty => {
                        failure =
                            Some((server, Error::Unreadable("it is empty; send SIGHUP if that is meant")));
                    }
                    Ok(text) => {
                        outage.answered(&server.address);
                        return Some(text);
                    }
                    Err(error) => {
                        let is_missing = matches!(error, Error::Status(StatusCode::NOT_FOUND));
                        failure = Some((server, error));
                        if !is_missing {
                            break;
                        }
                    }
                }
            }
        }
        failure.inspect(|(server, error)| outage.failed(&server.address, error));
        None
    }

    /// Like Spring's client, it asks first for what may activate profiles, and then for those profiles.
    async fn fetch(&self, server: &Server, label: &str) -> Result<String, Error> {
        let first = self.fetch_for(&self.first_profiles, server, label).await?;
        let second = match self.profiles == self.first_profiles {
            true => None,
            false => Some(self.fetch_for(&self.profiles, server, label).await?),
        };
        Ok(environment::to_yaml(&first, &self.first_profiles, second.as_ref()))
    }

    async fn fetch_for(&self, profiles: &str, server: &Server, label: &str) -> Result<Environment, Error> {
        let parts = [&*self.application, profiles, label].into_iter().filter(|part| !part.is_empty());
        let request = server
            .get(&String::from_iter(parts.map(|part| format!("/{}", escaped(&part.replace('/', "(_)"))))));
        let request =
            self.headers.iter().fold(request, |request, (name, Secret(value))| request.header(name, value));
        let answer = server.address.fetch(request, String::new(), self.timeout).await?;
        serde_json::from_slice(&answer).map_err(|_| Error::Unreadable("it has no property sources"))
    }
}

fn read_servers(node: &Node<'_>, imported: &[Value<'_>]) -> Vec<Server> {
    let listed = node.get("uri").values();
    let urls = if imported.is_empty() { &listed } else { imported };
    let read = |url: &Value<'_>| {
        let server = Server::parse(url.resolved()?);
        if server.is_none() {
            // The text is not shown, since it may hold a password.
            url.error(
                format!("{} does not give the Config Server's URL", url.name()),
                "write http://HOST:8888",
            );
        }
        server
    };
    let mut servers: Vec<_> = urls.iter().filter_map(read).collect();
    servers.extend(Server::parse("http://localhost:8888").filter(|_| urls.is_empty()));
    if let Some(password) = text(node, "password") {
        let login =
            basic_authorization(format!("{}:{password}", text(node, "username").unwrap_or("user".into())));
        servers.iter_mut().for_each(|server| server.authorization = Some(login.clone()));
    }
    servers
}

fn warn_of_unsupported(node: &Node<'_>) {
    for (name, instead) in [
        ("tls.enabled", "use an https URL; SSL_CERT_FILE names other authorities to trust"),
        ("oauth2.enabled", "use username and password, or headers"),
        ("override-none", "the server's properties beat the files', and the environment beats both"),
        ("send-all-labels", "the first label that the server has counts"),
    ] {
        if flag(node, name) == Some(true) {
            node.get(name).warn(format!("{} has no effect in Tollgate", node.get(name).name()), instead);
        }
    }
}
