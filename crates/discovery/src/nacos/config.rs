//! Listening to configuration in Nacos.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;

use super::session::Session;
use super::{Cluster, HEARTBEAT, Member, pause_after};
use crate::documents::{Document, Location, State};
use crate::outage::Outage;
use crate::transport::Error;

const NOT_FOUND: i64 = 300;
/// A server may answer before it has loaded its documents from disk.
const DOUBT: Duration = Duration::from_secs(30);

pub(crate) async fn follow_documents(
    cluster: Cluster,
    locations: Vec<Location>,
    state: watch::Sender<State>,
) {
    let held =
        locations.into_iter().map(|location| Held { location, text: None, md5: String::new() }).collect();
    let outage = Outage::new("Nacos's configuration", DOUBT);
    let mut listener = Listener { cluster: &cluster, held, outage, state };
    for (member, ends_round) in cluster.rotation() {
        let Err(error) = listener.listen(member).await;
        listener.outage.failed(&member.grpc, &error);
        if ends_round {
            listener.state.send_if_modified(|state| {
                let is_first = *state == State::Starting;
                if is_first {
                    *state = State::Unreachable;
                }
                is_first
            });
            pause_after(&error).await;
        }
    }
}

struct Held {
    location: Location,
    /// `None` until it has been asked for; empty if Nacos has no such document.
    text: Option<String>,
    md5: String,
}

struct Listener<'a> {
    cluster: &'a Cluster,
    held: Vec<Held>,
    outage: Outage,
    state: watch::Sender<State>,
}

impl Listener<'_> {
    async fn listen(&mut self, member: &Member) -> Result<Infallible, Error> {
        let mut session = Session::open(self.cluster, member, "config").await?;
        loop {
            // Listening names what differs from our copies, so it also makes up for a push that was lost.
            let changed = self.changed(&mut session).await?;
            for (held, changed) in self.held.iter_mut().zip(changed) {
                if changed || held.text.is_none() {
                    held.fetch(&mut session, self.cluster, self.outage.doubts_absence()).await?;
                }
            }
            self.outage.answered(&member.grpc);
            let read = State::Read(self.held.iter().map(Held::document).collect());
            self.state.send_if_modified(|state| std::mem::replace(state, read) != *state);
            if let Ok(push) = tokio::time::timeout(HEARTBEAT, session.pushed()).await {
                push?;
            }
        }
    }

    async fn changed(&self, session: &mut Session<'_>) -> Result<Vec<bool>, Error> {
        let followed = self.held.iter().filter(|held| held.location.refresh);
        let contexts: Vec<_> = followed
            .map(|Held { location: Location { data_id, group, .. }, md5, .. }| {
                json!({"dataId": data_id, "group": group, "tenant": self.cluster.namespace, "md5": md5})
            })
            .collect();
        let kind = if contexts.is_empty() { "HealthCheckRequest" } else { "ConfigBatchListenRequest" };
        let answer = session.call(kind, json!({"listen": true, "configListenContexts": contexts})).await?;
        let is_named = |location: &Location| {
            let mut changed = answer["changedConfigs"].as_array().into_iter().flatten();
            changed.any(|one| one["dataId"] == location.data_id && one["group"] == location.group)
        };
        Ok(self.held.iter().map(|held| held.location.refresh && is_named(&held.location)).collect())
    }
}

impl Held {
    async fn fetch(
        &mut self,
        session: &mut Session<'_>,
        cluster: &Cluster,
        doubt: bool,
    ) -> Result<(), Error> {
        let Location { data_id, group, .. } = &self.location;
        let request = json!({"dataId": data_id, "group": group, "tenant": cluster.namespace});
        let answer = match session.call("ConfigQueryRequest", request).await {
            Err(Error::Refused { code: NOT_FOUND, .. }) if doubt && self.text.is_some() => return Ok(()),
            Err(Error::Refused { code: NOT_FOUND, .. }) => {
                if self.location.expected || !self.md5.is_empty() {
                    tracing::warn!("Nacos has no document {data_id} in group {group}; it counts as empty");
                }
                json!({})
            }
            answer => answer?,
        };
        self.text = Some(answer["content"].as_str().unwrap_or_default().to_owned());
        self.md5 = answer["md5"].as_str().unwrap_or_default().to_owned();
        Ok(())
    }

    fn document(&self) -> Document {
        let Location { data_id, group, format, .. } = &self.location;
        let text = self.text.clone().unwrap_or_default();
        Document { name: format!("nacos:{group}/{data_id}"), format: *format, text }
    }
}
