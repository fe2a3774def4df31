//! What the store says of Redis, in its status and in the log.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Fault;
use super::units::LaneId;
use crate::FaultKind;

/// A fault that lasts is logged this often.
pub(crate) const LOG_INTERVAL: Duration = Duration::from_secs(30);
/// A recovery is logged once it has lasted this long, which bounds what a flapping Redis adds to the log.
const CALM: Duration = Duration::from_secs(1);

/// A lane and a shard.
pub(super) type Place = (LaneId, u16);

pub(super) struct Health {
    redis: String,
    is_in_doubt: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    outages: BTreeMap<Place, Fault>,
    /// The last fault, until a call is answered in time: a probe can pass where claims do not.
    doubt: Option<Fault>,
    calm_since: Option<Instant>,
    /// The faults logged since the last recovery was.
    logged: Vec<(FaultKind, Instant)>,
}

impl Health {
    pub(super) fn new(redis: String) -> Self {
        Self { redis, is_in_doubt: AtomicBool::new(false), state: Mutex::default() }
    }

    pub(super) fn redis(&self) -> &str {
        &self.redis
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        let state = self.state.lock();
        state.outages.values().next().or(state.doubt.as_ref()).cloned()
    }

    /// The fault lasts until its `place` recovers, or without one until a call is answered in time.
    pub(super) fn fail(&self, place: Option<Place>, fault: &Fault) {
        let mut state = self.state.lock();
        state.outages.extend(place.map(|place| (place, fault.clone())));
        (state.doubt, state.calm_since) = (Some(fault.clone()), None);
        self.is_in_doubt.store(true, Ordering::Relaxed);
        let kind = fault.kind();
        if !state.logged.iter().any(|(logged, at)| *logged == kind && at.elapsed() < LOG_INTERVAL) {
            state.logged.retain(|(logged, _)| *logged != kind);
            state.logged.push((kind, Instant::now()));
            tracing::warn!(
                "Redis at {} is not in use, so the store failure policy applies: {fault}",
                self.redis
            );
        }
    }

    pub(super) fn recover(&self, place: Place) {
        self.state.lock().outages.remove(&place);
    }

    /// A call was answered in time.
    pub(super) fn confirm(&self) {
        if !self.is_in_doubt.load(Ordering::Relaxed) {
            return;
        }
        let mut state = self.state.lock();
        if state.outages.is_empty() {
            (state.doubt, state.calm_since) = (None, Some(Instant::now()));
            self.is_in_doubt.store(false, Ordering::Relaxed);
        }
    }

    pub(super) fn log_recovery(&self) {
        let mut state = self.state.lock();
        if state.calm_since.take_if(|since| since.elapsed() >= CALM).is_some() {
            state.logged.clear();
            tracing::info!("Redis at {} answers again: limits are shared", self.redis);
        }
    }
}
