//! What one client request has been charged. It travels with the request through retries and forwards.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use tollgate_limit::Receipt;

use super::{Charge, Direction, Outcome, Pacer, Policy};

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) charges: Vec<Charge>,
    /// How many charges are for work that an upstream has begun, and so are past refunding.
    spent: usize,
    is_delivered: bool,
    /// Whether a limit has yet to let the request go on. If its client leaves now, it pays nothing.
    pub(crate) is_deciding: bool,
    /// Whether each conditional limit applies, judged on the request as it arrived.
    conditions: Vec<(Arc<Policy>, bool)>,
    pub(crate) pacers: Vec<Pacer>,
}

impl Ledger {
    pub(crate) fn has_judged(&self, policy: &Policy) -> bool {
        self.conditions.iter().any(|(known, _)| known.id == policy.id)
    }

    pub(crate) fn judge(&mut self, policy: &Arc<Policy>, applies: bool) {
        self.conditions.push((policy.clone(), applies));
    }

    /// Whether this limit applies and has yet to see the request.
    pub(crate) fn owes(&self, policy: &Policy) -> bool {
        !self.conditions.iter().any(|(known, applies)| !applies && known.id == policy.id)
            && !self
                .charges
                .iter()
                .any(|charge| charge.outcome != Outcome::Void && charge.policy.id == policy.id)
    }

    /// Gives back what a refused request has paid so far.
    pub(crate) fn refund(&mut self) {
        for charge in &mut self.charges[self.spent..] {
            charge.receipt.take().into_iter().for_each(Receipt::refund);
            if matches!(
                charge.outcome,
                Outcome::Passed | Outcome::Queued(_) | Outcome::Marked | Outcome::Shadowed
            ) {
                charge.outcome = Outcome::Void;
                self.pacers.retain(|pacer| pacer.policy.id != charge.policy.id);
            } else if charge.outcome == Outcome::Exempt {
                charge.waive();
            }
        }
    }

    pub(crate) fn mark_spent(&mut self) {
        (self.spent, self.is_delivered) = (self.charges.len(), true);
    }

    pub(crate) fn is_delivered(&self) -> bool {
        self.is_delivered
    }

    /// The names of the limits whose conditions did not hold.
    pub(crate) fn spared_by(&self) -> impl Iterator<Item = &str> {
        self.conditions.iter().filter(|(_, applies)| !applies).map(|(policy, _)| policy.name.as_str())
    }

    /// Notes true costs from the upstream's response, before a filter can change it. Of several attempts the
    /// last counts.
    pub(crate) fn observe(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.charges.iter_mut().for_each(|charge| charge.observe(status, headers));
    }

    /// Settles the charges, and returns the slots to hold until the response's body ends.
    pub(crate) fn close(&mut self, status: StatusCode, headers: &HeaderMap) -> Vec<Receipt> {
        let mut slots = Vec::new();
        for charge in &mut self.charges {
            let receipt = charge.receipt.take();
            if charge.true_cost.is_none() && (receipt.is_some() || charge.outcome == Outcome::Exempt) {
                charge.observe(status, headers);
            }
            let Some(receipt) = receipt else { continue };
            match charge.true_cost {
                Some(true_cost) => receipt.settle(true_cost),
                None if charge.policy.counts_slots() => slots.push(receipt),
                None => {}
            }
        }
        slots
    }

    pub(crate) fn pacers(&self, direction: Direction) -> Vec<Pacer> {
        self.pacers.iter().filter(|pacer| pacer.policy.direction == Some(direction)).cloned().collect()
    }
}
