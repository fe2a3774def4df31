//! What one limit asked of one request, and what came of it.

use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use http::{HeaderMap, StatusCode};
use tollgate_limit::{Decision, Receipt, Store};

use super::{Outcome, Policy, Reading, Tier, TierChoice, Unsettled, Use};

/// It is counted in its limit's tally when dropped, which covers a client that leaves before the response.
pub(crate) struct Charge {
    pub(crate) policy: Arc<Policy>,
    pub(crate) key: Option<CompactString>,
    /// Whose fair share it spends.
    pub(crate) tenant: Option<CompactString>,
    /// The estimate.
    pub(crate) cost: u64,
    pub(crate) true_cost: Option<u64>,
    /// Whether the true cost is still the estimate, until the response's body says more.
    pub(super) awaits_body: bool,
    pub(crate) outcome: Outcome,
    pub(crate) choice: TierChoice,
    /// When the store was asked, if there is an access log to say it in.
    pub(crate) decided_at: Option<u64>,
    /// The same on the store's clock, if the limit is metered or the key is blocked.
    pub(crate) time: u64,
    pub(super) receipt: Option<Receipt>,
}

impl Charge {
    /// One that [`decide`](super::decide) has yet to see, unless its tier is unlimited.
    pub(crate) fn new(policy: &Arc<Policy>, key: CompactString, choice: TierChoice, cost: u64) -> Self {
        let outcome = if policy.tier_for(&choice).is_some() { Outcome::Void } else { Outcome::Exempt };
        let policy = policy.clone();
        Self {
            policy,
            key: Some(key),
            tenant: None,
            awaits_body: false,
            cost,
            true_cost: None,
            outcome,
            choice,
            decided_at: None,
            time: 0,
            receipt: None,
        }
    }

    pub(crate) fn without_key(policy: &Arc<Policy>, outcome: Outcome) -> Self {
        let (policy, choice) = (policy.clone(), TierChoice::Ordinary);
        Self {
            policy,
            key: None,
            tenant: None,
            awaits_body: false,
            cost: 0,
            true_cost: None,
            outcome,
            choice,
            decided_at: None,
            time: 0,
            receipt: None,
        }
    }

    /// `None` is unlimited.
    pub(crate) fn tier(&self) -> Option<&Tier> {
        self.policy.tier_for(&self.choice)
    }

    pub(crate) fn is_blocked(&self) -> bool {
        matches!(self.choice, TierChoice::Blocked(_))
    }

    /// When a refused request would pass, if that is known.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self.choice {
            TierChoice::Blocked(until) => Some(Duration::from_micros(until?.saturating_sub(self.time))),
            _ => self.decision()?.retry_after,
        }
    }

    /// The store's answer, if it was asked.
    pub(crate) fn decision(&self) -> Option<&Decision> {
        self.receipt.as_ref().map(Receipt::decision)
    }

    /// When it counts as use, on the store's clock.
    pub(crate) fn spent_at(&self) -> u64 {
        self.time + self.outcome.wait().as_micros() as u64
    }

    /// What finds it in its bucket again, if it was charged.
    pub(crate) fn mark(&self) -> Option<u64> {
        self.receipt.as_ref()?.mark()
    }

    /// Gives back what it has paid, so that it can be decided again.
    pub(crate) fn reopen(&mut self) {
        self.receipt.take().into_iter().for_each(Receipt::refund);
        self.outcome = if self.tier().is_some() { Outcome::Void } else { Outcome::Exempt };
    }

    /// Makes it cost nothing, though it has been decided at a cost.
    pub(crate) fn make_free(&mut self) {
        self.receipt.take().into_iter().for_each(|receipt| receipt.settle(0));
        self.waive();
    }

    /// Charges its whole cost as use that has happened, whatever was decided.
    pub(crate) fn count_anyway(&mut self, store: &Store) {
        self.true_cost = None;
        let Some(key) = &self.key else { return };
        if let Some(tier) = self.tier().filter(|_| self.mark().is_none()) {
            let claim = self.policy.claim(tier, key, self.cost);
            store.charge(&self.tenant.iter().fold(claim, |claim, tenant| claim.tenant(tenant)));
        }
        if let Some(metering) = self.policy.metering.as_ref().filter(|_| !self.outcome.passes()) {
            let allowance = self.tier().map_or(0, |tier| tier.limit.capacity());
            metering.add_use(key, self.time, Use::between(0, self.cost, allowance));
        }
        // No request was refused, so it must not count toward a ban.
        if self.outcome == Outcome::Refused {
            self.outcome = Outcome::Void;
        }
    }

    /// Keeps it out of the key's use, though it stays exempt.
    pub(super) fn waive(&mut self) {
        self.true_cost = Some(0);
    }

    pub(super) fn observe(&mut self, status: StatusCode, headers: &HeaderMap) {
        let Some(settlement) = &self.policy.settlement else { return };
        let is_charged = settlement.charges(status);
        let stated =
            settlement.header.as_ref().and_then(|name| parse_cost(headers.get(name)?.to_str().ok()?));
        self.true_cost = Some(if is_charged { stated.unwrap_or(self.cost) } else { 0 });
        self.awaits_body =
            is_charged && stated.is_none() && !settlement.json.is_empty() && self.key.is_some();
    }

    /// A body that was cut short may have cost more than it had said by then, but not less.
    pub(super) fn read_cost(&mut self, mut reading: Option<&mut Reading>) {
        let is_complete = reading.as_mut().is_none_or(|reading| reading.is_complete());
        let (cost, unsettled) = match reading.and_then(|reading| reading.sum(self.policy.terms())) {
            Some(stated) if is_complete => (stated, None),
            None if is_complete => (self.cost, Some(Unsettled::NoUsage)),
            stated => (stated.unwrap_or(0).max(self.cost), Some(Unsettled::CutShort)),
        };
        unsettled.into_iter().for_each(|why| self.policy.tally.record_unsettled(why));
        (self.true_cost, self.awaits_body) = (Some(cost), false);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.policy.count(self.outcome, self.key.as_deref());
        if let Some(tenant) = self.tenant.as_ref().filter(|_| self.outcome.passes() && self.policy.is_counted)
        {
            self.policy.tally.record_share(tenant, self.true_cost.unwrap_or(self.cost));
        }
        if let Some(metering) = &self.policy.metering {
            metering.record(self);
        }
    }
}

/// A number too large to hold is still a cost, and one that no bucket can pay.
pub(crate) fn parse_cost(text: &str) -> Option<u64> {
    let text = text.trim();
    (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| text.parse().unwrap_or(u64::MAX))
}
