//! One key's line in a window's bill. A change to a line is a line too, and any number of them add up in any order.

use compact_str::CompactString;
use tollgate_limit::MAX_TOKENS;

/// Different values of `usage.by` for one key and window.
pub(crate) const MAX_DETAILS: usize = 100;
/// Takes the use of any further values.
pub(crate) const OTHER_DETAIL: &str = "(other)";
const HOUR: u64 = 3_600_000_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Row {
    /// Below zero for a moment if a correction arrives before its charge.
    pub(crate) used: i64,
    /// How long after its sheet's start the key's window starts, and after the sheet's end it ends, in microseconds.
    pub(crate) lag: [u64; 2],
    /// Empty for the limit's own numbers. The last one written stands.
    pub(crate) plan: Option<CompactString>,
    /// Most rows have none, and nodes hold many rows.
    pub(crate) rest: Option<Box<Rest>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Rest {
    /// The part of the use that the key's quota does not count: it was unlimited, only shadowed, or reset.
    pub(crate) uncounted: i64,
    /// For even hours and for odd ones, so that an estimate that nobody settles counts as settled in the end.
    pub(crate) estimates: [Estimates; 2],
    /// The window's totals of credits, spent and refunded. The highest stands.
    pub(crate) credits: [u64; 2],
    /// The use by each value of `usage.by`.
    pub(crate) details: Vec<(CompactString, i64)>,
}

/// What was charged in one hour, and is yet to be settled.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Estimates {
    /// Since the Unix epoch.
    pub(crate) hour: u64,
    pub(crate) tokens: i64,
}

fn sum(one: i64, other: i64) -> i64 {
    one.saturating_add(other).clamp(-(MAX_TOKENS as i64), MAX_TOKENS as i64)
}

fn highest(one: [u64; 2], other: [u64; 2]) -> [u64; 2] {
    [one[0].max(other[0]), one[1].max(other[1])]
}

impl Rest {
    fn add(&mut self, later: &Self) {
        self.uncounted = sum(self.uncounted, later.uncounted);
        self.credits = highest(self.credits, later.credits);
        for (own, later) in self.estimates.iter_mut().zip(later.estimates) {
            if later.hour == own.hour {
                own.tokens = sum(own.tokens, later.tokens);
            } else if later.hour > own.hour {
                *own = later;
            }
        }
        for (value, tokens) in &later.details {
            let position = |value: &str| self.details.iter().position(|(known, _)| known == value);
            let has_room = self.details.len() < MAX_DETAILS || position(value).is_some();
            let value = if has_room { value } else { OTHER_DETAIL };
            match position(value) {
                Some(position) => self.details[position].1 = sum(self.details[position].1, *tokens),
                None => self.details.push((value.into(), *tokens)),
            }
        }
    }
}

impl Row {
    /// Takes tokens that are in the bill out of what the key's quota should show.
    pub(crate) fn uncounted(tokens: i64) -> Self {
        Self { rest: Some(Box::new(Rest { uncounted: tokens, ..Rest::default() })), ..Self::default() }
    }

    pub(crate) fn rest_mut(&mut self) -> &mut Rest {
        self.rest.get_or_insert_default()
    }

    pub(crate) fn add(&mut self, later: &Self) {
        (self.used, self.lag) = (sum(self.used, later.used), highest(self.lag, later.lag));
        if later.plan.is_some() && later.plan != self.plan {
            self.plan.clone_from(&later.plan);
        }
        if let Some(later) = &later.rest {
            self.rest_mut().add(later);
        }
    }

    /// Notes tokens that were charged at this time and are yet to be settled, or with a minus, have been.
    pub(crate) fn set_estimate(&mut self, time: u64, tokens: i64) {
        let hour = time / HOUR;
        self.rest_mut().estimates[hour as usize % 2] = Estimates { hour, tokens };
    }

    pub(crate) fn unsettled(&self, now: u64) -> u64 {
        let estimates = self.rest.iter().flat_map(|rest| rest.estimates);
        estimates.filter(|it| it.hour + 1 >= now / HOUR).map(|it| it.tokens.max(0) as u64).sum()
    }

    pub(crate) fn billed(&self) -> u64 {
        self.used.max(0) as u64
    }

    pub(crate) fn settled(&self, now: u64) -> u64 {
        self.billed().saturating_sub(self.unsettled(now))
    }

    /// The use that the key's quota should show.
    pub(crate) fn counted(&self) -> u64 {
        self.billed().saturating_sub(self.rest.as_ref().map_or(0, |rest| rest.uncounted.max(0) as u64))
    }

    /// Whether this change takes more out of the quota than it bills, as only a reset does.
    pub(crate) fn has_reset(&self) -> bool {
        self.rest.as_ref().is_some_and(|rest| rest.uncounted > self.used.max(0))
    }

    pub(crate) fn paid_by_credits(&self) -> u64 {
        let [spent, refunded] = self.rest.as_ref().map(|rest| rest.credits).unwrap_or_default();
        spent.saturating_sub(refunded).min(self.billed())
    }
}
