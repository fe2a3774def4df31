//! Deciding through Redis: remembered refusals, then leases, then a batched script call, and this node's
//! own share if that fails. It reaches Redis only through [`Transport`], so a simulation can stand in.

mod batch;
mod breaker;
mod fallback;
mod fleet;
mod lease;
mod refusals;
#[cfg(test)]
mod simulation;
mod transport;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use smallvec::{SmallVec, smallvec};
use tokio::sync::{SetOnce, mpsc};
use tokio::task::JoinHandle;

use crate::claim::{Bucket, Operation};
use crate::memory::Memory;
use crate::receipt::Ledger;
use crate::rule::{Verb, Verdict};
use crate::{Clock, Decision, OnFailure, Outcome, Receipt, Status};
use batch::{Answer, Job};
use breaker::Breaker;
pub(crate) use fallback::share;
use fleet::Fleet;
pub(crate) use fleet::{NODES_LIMIT, PROBE_LIMIT, lease_of};
use lease::Leases;
use refusals::Refusals;
pub(crate) use transport::{Call, CallStep, Fault, Reply, Transport};

/// Told each call's duration and its number of operations.
pub(crate) type CallObserver = Arc<dyn Fn(Duration, usize) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Tuning {
    pub(crate) timeout: Duration,
    pub(crate) leases: bool,
    pub(crate) expected_nodes: u64,
    pub(crate) on_call: Option<CallObserver>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { timeout: Duration::from_millis(100), leases: true, expected_nodes: 1, on_call: None }
    }
}

pub(crate) struct Remote {
    transport: Box<dyn Transport>,
    tuning: Tuning,
    clock: Arc<dyn Clock>,
    /// Redis's clock minus ours, at most.
    clock_offset: AtomicI64,
    memory: Arc<Memory>,
    jobs: mpsc::Sender<Job>,
    /// Set once the first attempt to connect has ended, either way.
    dialled: SetOnce<()>,
    breaker: Breaker,
    fleet: Fleet,
    leases: Leases,
    refusals: Refusals,
    calls: AtomicU64,
    failed_calls: AtomicU64,
    degraded_claims: AtomicU64,
}

/// Stops the background tasks when the store is dropped.
pub(crate) struct Running(Arc<Remote>, [JoinHandle<()>; 3]);

impl Running {
    pub(crate) fn remote(&self) -> &Arc<Remote> {
        &self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.1.iter().for_each(JoinHandle::abort);
    }
}

/// Positions in a list of receipts.
type Members = SmallVec<[usize; 2]>;

impl Remote {
    pub(crate) fn start(
        transport: Box<dyn Transport>,
        tuning: Tuning,
        clock: Arc<dyn Clock>,
        memory: Arc<Memory>,
        seed: u64,
    ) -> Running {
        let (jobs, queue) = mpsc::channel(batch::MAX_QUEUED);
        let remote = Arc::new(Self {
            fleet: Fleet::new(seed, tuning.expected_nodes),
            transport,
            tuning,
            clock,
            clock_offset: AtomicI64::new(0),
            memory,
            jobs,
            dialled: SetOnce::new(),
            breaker: Breaker::default(),
            leases: Leases::default(),
            refusals: Refusals::default(),
            calls: AtomicU64::new(0),
            failed_calls: AtomicU64::new(0),
            degraded_claims: AtomicU64::new(0),
        });
        let tasks = [
            tokio::spawn(remote.clone().send_batches(queue)),
            tokio::spawn(remote.clone().keep_connected()),
            tokio::spawn(remote.clone().keep_alive()),
        ];
        Running(remote, tasks)
    }

    fn now(&self) -> f64 {
        self.clock.now_micros() as f64
    }

    pub(crate) fn redis_now(&self) -> f64 {
        self.on_redis_clock(self.now())
    }

    fn on_redis_clock(&self, time: f64) -> f64 {
        time + self.clock_offset.load(Ordering::Relaxed) as f64
    }

    pub(crate) async fn decide(
        self: &Arc<Self>,
        receipts: &mut [Receipt],
        policy: impl Fn(usize) -> OnFailure,
    ) {
        let now = self.now();
        for receipt in receipts.iter_mut() {
            if let Some(verdict) = self.refusals.recall(&receipt.operation, self.on_redis_clock(now)) {
                receipt.record(&verdict, Ledger::Nowhere);
            }
        }
        if !receipts.iter().any(Receipt::blocks) {
            let by_slot = self.spend_leases(receipts, now);
            if !by_slot.is_empty() {
                Box::pin(self.ask(receipts, by_slot, policy)).await;
            }
        }
        if let [receipt] = receipts
            && receipt.decision.outcome == Outcome::Refused
            && let Some(verdict) = self.leases.rescue(&receipt.operation, self.now())
        {
            receipt.record(&verdict, Ledger::Redis);
        }
        if receipts.iter().any(Receipt::blocks) {
            // Charges from a lease, another Cluster slot or the local share are still standing.
            for receipt in receipts.iter_mut().filter(|receipt| !receipt.blocks()) {
                receipt.undo();
                receipt.decision = Decision::bare(Outcome::Unchecked);
            }
        }
    }

