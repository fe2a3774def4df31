//! A circuit breaker's state, by Resilience4j's rules. The caller supplies the time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

#[derive(Debug, Clone)]
pub(super) struct Rules {
    pub(super) failure_percent: f64,
    pub(super) slow_percent: f64,
    pub(super) slow_call: Duration,
    pub(super) open_for: Duration,
    /// Calls, or seconds if `by_time`.
    pub(super) window: u32,
    pub(super) by_time: bool,
    pub(super) minimum_calls: u32,
    pub(super) trial_calls: u32,
    /// Zero is unbounded.
    pub(super) longest_trial: Duration,
    pub(super) opens_trial_by_itself: bool,
}

#[derive(Default)]
pub(super) struct Breaker {
    phase: Phase,
    /// Tells a call that began in an earlier phase from one of this phase.
    epoch: u64,
    window: VecDeque<(Instant, Counts)>,
    total: Counts,
}

#[derive(Default, Clone, Copy)]
enum Phase {
    #[default]
    Closed,
    Open {
        since: Instant,
    },
    HalfOpen {
        since: Instant,
        admitted: u32,
    },
}

/// Calls, failures and slow calls.
type Counts = [u32; 3];

fn add(total: &mut Counts, more: Counts, combine: fn(u32, u32) -> u32) {
    total.iter_mut().zip(more).for_each(|(total, more)| *total = combine(*total, more));
}

impl Breaker {
    /// A permit for one call, to hand back to `record` or `release`.
    pub(super) fn admit(&mut self, rules: &Rules, now: Instant) -> Option<u64> {
        if let Phase::Open { since } = self.phase
            && now >= since + rules.open_for
        {
            let since = if rules.opens_trial_by_itself { since + rules.open_for } else { now };
            self.enter(Phase::HalfOpen { since, admitted: 0 });
        }
        match &mut self.phase {
            Phase::Closed => Some(self.epoch),
            Phase::Open { .. } => None,
            Phase::HalfOpen { since, admitted: 1.. }
                if !rules.longest_trial.is_zero() && now >= *since + rules.longest_trial =>
            {
                self.enter(Phase::Open { since: now });
                None
            }
            Phase::HalfOpen { admitted, .. } => (*admitted < rules.trial_calls).then(|| {
                *admitted += 1;
                self.epoch
            }),
        }
    }

    /// Gives a permit back without counting its call, which said nothing about the upstream.
    pub(super) fn release(&mut self, permit: u64) {
        if let Phase::HalfOpen { admitted, .. } = &mut self.phase
            && permit == self.epoch
        {
            *admitted = admitted.saturating_sub(1);
        }
    }

    pub(super) fn record(&mut self, permit: u64, failed: bool, took: Duration, rules: &Rules, now: Instant) {
        if permit != self.epoch {
            return;
        }
        let (counts, is_trial) = (
            [1, failed.into(), (took > rules.slow_call).into()],
            matches!(self.phase, Phase::HalfOpen { .. }),
        );
        add(&mut self.total, counts, u32::saturating_add);
        if !is_trial {
            self.slide(counts, rules, now);
        }
        let needed = match (is_trial, rules.by_time) {
            (true, _) => rules.trial_calls,
            (false, true) => rules.minimum_calls,
            (false, false) => rules.minimum_calls.min(rules.window),
        };
        let [calls, failures, slow] = self.total.map(f64::from);
        if calls < needed.into() {
            return;
        }
        if failures * 100.0 >= rules.failure_percent * calls || slow * 100.0 >= rules.slow_percent * calls {
            self.enter(Phase::Open { since: now });
        } else if is_trial {
            self.enter(Phase::Closed);
        }
    }

    fn slide(&mut self, counts: Counts, rules: &Rules, now: Instant) {
        match self
            .window
            .back_mut()
            .filter(|(start, _)| rules.by_time && now < *start + Duration::from_secs(1))
        {
            Some((_, second)) => add(second, counts, u32::saturating_add),
            None => self.window.push_back((now, counts)),
        }
        let is_old =
            |start: Instant| rules.by_time && now >= start + Duration::from_secs(rules.window.into());
        while let Some(&(start, oldest)) = self.window.front()
            && (is_old(start) || self.window.len() > rules.window as usize)
        {
            add(&mut self.total, oldest, u32::saturating_sub);
            self.window.pop_front();
        }
    }

    fn enter(&mut self, phase: Phase) {
        *self = Self { phase, epoch: self.epoch + 1, ..Self::default() };
    }
}
