//! A bucket that warms up, or is shared fairly, or both. Its level is an ordinary bucket's, so numbers that do neither
//! can use it too.

use super::bucket::Level;
use super::shares::Shares;
use super::warmth::Warmth;
use super::{Rule, Ruling, Verb};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Adaptive {
    pub(super) level: Level,
    /// When the warmth and the shares were last brought up to date.
    at: f64,
    warmth: Warmth,
    pub(super) shares: Shares,
}

impl Adaptive {
    pub(super) fn new(level: Level, now: f64) -> Self {
        Self { level, at: now, warmth: Warmth::default(), shares: Shares::default() }
    }

    /// Takes the doubles that follow the level.
    pub(super) fn decode(level: Level, numbers: &[f64]) -> Option<Self> {
        let (&[at, degree, busy_until, last_tenant, shared_until], leads) = numbers.split_first_chunk()?;
        let leads = leads.as_chunks().0.iter().map(|&[tenant, lead]| (tenant, lead)).collect();
        let shares = Shares { last_tenant, shared_until, leads };
        Some(Self { level, at, warmth: Warmth { degree, busy_until }, shares })
    }

    /// From 0, which is cold, to 1.
    pub(super) fn warmth(&self, rule: &Rule, now: f64) -> f64 {
        self.warmth.after(rule, self.at, now)
    }

    pub(super) fn apply(&mut self, rule: &Rule, verb: Verb, now: f64) -> Ruling {
        let elapsed = (now - self.at).max(0.0);
        self.warmth.degree = self.warmth(rule, now);
        self.at += elapsed;
        let claimed = if let Verb::Take { cost, .. } = verb { Some(cost) } else { None };
        let current = self.warmth.numbers(rule, claimed.unwrap_or(0.0));

        let before = self.level.apply(&current, Verb::Peek, now);
        let level = self.level.whole + self.level.fraction;
        self.shares.drain(&current, level, elapsed);
        if let Some(wait) = claimed.and_then(|cost| self.shares.judge(&current, level, cost, now)) {
            let empty_for = self.level.until(&current, claimed.unwrap_or(0.0), now);
            return Ruling { refused: true, wait: wait.max(empty_for), remaining: 0.0, ..before };
        }

        let ruling = self.level.apply(&current, verb, now);
        let spent = match verb {
            Verb::Take { cost, .. } if !ruling.refused => cost,
            Verb::Charge(charge) => charge.tokens,
            Verb::Adjust { tokens, .. } | Verb::Cancel { cost: tokens, .. } => -tokens,
            _ => 0.0,
        };
        self.warmth.keep_busy(rule, spent, now);
        // What was spent without Redis is summed over all tenants.
        if !matches!(verb, Verb::Charge(charge) if charge.capped) {
            self.shares.spend(rule.tenant, spent);
        }
        ruling
    }
}
