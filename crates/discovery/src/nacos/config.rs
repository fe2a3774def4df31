//! Listening to configuration in Nacos.

mod held;

use std::convert::Infallible;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout_at;

use self::held::Held;
use super::refusals::{Refusals, Subject};
use super::rotation::Rotation;
use super::session::Session;
use super::{Cluster, HEARTBEAT, pause_after};
use crate::documents::{Location, State};
use crate::outage::Outage;
use crate::transport::Error;

const SERVER: &str = "Nacos's configuration";
const NOT_FOUND: i64 = 300;
/// A server may answer before it has loaded its documents from disk.
const DOUBT: Duration = Duration::from_secs(30);

pub(crate) async fn follow_documents(
    cluster: Cluster,
    locations: Vec<Location>,
    state: watch::Sender<State>,
) {
    let Some(mut rotation) = Rotation::new(&cluster, "config") else { return };
    let held = locations.into_iter().map(Held::new).collect();
    let (outage, refusals) = (Outage::new(SERVER, DOUBT), Refusals::new(SERVER));
    let mut listener = Listener { namespace: &cluster.namespace, held, outage, refusals, state };
    loop {
        let Err(error) = listener.listen(&mut rotation).await;
        if rotation.advance(&error, &mut listener.outage) {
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

struct Listener<'a> {
    namespace: &'a str,
    held: Vec<Held>,
    outage: Outage,
    refusals: Refusals,
    state: watch::Sender<State>,
}

impl Listener<'_> {
    async fn listen(&mut self, rotation: &mut Rotation<'_>) -> Result<Infallible, Error> {
        let is_redirected = rotation.is_redirected();
        let session = rotation.open().await?;
        self.refusals.make_due();
        loop {
            // First, so that a document that is no longer refused is listened to in this round.
            self.fetch_outdated(session).await?;
            // Listening names what differs from our copies, so it also makes up for a push that was lost.
            self.mark_changed(session).await?;
            self.fetch_outdated(session).await?;
            // With nothing to report, another member is worth a try.
            let is_stuck = self.held.iter().any(Held::is_awaited)
                || self.held.iter().all(|held| held.is_outdated)
                || (is_redirected && self.refusals.contains(&Subject::DocumentChanges));
            if is_stuck && let Some(refusal) = self.refusals.first() {
                return Err(refusal);
            }
            self.outage.answered(session.address());
            let read = State::Read(self.held.iter_mut().filter_map(Held::document).collect());
            self.state.send_if_modified(|state| std::mem::replace(state, read) != *state);
            if let Ok(push) = timeout_at(self.refusals.next_round(HEARTBEAT), session.pushed()).await {
                push?;
            }
        }
    }

    /// One document can get the whole batch refused, so each is then asked for alone to find which.
    async fn mark_changed(&mut self, session: &mut Session<'_>) -> Result<(), Error> {
        let followed = self.held.iter_mut().filter(|held| held.location.refresh);
        let followed: Vec<_> = followed.filter(|held| !held.is_outdated).collect();
        if followed.is_empty() {
            self.refusals.retain(|subject| *subject != Subject::DocumentChanges);
        }
        if followed.is_empty() || !self.refusals.may_ask(&Subject::DocumentChanges) {
            return session.call("HealthCheckRequest", json!({})).await.map(drop);
        }
        let contexts: Vec<_> = followed
            .iter()
            .map(|Held { location: Location { data_id, group, .. }, md5, .. }| {
                json!({"dataId": data_id, "group": group, "tenant": self.namespace, "md5": md5})
            })
            .collect();
        let request = json!({"listen": true, "configListenContexts": contexts});
        let outcome = session.call("ConfigBatchListenRequest", request).await;
        let answer = self.refusals.note(Subject::DocumentChanges, outcome)?;
        for held in followed {
            held.is_outdated = answer.as_ref().is_none_or(|answer| {
                let mut changed = answer["changedConfigs"].as_array().into_iter().flatten();
                changed
                    .any(|one| one["dataId"] == held.location.data_id && one["group"] == held.location.group)
            });
        }
        Ok(())
    }

    async fn fetch_outdated(&mut self, session: &mut Session<'_>) -> Result<(), Error> {
        for held in &mut self.held {
            let Location { data_id, group, .. } = &held.location;
            let subject = Subject::Document { group: group.clone(), data_id: data_id.clone() };
            if !held.is_outdated || !self.refusals.may_ask(&subject) {
                continue;
            }
            let request = json!({"dataId": data_id, "group": group, "tenant": self.namespace});
            let outcome = match session.call("ConfigQueryRequest", request).await {
                Err(Error::Refused { code: NOT_FOUND, .. }) => Ok(json!({})),
                outcome => outcome,
            };
            if let Some(answer) = self.refusals.note(subject, outcome)? {
                held.take(&answer, self.outage.doubts_absence());
            }
        }
        Ok(())
    }
}
