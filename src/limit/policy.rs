//! A named limit: its sets of numbers, and what it does with the excess.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use indexmap::IndexMap;
use tollgate_limit::{Algorithm, Claim, Limit, OnFailure};

use super::{Direction, Governor, Metering, Outcome, Settlement, Tally};

#[derive(Clone)]
pub(crate) struct Policy {
    /// What users call it. A route's limiter has the route's id.
    pub(crate) name: String,
    /// Tells it from the other limits of its table, and is the same in every worker's copy.
    pub(crate) id: usize,
    /// "1 request per 5 s, bursts of 2, per token and path"
    pub(crate) description: String,
    pub(crate) over_limit: OverLimit,
    pub(crate) on_failure: Option<OnFailure>,
    pub(crate) settlement: Option<Settlement>,
    /// Which body it paces, if its rate is in bytes.
    pub(crate) direction: Option<Direction>,
    pub(crate) fixed_cost: Option<u64>,
    /// The path variables that go into its keys, which a log must not show.
    pub(crate) key_variables: Vec<String>,
    pub(crate) own: Tier,
    /// `None` is unlimited.
    pub(crate) plans: IndexMap<String, Option<Tier>>,
    pub(crate) overrides: Arc<IndexMap<String, Option<Tier>>>,
    /// How long its buckets are kept after a charge.
    pub(crate) kept_for: Duration,
    pub(crate) tally: Arc<Tally>,
    pub(crate) is_counted: bool,
    /// If it keeps use or bans.
    pub(crate) metering: Option<Arc<Metering>>,
    /// If its concurrency is `auto`.
    pub(crate) governor: Option<Arc<Governor>>,
}

/// One set of numbers. All tiers of a limit share its buckets.
#[derive(Clone)]
pub(crate) struct Tier {
    pub(crate) limit: Limit,
    /// `None` for concurrency.
    pub(crate) per_second: Option<f64>,
    /// What its rate is written for.
    pub(crate) period: Duration,
    /// The response headers that depend only on the numbers.
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
}

/// Which of a limit's sets of numbers a request gets.
#[derive(Clone, Default)]
pub(crate) enum TierChoice {
    #[default]
    Ordinary,
    Plan(usize),
    /// Among the file's.
    Override(usize),
    /// From an override or a grant that was made while the fleet runs.
    Given(Arc<Tier>),
    Unlimited,
    /// Holds when that ends, in microseconds since the Unix epoch.
    Blocked(Option<u64>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum OverLimit {
    #[default]
    Reject,
    Queue(Duration),
    Mark,
    /// Holds the path to forward to.
    Fallback(String),
    Shadow,
}

impl OverLimit {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Reject => "reject",
            Self::Queue(_) => "queue",
            Self::Mark => "mark",
            Self::Fallback(_) => "fallback",
            Self::Shadow => "shadow",
        }
    }

    /// Whether the excess goes on to the upstream.
    pub(crate) fn is_advisory(&self) -> bool {
        matches!(self, Self::Mark | Self::Shadow)
    }
}

impl Policy {
    /// A copy whose reference counts are its own, so that workers do not contend for them.
    pub(crate) fn copy_for_worker(&self) -> Self {
        let mut copy = self.clone();
        for tier in copy.plans.values_mut().flatten().chain([&mut copy.own]) {
            tier.limit = tier.limit.kept_for(self.kept_for);
            for (_, value) in &mut tier.headers {
                *value = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
            }
        }
        copy
    }

    pub(crate) fn counts_slots(&self) -> bool {
        self.own.per_second.is_none()
    }

    /// Whether its charges change after the response has come.
    pub(crate) fn outlasts_response(&self) -> bool {
        self.settlement.is_some() || self.counts_slots()
    }

    /// The terms of the true cost in a response's body. None if it is not read from there.
    pub(crate) fn terms(&self) -> &[Vec<String>] {
        self.settlement.as_ref().map_or(&[], |settlement| &settlement.json)
    }

    pub(crate) fn plan_names(&self) -> impl Iterator<Item = &str> {
        self.plans.keys().map(String::as_str)
    }

    pub(crate) fn choose_tier(&self, key: &str, plan: Option<&str>) -> TierChoice {
        let by_plan = || self.plans.get_index_of(plan?).map(TierChoice::Plan);
        self.overrides.get_index_of(key).map(TierChoice::Override).or_else(by_plan).unwrap_or_default()
    }

    /// `None` is unlimited.
    pub(crate) fn tier_for<'p>(&'p self, choice: &'p TierChoice) -> Option<&'p Tier> {
        let other = match choice {
            TierChoice::Ordinary | TierChoice::Blocked(_) => None,
            TierChoice::Plan(position) => self.plans.get_index(*position),
            TierChoice::Override(position) => self.overrides.get_index(*position),
            TierChoice::Given(tier) => return Some(tier),
            TierChoice::Unlimited => return None,
        };
        other.map_or(Some(&self.own), |(_, tier)| tier.as_ref())
    }

    /// The plan's name or the override's position.
    pub(crate) fn name_choice(&self, choice: &TierChoice) -> (Option<&str>, Option<usize>) {
        match *choice {
            TierChoice::Plan(position) => (self.plan_names().nth(position), None),
            TierChoice::Override(position) => (None, Some(position)),
            _ => (None, None),
        }
    }

    pub(crate) fn claim(&self, tier: &Tier, key: &str, cost: u64) -> Claim {
        let claim = Claim::new(&tier.limit, key).cost(cost);
        let claim = match self.over_limit {
            OverLimit::Reject | OverLimit::Fallback(_) => claim,
            OverLimit::Queue(max_wait) => claim.max_wait(max_wait),
            OverLimit::Mark | OverLimit::Shadow => claim.advisory(),
        };
        match self.on_failure {
            Some(policy) => claim.on_failure(policy),
            None => claim,
        }
    }

    pub(crate) fn count(&self, outcome: Outcome, key: Option<&str>) {
        if self.is_counted {
            self.tally.record(outcome, key);
        }
    }

    /// A fixed cost that some tier can never afford, and that tier's capacity.
    pub(crate) fn unaffordable(&self) -> Option<(u64, u64)> {
        let cost = if self.direction.is_some() { 1 } else { self.fixed_cost? };
        let tiers =
            [&self.own].into_iter().chain(self.plans.values().chain(self.overrides.values()).flatten());
        let limits = tiers
            .map(|tier| &tier.limit)
            .filter(|limit| !matches!(limit.algorithm(), Algorithm::Shaper { .. }));
        limits.map(|limit| (cost, limit.capacity())).find(|&(cost, capacity)| capacity > 0 && cost > capacity)
    }
}
