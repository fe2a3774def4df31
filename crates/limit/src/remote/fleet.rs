//! What a node must keep renewing in Redis: its place among the nodes, and its concurrency slots.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::MissedTickBehavior;

use super::Remote;
use super::batch::{Answer, MAX_BATCH, receive};
use crate::claim::{Bucket, Operation};
use crate::memory::Memory;
use crate::receipt::Ledger;
use crate::rule::{SECOND, Verb};
use crate::{Algorithm, Limit, MAX_TOKENS, Rate, Receipt};

/// Names of the store's own limits, which no UTF-8 text file or sane program would pick.
pub(crate) const NODES_LIMIT: &str = "\0nodes";
pub(crate) const PROBE_LIMIT: &str = "\0probe";

const HEARTBEAT: Duration = Duration::from_secs(1);
const RENEWAL: Duration = Duration::from_secs(2);
/// The count of nodes is the highest of this many beats: just after Redis restarts it knows only a few.
const BEATS_REMEMBERED: usize = 3;

/// How long a slot of this limit lasts without renewal.
pub(crate) fn lease_of(limit: &Limit) -> f64 {
    if limit.name() == NODES_LIMIT { 3.0 * SECOND } else { 8.0 * SECOND }
}

pub(super) struct Fleet {
    node: f64,
    nodes: AtomicU64,
    /// Slots held, by id.
    held: Mutex<BTreeMap<u64, Bucket>>,
    /// The nodes are counted as the holders of slots in a limit that never fills.
    nodes_limit: Option<Limit>,
    probe_limit: Option<Limit>,
}

impl Fleet {
    pub(super) fn new(seed: u64, expected_nodes: u64) -> Self {
        let probes = Algorithm::TokenBucket { rate: Rate::per_second(1), burst: 1 };
        Self {
            node: (seed & MAX_TOKENS) as f64,
            nodes: AtomicU64::new(expected_nodes.max(1)),
            held: Mutex::default(),
            nodes_limit: Limit::new(NODES_LIMIT, Algorithm::Concurrency { slots: MAX_TOKENS }).ok(),
            probe_limit: Limit::new(PROBE_LIMIT, probes).ok(),
        }
    }

    pub(super) fn node(&self) -> f64 {
        self.node
    }

    pub(super) fn nodes(&self) -> u64 {
        self.nodes.load(Ordering::Relaxed)
    }

    pub(super) fn probe_limit(&self) -> Option<&Limit> {
        self.probe_limit.as_ref()
    }

    fn roll_call(&self, memory: &Memory, verb: Verb) -> Option<Operation> {
        let limit = self.nodes_limit.clone()?;
        Some(Operation::new(
            Bucket { fingerprint: memory.fingerprint(&limit, ""), limit, key: "".into() },
            verb,
        ))
    }

    pub(super) fn leave_all(&self, memory: &Memory) -> Vec<Operation> {
        let held = std::mem::take(&mut *self.held.lock());
        let slots =
            held.into_iter().map(|(slot, bucket)| Operation::new(bucket, Verb::Leave { slot: slot as f64 }));
        slots.chain(self.roll_call(memory, Verb::Leave { slot: self.node })).collect()
    }
}

impl Remote {
    pub(super) async fn keep_alive(self: Arc<Self>) {
        self.dialled.wait().await;
        tokio::join!(self.count_nodes(), self.renew_slots());
    }

    async fn count_nodes(&self) {
        let mut counts = [self.fleet.nodes(); BEATS_REMEMBERED];
        let mut beats = tokio::time::interval(HEARTBEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            beats.tick().await;
            let Some(present) = self.fleet.roll_call(&self.memory, Verb::Renew { slot: self.fleet.node })
            else {
                return;
            };
            if let Some(verdict) = self.run_alone(present).await {
                counts.rotate_right(1);
                counts[0] = MAX_TOKENS - verdict.remaining as u64;
                self.fleet.nodes.store(counts.into_iter().fold(1, u64::max), Ordering::Relaxed);
            }
        }
    }

    /// One batch at a time: all at once, many slots would keep claims waiting past their timeout.
    async fn renew_slots(&self) {
        let mut rounds = tokio::time::interval(RENEWAL);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            let mut next = 0;
            while let Some(answers) = self.renew_from(&mut next) {
                join_all(answers.into_iter().map(receive)).await;
            }
        }
    }

    /// Under the lock, so that no renewal is queued behind its slot's release.
    fn renew_from(&self, next: &mut u64) -> Option<Vec<Option<Answer>>> {
        let mut answers = Vec::new();
        for (&slot, bucket) in self.fleet.held.lock().range(*next..).take(MAX_BATCH) {
            answers.push(self.tell(bucket.clone(), Verb::Renew { slot: slot as f64 }));
            *next = slot + 1;
        }
        (!answers.is_empty()).then_some(answers)
    }

    /// Counts a granted slot in memory and renews it in Redis, whichever of the two granted it, so that
    /// neither an outage nor its end frees a slot that is in use.
    pub(super) fn hold_slot(&self, receipt: &mut Receipt) {
        let Verb::Enter { slot, .. } = receipt.operation.verb else { return };
        let bucket = receipt.bucket();
        match receipt.ledger {
            Ledger::Nowhere => return,
            Ledger::Memory { .. } => {}
            Ledger::Redis => {
                self.memory.run(
                    bucket.fingerprint,
                    bucket.limit.rule(),
                    Verb::Renew { slot },
                    self.redis_now(),
                );
            }
        }
        self.fleet.held.lock().insert(slot as u64, bucket.clone());
        receipt.ledger = Ledger::Memory { weight: 1.0 };
    }

    pub(crate) fn release(&self, slot: f64) {
        let bucket = self.fleet.held.lock().remove(&(slot as u64));
        if let Some(bucket) = bucket {
            self.tell(bucket, Verb::Leave { slot });
        }
    }
}
