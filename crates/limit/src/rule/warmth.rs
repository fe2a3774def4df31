//! A rate that climbs from a third to the whole while it is in use, and falls back as slowly while it is idle.

use super::{Kind, Rule, SECOND};

/// A token keeps its bucket warming for this many times its refill, so a tenth of the rate is steady use.
const CREDIT: f64 = 10.0;
/// A cold bucket holds this much refill, in microseconds, or the jitter of arrivals would waste some of its rate.
const COLD_SLACK: f64 = 50_000.0;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Warmth {
    /// From 0, which is cold, to 1.
    pub(super) degree: f64,
    /// It warms until then, and cools afterwards.
    pub(super) busy_until: f64,
}

impl Warmth {
    /// The degree at `now`, if it is this one at `then`.
    pub(super) fn after(self, rule: &Rule, then: f64, now: f64) -> f64 {
        if rule.warm_up == 0.0 {
            return 1.0;
        }
        let elapsed = (now - then).max(0.0);
        let busy = (self.busy_until - then).min(elapsed).max(0.0);
        ((self.degree + busy / rule.warm_up).min(1.0) - (elapsed - busy) / rule.warm_up).max(0.0)
    }

    /// The rule as it is at this degree. The bucket always has room for the claim at hand.
    pub(super) fn numbers(self, rule: &Rule, cost: f64) -> Rule {
        if self.degree >= 1.0 {
            return rule.clone();
        }
        let least = (COLD_SLACK * rule.tokens / 3.0 / rule.period).floor() + 1.0;
        let burst = (self.degree * rule.burst).floor().max(least).max(cost).min(rule.burst);
        Rule {
            tokens: rule.tokens * (1.0 + 2.0 * self.degree) / 3.0,
            burst: if rule.kind == Kind::Shaper { rule.burst } else { burst },
            ..rule.clone()
        }
    }

    pub(super) fn keep_busy(&mut self, rule: &Rule, tokens: f64, now: f64) {
        if tokens > 0.0 && rule.warm_up > 0.0 {
            let credit = CREDIT * tokens * rule.period / rule.tokens;
            let furthest = now + credit.max(SECOND).min(rule.warm_up / 4.0);
            self.busy_until = (self.busy_until.max(now) + credit).min(furthest).max(self.busy_until);
        }
    }
}
