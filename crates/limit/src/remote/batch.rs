//! Sends the decisions that are waiting as one script call for each slot. It never waits to fill a batch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use smallvec::SmallVec;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Call, CallStep, Fault, Remote, Reply};
use crate::claim::Operation;
use crate::memory::Verdicts;
use crate::rule::Verb;

/// Jobs beyond this are decided as if Redis were away.
pub(super) const MAX_QUEUED: usize = 65_536;
/// Keeps one script call short, for Redis's other clients.
pub(super) const MAX_BATCH: usize = 256;
/// Behind slow calls a job would spend its timeout waiting, so up to this many more leave within one timeout.
const EXTRA_FLIGHTS: u32 = 16;

type Operations = SmallVec<[Operation; 1]>;

/// Closed without a value if Redis did not decide.
pub(super) type Answer = oneshot::Receiver<Verdicts>;

/// Operations in one slot that pass or fail together.
pub(super) struct Job {
    slot: u16,
    operations: Operations,
    submitted: Instant,
    answer: oneshot::Sender<Verdicts>,
}

pub(super) async fn receive(answer: Option<Answer>) -> Option<Verdicts> {
    answer?.await.ok()
}

impl Remote {
    /// `None` if Redis is known to be away.
    pub(super) fn submit(&self, slot: u16, operations: Operations) -> Option<Answer> {
        if self.is_broken(slot) {
            return None;
        }
        let (answer, answered) = oneshot::channel();
        self.jobs.try_send(Job { slot, operations, submitted: Instant::now(), answer }).ok()?;
        Some(answered)
    }

    pub(super) async fn send_batches(self: Arc<Self>, mut queue: mpsc::Receiver<Job>) {
        let mut flights = FuturesUnordered::new();
        let mut overdue = Instant::now();
        loop {
            let mut jobs = Vec::new();
            let has_room = flights.len() < self.transport.max_flights() || Instant::now() >= overdue;
            tokio::select! {
                biased;
                Some(()) = flights.next() => {}
                _ = queue.recv_many(&mut jobs, MAX_BATCH), if has_room => {
                    flights.push(self.fly(jobs));
                    overdue = Instant::now() + self.tuning.timeout / EXTRA_FLIGHTS;
                }
                () = sleep_until(overdue), if !has_room => {}
            }
        }
    }

    async fn fly(self: &Arc<Self>, mut jobs: Vec<Job>) {
        jobs.retain(|job| !self.is_broken(job.slot));
        let Some(first) = jobs.first() else { return };
        if jobs.iter().all(|job| job.slot == first.slot) {
            return self.send(jobs).await;
        }
        let mut by_slot: BTreeMap<u16, Vec<Job>> = BTreeMap::new();
        jobs.into_iter().for_each(|job| by_slot.entry(job.slot).or_default().push(job));
        by_slot.into_values().map(|jobs| self.send(jobs)).collect::<FuturesUnordered<_>>().collect().await
    }

    async fn send(self: &Arc<Self>, jobs: Vec<Job>) {
        let Some(oldest) = jobs.first() else { return };
        let deadline = oldest.submitted + self.tuning.timeout;
        let mut call = self.new_call(oldest.slot);
        let mut positions = indexmap::IndexSet::with_capacity(jobs.len());
        let mut answers = Vec::with_capacity(jobs.len());
        for job in jobs {
            let size = job.operations.len();
            answers.push((job.answer, size));
            for (index, Operation { bucket, verb, advisory }) in job.operations.into_iter().enumerate() {
                let (position, is_new) = positions.insert_full(bucket.fingerprint);
                if is_new {
                    call.buckets.push(bucket.clone());
                }
                call.steps.push(CallStep {
                    bucket: position,
                    limit: bucket.limit,
                    verb,
                    advisory,
                    last: index + 1 == size,
                });
            }
        }
        let sent = self.now();
        match self.run(&call, deadline).await {
            Ok(reply) => {
                let mut verdicts = reply.verdicts.iter().copied();
                let answers: Vec<(_, Verdicts)> = answers
                    .into_iter()
                    .map(|(answer, size)| (answer, verdicts.by_ref().take(size).collect()))
                    .collect();
                self.confirm();
                self.learn(&call, reply, sent);
                for (answer, verdicts) in answers {
                    let _ = answer.send(verdicts);
                }
            }
            Err(fault) => self.trip(&call, fault),
        }
    }

    pub(super) fn new_call(&self, slot: u16) -> Call {
        Call { slot, node: self.fleet.node(), about_now: self.redis_now(), ..Call::default() }
    }

    /// A call that timed out may yet run, so it is never sent again.
    pub(super) async fn run(&self, call: &Call, deadline: Instant) -> Result<Reply, Fault> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let started = Instant::now();
        let attempt = async {
            self.dialled.wait().await;
            self.transport.run(call).await
        };
        let result = timeout_at(deadline, attempt).await.unwrap_or(Err(Fault::Timeout));
        if result.is_err() {
            self.failed_calls.fetch_add(1, Ordering::Relaxed);
        }
        if let Some(observer) = &self.tuning.on_call {
            observer(started.elapsed(), call.steps.len());
        }
        result
    }

    /// Keeps what a reply tells: Redis's time, new leases and the buckets' levels.
    fn learn(self: &Arc<Self>, call: &Call, reply: Reply, sent: f64) {
        self.clock_offset.store((reply.now - sent) as i64, Ordering::Relaxed);
        let mut refused: SmallVec<[bool; 64]> = smallvec::smallvec![false; call.buckets.len()];
        let (mut group_start, mut group_blocked) = (0, false);
        for (index, (step, verdict)) in call.steps.iter().zip(&reply.verdicts).enumerate() {
            refused[step.bucket] |= verdict.refused;
            group_blocked |= verdict.refused && !step.advisory;
            if !step.last {
                continue;
            }
            for (step, verdict) in call.steps[group_start..=index].iter().zip(&reply.verdicts[group_start..])
            {
                if matches!(step.verb, Verb::Take { lease, .. } if lease > 0.0) {
                    let granted = (!group_blocked).then_some(verdict);
                    self.accept_lease(&call.buckets[step.bucket], &step.limit, granted, sent);
                }
            }
            (group_start, group_blocked) = (index + 1, false);
        }
        for ((bucket, state), refused) in call.buckets.iter().zip(reply.states).zip(refused) {
            if !bucket.limit.is_concurrency() {
                self.refusals.update(bucket.fingerprint, state.as_ref(), refused, reply.now);
                self.memory.mirror(bucket.fingerprint, bucket.limit.rule(), state, refused, reply.now);
            }
        }
    }
}
