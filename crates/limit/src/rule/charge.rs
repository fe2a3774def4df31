//! Spending that Redis hears of after the fact, and how much of it time has paid off.

use super::sliding::SLICES;
use super::{Kind, Rule, State, Verb};

/// Tokens that were spent before they were written down.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Charge {
    pub(crate) tokens: f64,
    /// In a window, when they were spent. In a bucket, when the refill will have paid for them.
    pub(crate) mark: f64,
    /// They get one part in this many of the refill, as do a node's places in a queue that others share.
    pub(crate) weight: f64,
    /// Whether the debt that they leave stops at one burst.
    pub(crate) capped: bool,
}

/// A take's mark, if it has one. The algorithms and the script write 0 for a take that holds no place in a queue.
pub(crate) fn marked(mark: f64) -> Option<f64> {
    (mark != 0.0).then_some(mark)
}

impl Rule {
    /// Whether tokens come back continuously, and not in steps.
    pub(crate) fn refills_smoothly(&self) -> bool {
        self.step == 1.0
    }

    /// The mark of a take that passes at once.
    pub(crate) fn mark_of_take(&self, now: f64) -> f64 {
        if self.is_window() { now } else { 0.0 }
    }

    /// Charges tokens of which a bucket's refill has paid nothing. A window counts them at `spent_at`.
    pub(crate) fn full_charge(&self, tokens: f64, spent_at: f64, capped: bool) -> Verb {
        let mark = if self.is_window() { spent_at } else { f64::INFINITY };
        Verb::Charge(Charge { tokens, mark, weight: 1.0, capped })
    }

    pub(crate) fn is_window(&self) -> bool {
        matches!(self.kind, Kind::SlidingWindow | Kind::FixedWindow)
    }

    /// The part of a charge that still counts.
    pub(crate) fn owed(&self, charge: &Charge, now: f64) -> f64 {
        let left = charge.mark - now;
        let due = match self.kind {
            Kind::SlidingWindow if charge.mark > now - self.period => charge.tokens,
            // An account's credits pay for a window that has ended, and its window may be longer than the rule's.
            Kind::FixedWindow if self.account.is_some() && charge.mark > now - 3.0 * self.period => {
                charge.tokens
            }
            Kind::FixedWindow if charge.mark >= self.edges(now).window(now).start => charge.tokens,
            Kind::SlidingWindow | Kind::FixedWindow => 0.0,
            _ if self.step == 1.0 => left * self.tokens / self.period,
            _ => (left / self.step).ceil() * self.tokens,
        };
        charge.tokens.min((due / charge.weight).ceil()).max(0.0)
    }

    /// The part of a charge that a window with this count takes.
    pub(super) fn within_cap(&self, charge: &Charge, count: f64) -> f64 {
        if charge.capped { charge.tokens.min(2.0 * self.burst - count).max(0.0) } else { charge.tokens }
    }

    /// Whether charges with these marks may be summed: in one window, or one slice of a sliding window.
    pub(crate) fn counts_together(&self, one: f64, other: f64) -> bool {
        match self.kind {
            Kind::FixedWindow => self.edges(one).window(one).contains(&other),
            Kind::SlidingWindow => (one / self.slice()).floor() == (other / self.slice()).floor(),
            _ => true,
        }
    }

    pub(crate) fn slice(&self) -> f64 {
        self.period / SLICES
    }

    /// Whether this refund is of a place in a bucket's queue, which only the last in it can give back.
    pub(crate) fn frees_a_place(&self, refund: Verb) -> bool {
        !self.is_window() && matches!(refund, Verb::Cancel { mark, .. } if mark != 0.0)
    }

    /// The tokens that are missing from a bucket, or queued behind it.
    pub(crate) fn used(&self, state: &State, now: f64) -> f64 {
        let ruling = self.apply(&mut state.clone(), Verb::Peek, now);
        match self.is_window() || self.step != 1.0 {
            true => self.burst - ruling.remaining,
            false => ruling.reset * self.tokens / self.period,
        }
    }

    /// How long a charge of one burst goes on counting.
    pub(crate) fn horizon(&self) -> f64 {
        if self.is_window() { self.period } else { self.period * (self.burst / self.tokens).max(1.0) }
    }
}
