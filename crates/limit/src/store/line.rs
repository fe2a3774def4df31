//! Queueing for a concurrency slot or a fair share. Nobody knows when its turn will come, so claims stand in line and
//! the first asks whenever a slot is freed here, and every few milliseconds besides. Each tenant has a line of its own.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::{Store, wait_for_turn};
use crate::clock::micros;
use crate::memory::Fingerprint;
use crate::{Admission, Claim, Decision, Outcome, Receipt};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const SHORTEST_REST: Duration = Duration::from_millis(2);
/// A share comes sooner than was said if other tenants stop.
const LONGEST_REST: Duration = Duration::from_millis(100);
/// Claims in all lines together.
const MAX_WAITING: usize = 65_536;

#[derive(Default)]
struct Line {
    /// Tokio's mutex is fair, which makes it the queue.
    front: tokio::sync::Mutex<()>,
    freed: Notify,
}

#[derive(Default)]
pub(super) struct Lines(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    lines: BTreeMap<Fingerprint, (Arc<Line>, usize)>,
    total: usize,
}

struct Place<'a> {
    lines: &'a Lines,
    fingerprint: Fingerprint,
    line: Arc<Line>,
}

impl Lines {
    fn exists(&self, fingerprint: Fingerprint) -> bool {
        self.0.lock().lines.contains_key(&fingerprint)
    }

    fn join(&self, fingerprint: Fingerprint) -> Option<Place<'_>> {
        let mut waiting = self.0.lock();
        if waiting.total >= MAX_WAITING {
            return None;
        }
        waiting.total += 1;
        let (line, length) = waiting.lines.entry(fingerprint).or_default();
        *length += 1;
        Some(Place { lines: self, fingerprint, line: line.clone() })
    }

    pub(super) fn announce_free_slot(&self, fingerprint: Fingerprint) {
        if let Some((line, _)) = self.0.lock().lines.get(&fingerprint) {
            line.freed.notify_one();
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut waiting = self.lines.0.lock();
        waiting.total -= 1;
        match waiting.lines.get_mut(&self.fingerprint) {
            Some((_, length)) if *length > 1 => *length -= 1,
            _ => _ = waiting.lines.remove(&self.fingerprint),
        }
    }
}

impl Store {
    pub(super) async fn take_in_line(&self, claims: &[Claim]) -> Admission {
        let (mut admission, queued) = self.queue(claims).await;
        if admission.passed() && !admission.delay().is_zero() {
            admission = wait_for_turn(admission).await;
        }
        if let Some((index, waited)) = queued.filter(|_| admission.passed()) {
            admission.0[index].decision.delay = waited;
        }
        admission
    }

    /// Also gives the position of the claim that stood in line, and for how long.
    async fn queue(&self, claims: &[Claim]) -> (Admission, Option<(usize, Duration)>) {
        let arrived = Instant::now();
        let has_line =
            |claim: &Claim| claim.stands_in_line() && self.0.shared.lines.exists(self.line_of(claim));
        let mut index = match claims.iter().position(has_line) {
            Some(index) => index,
            None => {
                let admission = self.reserve(claims).await;
                let Some(index) = worth_waiting_for(claims, &admission) else {
                    return (admission, None);
                };
                index
            }
        };
        loop {
            match self.stand_in_line(claims, index, arrived).await {
                ControlFlow::Break(admission) => return (admission, Some((index, arrived.elapsed()))),
                ControlFlow::Continue(other) => index = other,
            }
        }
    }

    /// Gives the position of another claim, if that alone is now in the way: those behind may not need its slot.
    async fn stand_in_line(
        &self,
        claims: &[Claim],
        index: usize,
        arrived: Instant,
    ) -> ControlFlow<Admission, usize> {
        let (claim, shared) = (&claims[index], &self.0.shared);
        let deadline = arrived + claim.max_wait;
        let Some(place) = shared.lines.join(self.line_of(claim)) else {
            return ControlFlow::Break(self.turn_away(claims, index));
        };
        let Ok(_front) = timeout_at(deadline, place.line.front.lock()).await else {
            return ControlFlow::Break(self.turn_away(claims, index));
        };
        loop {
            let admission = self.decide(claims, Some(micros(arrived.elapsed()))).await;
            match worth_waiting_for(claims, &admission).filter(|_| Instant::now() < deadline) {
                None => return ControlFlow::Break(admission),
                Some(other) if !admission.0[index].blocks() => return ControlFlow::Continue(other),
                Some(_) => {}
            }
            let rest = admission.0[index]
                .decision
                .retry_after
                .map_or(POLL_INTERVAL, |wait| wait.clamp(SHORTEST_REST, LONGEST_REST));
            let _ = timeout_at(deadline.min(Instant::now() + rest), place.line.freed.notified()).await;
        }
    }

    fn line_of(&self, claim: &Claim) -> Fingerprint {
        self.0.shared.memory.fingerprint(&claim.limit, &claim.key).of_tenant(claim.limit.rule().tenant)
    }

    fn turn_away(&self, claims: &[Claim], refused: usize) -> Admission {
        let pending = |claim| Receipt::pending(self.clone(), self.operation(claim, None));
        let mut admission = Admission(claims.iter().map(pending).collect());
        let claim = &claims[refused];
        let retry_after = (claim.is_fair() && claim.cost <= claim.limit.capacity()).then_some(claim.max_wait);
        admission.0[refused].decision = Decision { retry_after, ..Decision::bare(Outcome::Refused) };
        admission
    }
}

/// The first claim that was refused a slot or a share, provided that nothing else stands in the way.
fn worth_waiting_for(claims: &[Claim], admission: &Admission) -> Option<usize> {
    let mut blocking = admission.0.iter().enumerate().filter(|(_, receipt)| receipt.blocks());
    let first = blocking.clone().next()?.0;
    let can_wait = |(index, receipt): (usize, &Receipt)| {
        let is_hopeless = claims[index].is_fair() && receipt.decision.retry_after.is_none();
        claims[index].stands_in_line() && receipt.decision.outcome == Outcome::Refused && !is_hopeless
    };
    blocking.all(can_wait).then_some(first)
}