    /// Pays what it can from leases, and groups the claims that are left by Cluster slot.
    fn spend_leases(&self, receipts: &mut [Receipt], now: f64) -> SmallVec<[(u16, Members); 1]> {
        let mut by_slot: SmallVec<[(u16, Members); 1]> = SmallVec::new();
        for (index, receipt) in receipts.iter_mut().enumerate() {
            if receipt.decision.outcome == Outcome::Refused {
                continue;
            }
            if self.tuning.leases
                && let Some(verdict) = self.leases.spend(&mut receipt.operation, now)
            {
                receipt.record(&verdict, Ledger::Redis);
                continue;
            }
            let slot = self.transport.slot(receipt.bucket());
            match by_slot.iter_mut().find(|(known, _)| *known == slot) {
                Some((_, members)) => members.push(index),
                None => by_slot.push((slot, smallvec![index])),
            }
        }
        by_slot
    }

    async fn ask(
        &self,
        receipts: &mut [Receipt],
        by_slot: SmallVec<[(u16, Members); 1]>,
        policy: impl Fn(usize) -> OnFailure,
    ) {
        let mut asked: SmallVec<[(Members, Option<Answer>); 1]> = SmallVec::new();
        for (slot, members) in by_slot {
            for &index in &members {
                if matches!(receipts[index].operation.verb, Verb::Enter { .. }) {
                    // If the caller leaves before the answer, dropping the receipt frees the slot.
                    receipts[index].ledger = Ledger::Redis;
                }
            }
            let answer =
                self.submit(slot, members.iter().map(|&index| receipts[index].operation.clone()).collect());
            asked.push((members, answer));
        }
        let mut unanswered = Members::new();
        for (members, answer) in asked {
            let Some(verdicts) = batch::receive(answer).await else {
                unanswered.extend(members);
                continue;
            };
            for (&index, verdict) in members.iter().zip(&verdicts) {
                receipts[index].record(verdict, Ledger::Redis);
            }
            Receipt::void_if_blocked(among(receipts, &members));
            among(receipts, &members).for_each(|receipt| self.hold_slot(receipt));
        }
        if !unanswered.is_empty() {
            self.decide_without_redis(receipts, &unanswered, policy);
        }
    }

    pub(crate) async fn run_alone(&self, operation: Operation) -> Option<Verdict> {
        batch::receive(self.submit(self.transport.slot(&operation.bucket), smallvec![operation])).await?.pop()
    }

    /// Sends a correction and does not wait. In an outage it is lost, which errs on the side of the limit.
    pub(crate) fn correct(&self, bucket: &Bucket, verb: Verb) {
        self.refusals.forget(bucket.fingerprint);
        if let Verb::Cancel { cost, mark: 0.0 } = verb
            && self.leases.put_back(bucket.fingerprint, cost)
        {
            return;
        }
        self.tell(bucket.clone(), verb);
    }

    fn tell(&self, bucket: Bucket, verb: Verb) -> Option<Answer> {
        self.submit(self.transport.slot(&bucket), smallvec![Operation::new(bucket, verb)])
    }

    pub(crate) fn forget_refusals(&self) {
        self.refusals.clear();
    }

    pub(crate) async fn close(&self) {
        let returns = self.leases.end_all().into_iter().chain(self.fleet.leave_all(&self.memory));
        futures_util::future::join_all(returns.map(|operation| self.run_alone(operation))).await;
    }

    pub(crate) fn status(&self) -> Status {
        Status {
            fault: self.breaker.fault(),
            nodes: self.fleet.nodes(),
            buckets: 0,
            calls: self.calls.load(Ordering::Relaxed),
            failed_calls: self.failed_calls.load(Ordering::Relaxed),
            degraded_claims: self.degraded_claims.load(Ordering::Relaxed),
        }
    }
}

fn among<'a>(receipts: &'a mut [Receipt], members: &'a [usize]) -> impl Iterator<Item = &'a mut Receipt> {
    receipts.iter_mut().enumerate().filter(|(index, _)| members.contains(index)).map(|(_, receipt)| receipt)
}
