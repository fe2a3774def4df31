//! Deciding while Redis is away.
//!
//! The memory store holds the last level that Redis reported for each key. Charging it every cost once for
//! each node gives this node its share of that level and of the refill.

use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::{Members, Remote, among};
use crate::memory::Step;
use crate::receipt::Ledger;
use crate::rule::{Kind, Rule, Verb};
use crate::{Decision, OnFailure, Outcome, Receipt};

impl Remote {
    pub(super) fn decide_without_redis(
        &self,
        receipts: &mut [Receipt],
        unanswered: &[usize],
        policy: impl Fn(usize) -> OnFailure,
    ) {
        self.degraded_claims.fetch_add(unanswered.len() as u64, Ordering::Relaxed);
        let mut local = Members::new();
        for &index in unanswered {
            // A slot that Redis granted too late runs out with its lease.
            receipts[index].ledger = Ledger::Nowhere;
            match policy(index) {
                OnFailure::Local => local.push(index),
                OnFailure::Allow => {}
                OnFailure::Deny => receipts[index].decision = Decision::bare(Outcome::Unavailable),
            }
        }
        let nodes = self.fleet.nodes() as f64;
        let shares: SmallVec<[(Rule, Verb); 2]> = local
            .iter()
            .map(|&index| share(receipts[index].limit().rule(), receipts[index].operation.verb, nodes))
            .collect();
        let steps: SmallVec<[Step<'_>; 2]> = local
            .iter()
            .zip(&shares)
            .map(|(&index, (rule, verb))| {
                let operation = &receipts[index].operation;
                Step {
                    fingerprint: operation.bucket.fingerprint,
                    rule,
                    verb: *verb,
                    advisory: operation.advisory,
                }
            })
            .collect();
        for (&index, mut verdict) in local.iter().zip(self.memory.run_group(&steps, self.redis_now())) {
            if !receipts[index].limit().is_concurrency() {
                verdict.remaining = (verdict.remaining / nodes).floor();
            }
            receipts[index].record(&verdict, Ledger::Memory { weight: nodes });
        }
        Receipt::void_if_blocked(among(receipts, &local));
        among(receipts, &local).for_each(|receipt| self.hold_slot(receipt));
    }
}

/// However many nodes there are, each keeps room for one claim that the whole limit has room for.
pub(crate) fn share(rule: &Rule, verb: Verb, nodes: f64) -> (Rule, Verb) {
    let mut rule = rule.clone();
    match verb {
        Verb::Take { cost, max_wait, .. } => {
            if !rule.only_looks(verb) {
                rule.burst = rule.burst.max(cost * nodes);
            }
            (rule, Verb::Take { cost: cost * nodes, max_wait, lease: 0.0 })
        }
        _ => {
            if rule.kind == Kind::Slots && rule.burst > 0.0 {
                rule.burst = (rule.burst / nodes).floor().max(1.0);
            }
            (rule, verb)
        }
    }
}
