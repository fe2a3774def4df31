//! Subscribing to services in Nacos.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep_until};
use tollgate_config::Node;

use super::session::{Session, UNREGISTERED};
use super::{Cluster, DEFAULT_GROUP, HEARTBEAT, Member, pause_after};
use crate::catalog::{self, Instance, MAX_SERVICES, Services};
use crate::keys::{self, flag, text};
use crate::outage::Outage;
use crate::registry::{Feed, Progress, Wanted};
use crate::transport::Error;

/// Clients register again within seconds of reconnecting; those on HTTP at their next beat, 5 s apart.
const DOUBT: Duration = Duration::from_secs(30);
/// Nacos pushes changes to a service, but not the arrival of a new one.
const LIST_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Naming {
    cluster: Cluster,
    group: String,
}

impl Naming {
    pub(crate) fn read(root: &Node<'_>) -> Option<Self> {
        let nacos = root.get("spring.cloud.nacos");
        let own = nacos.get("discovery");
        if !nacos.without("config").exists() || flag(&own, "enabled") == Some(false) {
            return None;
        }
        let group = text(&own, "group").unwrap_or_else(|| DEFAULT_GROUP.into());
        let cluster = Cluster::read(root, "discovery");
        keys::warn_of_registration(&own, "register-enabled");
        keys::warn_of_misspellings(&nacos.without("config"));
        Some(Self { cluster, group })
    }

    pub(crate) async fn follow(self, feed: Feed) {
        let outage = Outage::new("Nacos's registry", DOUBT);
        let mut follower = Follower { naming: &self, feed, outage, reported: Services::new() };
        for (member, ends_round) in self.cluster.rotation() {
            let Err(error) = follower.follow_member(member).await;
            follower.outage.failed(&member.grpc, &error);
            if ends_round {
                follower.feed.progress.send_replace(Progress::Idle);
                pause_after(&error).await;
            }
        }
    }

    fn request(&self, service: &str, more: Json) -> Json {
        let namespace = if self.cluster.namespace.is_empty() { "public" } else { &self.cluster.namespace };
        let mut request = json!({"namespace": namespace, "groupName": self.group, "serviceName": service});
        more.as_object().into_iter().flatten().for_each(|(name, value)| request[name] = value.clone());
        request
    }
}

impl fmt::Display for Naming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cluster.fmt(f)
    }
}

struct Follower<'a> {
    naming: &'a Naming,
    feed: Feed,
    outage: Outage,
    /// The services subscribed to on this connection.
    reported: Services,
}

impl Follower<'_> {
    async fn follow_member(&mut self, member: &Member) -> Result<Infallible, Error> {
        let mut session = Session::open(&self.naming.cluster, member, "naming").await?;
        self.reported.clear();
        loop {
            let wanted = self.feed.wanted.borrow_and_update().clone();
            match self.subscribe(&mut session, &wanted).await? {
                Some(refusal) => self.outage.failed(&member.grpc, &refusal),
                None => self.outage.answered(&member.grpc),
            }
            self.publish();
            let next_round = Instant::now() + if wanted.all { LIST_EVERY } else { HEARTBEAT };
            self.feed.progress.send_replace(Progress::Answered(wanted));
            loop {
                tokio::select! {
                    () = sleep_until(next_round) => break,
                    Ok(()) = self.feed.wanted.changed() => break,
                    push = session.pushed() => self.take(&push?.body["serviceInfo"]),
                }
            }
        }
    }

    /// Brings the subscriptions into line. One service that is refused does not hold up the others.
    async fn subscribe(
        &mut self,
        session: &mut Session<'_>,
        wanted: &Wanted,
    ) -> Result<Option<Error>, Error> {
        let mut names = wanted.names.clone();
        if wanted.all {
            let request = self.naming.request("", json!({"pageNo": 1, "pageSize": MAX_SERVICES}));
            let answer = session.call("ServiceListRequest", request).await?;
            let listed = answer["serviceNames"].as_array().into_iter().flatten().take(MAX_SERVICES);
            names.extend(listed.filter_map(Json::as_str).map(str::to_owned));
        } else {
            session.call("HealthCheckRequest", json!({})).await?;
        }
        let subscribed: BTreeSet<String> = self.reported.keys().cloned().collect();
        let mut refusal = None;
        for name in names.symmetric_difference(&subscribed) {
            let subscribe = self.reported.remove(name).is_none();
            let request = self.naming.request(name, json!({"subscribe": subscribe, "clusters": ""}));
            match session.call("SubscribeServiceRequest", request).await {
                Ok(answer) if subscribe => {
                    self.reported.insert(name.clone(), instances(&answer["serviceInfo"]));
                }
                Ok(_) => {}
                Err(Error::Refused { code, message }) if code != UNREGISTERED => {
                    refusal = Some(Error::Refused { code, message: format!("service {name}: {message}") });
                }
                Err(error) => return Err(error),
            }
        }
        Ok(refusal)
    }

    fn take(&mut self, service: &Json) {
        // Some servers write the name as `GROUP@@name`.
        let name = service["name"].as_str().and_then(|name| name.rsplit("@@").next());
        if let Some(known) = name.and_then(|name| self.reported.get_mut(name)) {
            *known = instances(service);
            self.publish();
        }
    }

    fn publish(&self) {
        let mut services = self.reported.clone();
        catalog::edit(&self.feed.catalog, |catalog| {
            if self.outage.doubts_absence() {
                catalog::keep_known(&mut services, &catalog.nacos);
            }
            catalog.nacos = services;
        });
    }
}

fn instances(service: &Json) -> Arc<[Instance]> {
    catalog::in_order(service["hosts"].as_array().into_iter().flatten().filter_map(instance).collect())
}

fn instance(host: &Json) -> Option<Instance> {
    let metadata = host["metadata"].as_object().into_iter().flatten();
    Some(Instance {
        host: host["ip"].as_str()?.to_owned(),
        port: host["port"].as_u64()?.try_into().ok()?,
        secure: host["metadata"]["secure"].as_str().is_some_and(|text| text.eq_ignore_ascii_case("true")),
        weight: host["weight"].as_f64().unwrap_or(1.0),
        healthy: host["healthy"] != false && host["enabled"] != false,
        metadata: metadata.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))).collect(),
    })
}
