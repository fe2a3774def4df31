//! Nacos 2 and later, over the gRPC protocol that its Java client speaks.
//!
//! Its HTTP API is no alternative: version 3.2 dropped the old one, and the new one lists no services.

mod config;
mod login;
mod naming;
mod refusals;
mod rotation;
mod session;
mod wire;

use std::fmt;
use std::time::Duration;

pub(crate) use config::follow_documents;
pub(crate) use naming::Naming;
use tollgate_config::{Node, Value};
use tollgate_outbound::Backoff;
use url::Url;

use crate::keys::{Secret, flag, text};
use crate::transport::{Address, Error};

pub(crate) const DEFAULT_GROUP: &str = "DEFAULT_GROUP";

/// How often a quiet connection is tested. Nacos closes one that has been silent for 20 s.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// A Nacos cluster, and who we are to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Cluster {
    members: Vec<Member>,
    context_path: String,
    /// Empty for the public one.
    namespace: String,
    credentials: Option<(String, Secret)>,
    application: String,
    timeout: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Member {
    http: Address,
    grpc: Address,
}

impl Cluster {
    /// `section` is `config` or `discovery`, whose keys win over those directly under `spring.cloud.nacos`.
    pub(crate) fn read(root: &Node<'_>, section: &str) -> Self {
        let shared = root.get("spring.cloud.nacos");
        Self::read_keys(root, &shared.get(section), &shared)
    }

    pub(crate) fn read_keys(root: &Node<'_>, own: &Node<'_>, shared: &Node<'_>) -> Self {
        let setting = |name| {
            let (own, shared) = (own.get(name), shared.get(name));
            let fallback_is_set = !shared.values().is_empty();
            if own.values().is_empty() && fallback_is_set { shared } else { own }
        };
        let resolved = |name| Some(setting(name).value()?.resolved()?.to_owned());
        for name in ["endpoint", "access-key", "ram-role-name"] {
            if let Some(value) = setting(name).value() {
                let help = "use server-addr, username and password, and remove this key";
                value.error(format!("{} needs Alibaba Cloud's Java client", value.name()), help);
            }
        }

        // Only the Java client has a use for it, and it could pass for a misspelt `username`.
        own.get("cluster-name").accept();

        let offset = root.get("nacos.server.grpc.port.offset").value();
        let offset = offset.and_then(|value| value.number(-65_535..=65_535)).unwrap_or(1000);
        let tls = flag(root, "nacos.remote.client.rpc.tls.enable").unwrap_or(false);
        let listed = setting("server-addr").values();
        let mut members: Vec<_> =
            listed.iter().filter_map(|value| Member::read(value, offset, tls)).collect();
        if listed.is_empty() {
            members.extend(Member::parse("127.0.0.1", offset, tls));
        }
        let context_path = resolved("context-path").unwrap_or_else(|| "nacos".into());
        let password = Secret(resolved("password").unwrap_or_default());
        let timeout = own.get("timeout").value().and_then(|value| value.positive_duration());
        Self {
            members,
            context_path: format!("/{}", context_path.trim_matches('/')).trim_end_matches('/').to_owned(),
            namespace: resolved("namespace").filter(|name| name != "public").unwrap_or_default(),
            credentials: resolved("username").map(|username| (username, password)),
            application: text(root, "spring.application.name").unwrap_or_else(|| "tollgate".into()),
            timeout: timeout.unwrap_or(Duration::from_secs(3)),
        }
    }

    /// The key directly under `spring.cloud.nacos`, if that is where the namespace of `section` comes from.
    pub(crate) fn shared_namespace<'a>(&self, root: &Node<'a>, section: &str) -> Option<Value<'a>> {
        let shared = root.get("spring.cloud.nacos");
        let is_shared =
            !self.namespace.is_empty() && shared.get(section).get("namespace").values().is_empty();
        shared.get("namespace").value().filter(|_| is_shared)
    }
}

/// Waits between rounds of attempts; longer after a refusal, since wrong passwords can lock an account.
async fn pause_after(error: &Error) {
    let millis = if matches!(error, Error::Refused { code: 401 | 403, .. }) { 6700 } else { 700 };
    tokio::time::sleep(Backoff::steady(Duration::from_millis(millis)).pause(0)).await;
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.members.iter().map(|member| member.http.to_string()).collect();
        write!(f, "Nacos at {}", addresses.join(", "))
    }
}

impl Member {
    fn read(value: &Value<'_>, offset: i32, tls: bool) -> Option<Self> {
        let member = Self::parse(value.resolved()?, offset, tls);
        if member.is_none() {
            let help = "write HOST:8848, with commas between several; a password goes in its own key";
            value.error(format!("{} is not a Nacos server's address", value.name()), help);
        }
        member
    }

    fn parse(text: &str, offset: i32, tls: bool) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        // Under a scheme with no default port, a written `:80` is not lost.
        let url = Url::parse(&format!("nacos://{rest}")).ok().filter(|url| url.username().is_empty())?;
        let host = url.host_str().filter(|_| ["http", "https"].contains(&scheme))?.to_owned();
        let http = Address { host, port: url.port().unwrap_or(8848), tls: scheme == "https" };
        let grpc = Address { port: (i32::from(http.port) + offset).try_into().ok()?, tls, ..http.clone() };
        Some(Self { http, grpc })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grpc_port_is_the_written_one_plus_the_offset() {
        let grpc = |text| Member::parse(text, 1000, false).map(|member| member.grpc.to_string());
        assert_eq!(grpc("nacos").as_deref(), Some("nacos:9848"));
        assert_eq!(grpc("http://nacos:80/nacos").as_deref(), Some("nacos:1080"));
        assert_eq!(grpc("[::1]:8000").as_deref(), Some("[::1]:9000"));
        for wrong in ["nacos:65000", "nacos:port", "ftp://nacos", "me:secret@nacos", ""] {
            assert_eq!(grpc(wrong), None, "{wrong}");
        }
    }
}
