//! What this node has seen of one endpoint. The caller supplies the time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SKIPPED_FOR: Duration = Duration::from_secs(5);
/// The gateway dials an unreachable instance again after this long, so that no request has to try it.
const REDIAL_AFTER: Duration = Duration::from_secs(2);
/// The share of its turns that an instance gets when it has just returned.
const LEAST_SHARE: f64 = 0.1;

/// From the best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    Up,
    Returning,
    Ejected,
    Unreachable,
    FailingChecks,
}

impl Condition {
    pub(crate) const ALL: [Self; 5] =
        [Self::Up, Self::Returning, Self::Ejected, Self::Unreachable, Self::FailingChecks];

    pub(crate) fn is_down(self) -> bool {
        self > Self::Returning
    }

    /// As metrics and the API spell it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Returning => "returning",
            Self::Ejected => "ejected",
            Self::Unreachable => "unreachable",
            Self::FailingChecks => "failing_checks",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Ejection {
    pub(super) after: u32,
    /// The return takes as long again.
    pub(super) lasts: Duration,
}

#[derive(Default)]
pub(super) struct Health {
    /// False while nothing has gone wrong, which spares a healthy endpoint the lock and the clock.
    needs_checking: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default, PartialEq)]
struct State {
    /// Failed exchanges since the last good one.
    streak: u32,
    ejected: Option<(Instant, Duration)>,
    unreachable_at: Option<Instant>,
    late_dials: u32,
    fails_checks: bool,
}

/// The endpoint is unreachable until this is dropped.
pub(super) struct LateDial(Arc<Health>);

impl State {
    fn condition(&self, now: Instant) -> Condition {
        match self.ejected {
            _ if self.fails_checks => Condition::FailingChecks,
            _ if self.late_dials > 0 => Condition::Unreachable,
            _ if self.unreachable_at.is_some_and(|at| now - at < SKIPPED_FOR) => Condition::Unreachable,
            Some((at, lasts)) if now - at < lasts => Condition::Ejected,
            Some((at, lasts)) if now - at < lasts.saturating_mul(2) => Condition::Returning,
            _ => Condition::Up,
        }
    }
}

impl Health {
    pub(super) fn is_known_healthy(&self) -> bool {
        !self.needs_checking.load(Relaxed)
    }

    pub(super) fn condition(&self, now: Instant) -> Condition {
        if self.is_known_healthy() { Condition::Up } else { self.state.lock().condition(now) }
    }

    /// How many of its turns it should take, from 0 to 1.
    pub(super) fn share(&self, now: Instant) -> f64 {
        let state = self.state.lock();
        match (state.condition(now), state.ejected) {
            (Condition::Up, _) => 1.0,
            (Condition::Returning, Some((at, lasts))) => {
                ((now - at).div_duration_f64(lasts) - 1.0).max(LEAST_SHARE)
            }
            _ => 0.0,
        }
    }

    pub(super) fn needs_redial(&self, now: Instant) -> bool {
        !self.is_known_healthy()
            && self.state.lock().unreachable_at.is_some_and(|at| now - at >= REDIAL_AFTER)
    }

    pub(super) fn note_dial(&self, has_failed: bool, now: Instant) {
        if has_failed || !self.is_known_healthy() {
            self.update(|state| state.unreachable_at = has_failed.then_some(now));
        }
    }

    pub(super) fn note_success(&self, now: Instant) {
        self.update(|state| {
            state.streak = 0;
            state.ejected.take_if(|&mut (at, lasts)| now - at >= lasts.saturating_mul(2));
        });
    }

    /// Says whether it is ejected for this. Until it has answered again, one more failure is enough.
    pub(super) fn note_failure(
        &self,
        ejection: Ejection,
        can_be_spared: impl FnOnce() -> bool,
        now: Instant,
    ) -> bool {
        let is_due = self.update(|state| {
            state.streak = state.streak.saturating_add(1);
            state.streak >= ejection.after && state.ejected.is_none_or(|(at, lasts)| now - at >= lasts)
        });
        let is_ejected = is_due && can_be_spared();
        if is_ejected {
            self.update(|state| state.ejected = Some((now, ejection.lasts)));
        }
        is_ejected
    }

    pub(super) fn ejected_at(&self) -> Option<Instant> {
        self.state.lock().ejected.map(|ejected| ejected.0)
    }

    pub(super) fn end_ejection(&self) {
        self.update(|state| (state.ejected, state.streak) = (None, 0));
    }

    pub(super) fn note_late_dial(self: &Arc<Self>) -> LateDial {
        self.update(|state| state.late_dials += 1);
        LateDial(self.clone())
    }

    /// Says whether that is news.
    pub(super) fn note_check(&self, has_failed: bool) -> bool {
        self.update(|state| std::mem::replace(&mut state.fails_checks, has_failed) != has_failed)
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        self.needs_checking.store(*state != State::default(), Relaxed);
        outcome
    }
}

impl Drop for LateDial {
    fn drop(&mut self) {
        self.0.update(|state| state.late_dials -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EJECTION: Ejection = Ejection { after: 3, lasts: Duration::from_secs(10) };

    #[test]
    fn failures_in_a_row_eject_and_the_return_is_gradual() {
        let (health, start) = (Health::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let fails = |seconds| health.note_failure(EJECTION, || true, at(seconds));
        assert_eq!([0, 0].map(fails), [false; 2]);
        health.note_success(at(0));
        assert_eq!([0, 0, 0, 1].map(fails), [false, false, true, false]);
        assert_eq!([9, 10, 15, 20].map(|seconds| health.share(at(seconds))), [0.0, 0.1, 0.5, 1.0]);
        assert!(fails(30));
        health.note_success(at(41));
        assert!(!fails(42));
        health.note_success(at(50));
        assert!(health.is_known_healthy());
    }

    #[test]
    fn one_that_cannot_be_spared_stays() {
        let (health, now) = (Health::default(), Instant::now());
        assert!((0..10).all(|_| !health.note_failure(EJECTION, || false, now)));
        assert_eq!(health.condition(now), Condition::Up);
    }
}
