//! What one client request has been charged. It lasts through retries and forwards.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use tollgate_limit::Receipt;

use super::fields::auto::InFlight;
use super::fields::pacing::{Direction, Pacer};
use super::fields::settle::{Reading, Unsettled};
use super::{Charge, Outcome, Policy};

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
    watch: Option<Box<Watch>>,
}

/// What limits learn from the upstream's latest response, for as long as that lasts.
#[derive(Default)]
struct Watch {
    in_flight: Vec<InFlight>,
    reading: Option<Rc<RefCell<Reading>>>,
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
            charge.refund();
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
        for charge in
            self.charges.iter_mut().filter(|charge| charge.billing.is_some() && charge.outcome.passes())
        {
            charge.bill(charge.policy.definition.settle.is_set());
        }
    }

    pub(crate) fn is_delivered(&self) -> bool {
        self.is_delivered
    }

    /// The names of the limits whose conditions did not hold.
    pub(crate) fn spared_by(&self) -> impl Iterator<Item = &str> {
        self.conditions.iter().filter(|(_, applies)| !applies).map(|(policy, _)| policy.name.as_str())
    }

    pub(crate) fn watches_upstream(&self) -> bool {
        self.charges
            .iter()
            .any(|charge| charge.policy.definition.governor().is_some() || !charge.policy.terms().is_empty())
    }

    /// The paths that its limits look for in the response's body.
    fn paths(&self) -> impl Iterator<Item = &String> {
        self.charges.iter().flat_map(|charge| charge.policy.terms()).flatten()
    }

    pub(crate) fn reads_body(&self) -> bool {
        self.paths().next().is_some()
    }

    /// As a request of this class is sent to its upstream.
    pub(crate) fn begin_watch(&mut self, class: u64) {
        self.watch = None;
        let admitted =
            self.charges.iter().filter(|charge| charge.outcome.passes()).map(|charge| &charge.policy);
        let send =
            |it: &Arc<Policy>| Some(it.definition.governor()?.send(class, !it.over_limit().is_advisory()));
        self.watch = Some(Box::new(Watch { in_flight: admitted.filter_map(send).collect(), reading: None }));
    }

    /// Takes the head of the upstream's response, if there is one. Gives what its body must be shown to.
    pub(super) fn watch_response(
        &mut self,
        head: Option<(StatusCode, &HeaderMap)>,
    ) -> Option<Rc<RefCell<Reading>>> {
        let reading =
            head.filter(|_| self.reads_body()).map(|(_, headers)| Reading::new(self.paths(), headers));
        let watch = self.watch.as_mut()?;
        watch.in_flight.iter_mut().for_each(|it| it.answered(head.is_some_and(|head| head.0.as_u16() < 400)));
        watch.reading = reading.map(|reading| Rc::new(reading.into()));
        watch.reading.clone()
    }

    /// For a request whose client has left before the response.
    pub(crate) fn abandon(&mut self) {
        if self.is_deciding {
            self.refund();
        }
        let spent = self.charges[..self.spent].iter().filter(|charge| charge.outcome.passes());
        for charge in spent.filter(|charge| !charge.policy.terms().is_empty()) {
            charge.policy.tally.record_unsettled(Unsettled::CutShort);
        }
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
            if charge.true_cost.is_none() && (charge.receipt.is_some() || charge.outcome == Outcome::Exempt) {
                charge.observe(status, headers);
            }
            if charge.awaits_body && charge.outcome.passes() && self.watch.is_some() {
                continue;
            }
            let Some(receipt) = charge.receipt.take() else { continue };
            match charge.true_cost {
                Some(true_cost) => receipt.settle(true_cost),
                None if charge.policy.counts_slots() => slots.push(receipt),
                None => {}
            }
        }
        slots
    }

    /// Itself, if it must be kept until the response's body ends, and then be finished.
    pub(crate) fn take_if_open(&mut self) -> Option<Box<Self>> {
        self.watch.is_some().then(|| Box::new(std::mem::take(self)))
    }

    /// Settles the charges whose true cost is in the body.
    pub(crate) fn finish(&mut self) {
        let reading = self.watch.take().and_then(|watch| watch.reading);
        for charge in self.charges.iter_mut().filter(|charge| charge.awaits_body && charge.outcome.passes()) {
            charge.read_cost(reading.as_ref().map(|reading| reading.borrow_mut()).as_deref_mut());
            if let Some((receipt, true_cost)) = charge.receipt.take().zip(charge.true_cost) {
                receipt.settle(true_cost);
            }
        }
    }

    pub(crate) fn pacers(&self, direction: Direction) -> Vec<Pacer> {
        self.pacers
            .iter()
            .filter(|pacer| pacer.policy.definition.paces() == Some(direction))
            .cloned()
            .collect()
    }
}
