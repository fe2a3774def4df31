//! Proof of a charge, through which it can be corrected.

use std::fmt;
use std::time::Duration;

use smallvec::SmallVec;

use crate::claim::{Bucket, Operation};
use crate::rule::{Ruling, Verb};
use crate::{AccountWindow, Decision, Limit, MAX_TOKENS, Outcome, Store};

/// Where a charge was booked.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ChargedTo {
    Nowhere,
    Memory,
    /// The journal, and `weight` times over this node's view: it stands for that many nodes without Redis.
    Journal {
        weight: f64,
    },
    Redis,
}

impl ChargedTo {
    pub(crate) fn weight(self) -> f64 {
        if let Self::Journal { weight } = self { weight } else { 1.0 }
    }
}

/// The answer to one claim, and the means to correct its charge.
///
/// Dropping it keeps tokens spent and frees a concurrency slot.
pub struct Receipt {
    store: Store,
    pub(crate) operation: Operation,
    pub(crate) decision: Decision,
    pub(crate) charged_to: ChargedTo,
    pub(crate) mark: f64,
}

impl Receipt {
    pub(crate) fn pending(store: Store, operation: Operation) -> Self {
        Self {
            store,
            operation,
            decision: Decision::bare(Outcome::Unchecked),
            charged_to: ChargedTo::Nowhere,
            mark: 0.0,
        }
    }

    pub(crate) fn record(&mut self, ruling: &Ruling, charged_to: ChargedTo) {
        self.decision = Decision::of(ruling);
        self.charged_to = if ruling.refused { ChargedTo::Nowhere } else { charged_to };
        self.mark = ruling.mark;
    }

    /// A store that refuses one claim of a group has taken back the others' charges itself.
    pub(crate) fn void_if_blocked<'a>(group: impl Iterator<Item = &'a mut Self>) {
        let mut group: SmallVec<[&mut Self; 4]> = group.collect();
        if group.iter().any(|receipt| receipt.blocks()) {
            for receipt in group.iter_mut().filter(|receipt| !receipt.blocks()) {
                receipt.charged_to = ChargedTo::Nowhere;
                receipt.decision = Decision::bare(Outcome::Unchecked);
            }
        }
    }

    pub(crate) fn bucket(&self) -> &Bucket {
        &self.operation.bucket
    }

    /// Whether this claim stops the work that it was made for.
    pub(crate) fn blocks(&self) -> bool {
        !self.operation.advisory && matches!(self.decision.outcome, Outcome::Refused | Outcome::Unavailable)
    }

    /// The answer.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// The limit that was asked.
    pub fn limit(&self) -> &Limit {
        &self.bucket().limit
    }

    /// What [`Store::settle`] needs to find this charge again, in any process. `None` if nothing was charged.
    pub fn mark(&self) -> Option<u64> {
        (self.charged_to != ChargedTo::Nowhere).then_some(self.mark as u64)
    }

    /// The window that was charged, or that refused, if the bucket is an account and this process still knows of it.
    pub fn window(&self) -> Option<AccountWindow> {
        let time = if self.mark > 0.0 { self.mark } else { self.store.now_micros() as f64 };
        self.store.window_of(self.bucket().fingerprint, time)
    }

    /// Takes the charge back, for work that never ran. A place in a queue is given back only if nobody is
    /// behind it, since a newcomer would then share a turn with them.
    pub fn refund(mut self) {
        self.undo();
    }

    /// Replaces the claimed cost with the true one. A higher cost leaves the bucket in debt.
    /// It does nothing to a concurrency slot but free it.
    pub fn settle(mut self, true_cost: u64) {
        if let Verb::Take { cost, .. } = self.operation.verb {
            let (tokens, mark) = (cost - true_cost.min(MAX_TOKENS) as f64, self.mark);
            if tokens != 0.0 {
                self.correct(Verb::Adjust { tokens, mark });
            }
        }
    }

    pub(crate) fn undo(&mut self) {
        let mark = self.mark;
        match self.operation.verb {
            Verb::Take { cost, .. } => self.correct(Verb::Cancel { cost, mark }),
            Verb::Enter { slot, .. } => self.correct(Verb::Leave { slot }),
            _ => {}
        }
    }

    fn correct(&mut self, verb: Verb) {
        match std::mem::replace(&mut self.charged_to, ChargedTo::Nowhere) {
            ChargedTo::Nowhere => {}
            charged_to => self.store.correct(&self.operation, charged_to, verb),
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if matches!(self.operation.verb, Verb::Enter { .. }) {
            self.undo();
        }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut receipt = f.debug_struct("Receipt");
        receipt.field("limit", &self.limit().name()).field("decision", &self.decision).finish_non_exhaustive()
    }
}

pub(crate) type Receipts = SmallVec<[Receipt; 1]>;

/// The answer to a list of claims: a receipt for each, in the same order.
#[derive(Debug)]
#[must_use = "the claims may have been refused"]
pub struct Admission(pub(crate) Receipts);

impl Admission {
    /// Whether the work may go ahead. If not, nothing was charged.
    pub fn passed(&self) -> bool {
        !self.0.iter().any(Receipt::blocks)
    }

    /// How long the work is queued: the longest delay among the claims that are not advisory.
    pub fn delay(&self) -> Duration {
        let binding = self.0.iter().filter(|receipt| !receipt.operation.advisory);
        binding.map(|receipt| receipt.decision.delay).max().unwrap_or_default()
    }

    /// The receipts.
    pub fn receipts(&self) -> &[Receipt] {
        &self.0
    }

    /// Hands over the receipts.
    pub fn into_receipts(self) -> impl ExactSizeIterator<Item = Receipt> {
        self.0.into_iter()
    }
}
