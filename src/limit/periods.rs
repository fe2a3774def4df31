//! Numbers with another period than the limit's own, which must not make its bucket forget what it has counted.

use std::time::Duration;

use super::fields::algorithm::AlgorithmKind;
use super::fields::numbers::Numbers;
use super::{Definition, Tier};

const DAY: Duration = Duration::from_secs(86_400);

impl Definition {
    pub(super) fn is_window(&self) -> bool {
        matches!(self.algorithm, AlgorithmKind::FixedWindow(_) | AlgorithmKind::SlidingWindow)
    }

    /// Whether an allowance for this period is one that no override may refill.
    fn is_quota(&self, period: Duration) -> bool {
        !self.numbers.is_bytes() && (self.is_window() || period >= DAY)
    }

    /// Whether a key that has used up its allowance gets no fresh one when its ban is lifted.
    pub(crate) fn is_sold(&self) -> bool {
        self.usage.is_kept() || self.is_window() && self.numbers.rate.is_some_and(|rate| rate.period() >= DAY)
    }

    /// Whether an override with these numbers binds in addition to the limit's own.
    pub(super) fn is_throttled_by(&self, numbers: Numbers) -> bool {
        let rates = self.numbers.rate.zip(numbers.rate);
        rates.is_some_and(|(own, other)| self.is_quota(own.period()) && other.period() < own.period())
    }

    /// The name of the buckets that count under a plan's or an override's numbers.
    pub(super) fn bucket_name(&self, stored_as: &str, numbers: Numbers, is_throttle: bool) -> String {
        match self.numbers.rate.zip(numbers.rate) {
            Some((own, other)) if own.window != other.window && (self.is_window() || is_throttle) => {
                format!("{stored_as}:{}s", other.period().as_secs_f64())
            }
            _ => stored_as.into(),
        }
    }

    /// The quota with the override's numbers binding in addition, unless those simply replace it.
    pub(super) fn throttle(&self, quota: &Tier, given: &Tier) -> Option<Tier> {
        let is_apart = given.limit.name() != quota.limit.name();
        (is_apart && self.is_quota(quota.period) && given.period < quota.period)
            .then(|| Tier { throttle: Some(given.limit.clone()), ..quota.clone() })
    }
}
