//! A lane is one worker's way to Redis, with connections and a breaker of its own. This is the end that claims
//! see; its task is the [pump](super::pump).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use tokio::sync::{Notify, oneshot};

use super::Transport;
use super::flight::Flight;
use super::units::{LaneId, LaneTime};
use crate::Batching;
use crate::claim::{Bucket, Operation};
use crate::memory::{ByFingerprint, Fingerprint, Rulings};

/// Jobs beyond this are decided as if Redis were away.
const MAX_QUEUED: usize = 65_536;

pub(super) struct Lane {
    pub(super) id: LaneId,
    pub(super) transport: Arc<dyn Transport>,
    inbox: Mutex<Inbox>,
    pub(super) wake: Notify,
    /// Jobs that the pump has taken from the inbox and not yet sent.
    pub(super) backlog: AtomicUsize,
    is_degraded: AtomicBool,
    degradations: Mutex<BTreeMap<u16, Degradation>>,
    is_closed: AtomicBool,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) jobs: Vec<Job>,
    /// Buckets with something in the journal, and their hash slots.
    pub(super) changed: ByFingerprint<u16>,
    /// Calls that a closed lane left unanswered.
    pub(super) orphans: Vec<Flight>,
}

/// Why Redis is not deciding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Degradation {
    /// A reply is overdue. The journal is still being written.
    Slow,
    Down,
    QueueFull,
}

pub(super) type Operations = SmallVec<[Operation; 1]>;

/// Operations that pass or fail together.
pub(super) struct Job {
    pub(super) hash_slot: u16,
    pub(super) operations: Operations,
    /// The pump sets it when it collects the job.
    pub(super) deadline: LaneTime,
    /// `None` once the job has been told that the reply is late.
    pub(super) answer: Option<oneshot::Sender<Answer>>,
}

pub(super) enum Answer {
    Decided(Rulings),
    /// A call can hold only one of these buckets after all.
    Regroup,
    Undecided(Degradation),
}

impl Job {
    /// Whether no request waits for it. Such a job is sent to a slow Redis too, and has a later deadline.
    pub(super) fn is_background(&self) -> bool {
        !self.operations.iter().any(|operation| operation.verb.is_claim())
    }

    /// False if nobody was waiting.
    pub(super) fn tell(&mut self, answer: Answer) -> bool {
        self.answer.take().is_some_and(|sender| sender.send(answer).is_ok())
    }
}

impl Lane {
    pub(super) fn new(id: LaneId, transport: Arc<dyn Transport>) -> Self {
        Self {
            id,
            transport,
            inbox: Mutex::default(),
            wake: Notify::new(),
            backlog: AtomicUsize::new(0),
            is_degraded: AtomicBool::new(false),
            degradations: Mutex::default(),
            is_closed: AtomicBool::new(false),
        }
    }

    pub(super) fn hash_slot(&self, bucket: &Bucket) -> u16 {
        if self.transport.batching() == Batching::PerServer { 0 } else { self.transport.hash_slot(bucket) }
    }

    pub(super) fn submit(
        &self,
        hash_slot: u16,
        operations: Operations,
    ) -> Result<oneshot::Receiver<Answer>, Degradation> {
        let mut job = Job { hash_slot, operations, deadline: LaneTime::default(), answer: None };
        if let Some(degradation) =
            self.degradation(hash_slot).filter(|&it| it != Degradation::Slow || !job.is_background())
        {
            return Err(degradation);
        }
        let (answer, answered) = oneshot::channel();
        job.answer = Some(answer);
        let mut inbox = self.inbox.lock();
        if self.is_closed() {
            return Err(Degradation::Down);
        } else if inbox.jobs.len() + self.backlog.load(Relaxed) >= MAX_QUEUED {
            return Err(Degradation::QueueFull);
        }
        inbox.jobs.push(job);
        if inbox.jobs.len() == 1 {
            self.wake.notify_one();
        }
        Ok(answered)
    }

    /// The operation is queued before this returns. `None` if Redis did not answer.
    pub(super) fn run(&self, operation: Operation) -> impl Future<Output = Option<Rulings>> + use<> {
        let submitted = self.submit(self.hash_slot(&operation.bucket), smallvec![operation]);
        async {
            match submitted.ok()?.await.ok()? {
                Answer::Decided(rulings) => Some(rulings),
                _ => None,
            }
        }
    }

    pub(super) fn announce(&self, changed: impl IntoIterator<Item = (Fingerprint, u16)>) {
        let mut inbox = self.inbox.lock();
        if !self.is_closed() {
            inbox.changed.extend(changed);
        }
        if !inbox.changed.is_empty() {
            self.wake.notify_one();
        }
    }

    pub(super) fn adopt(&self, orphans: impl IntoIterator<Item = Flight>) {
        self.inbox.lock().orphans.extend(orphans);
        self.wake.notify_one();
    }

    /// Takes the inbox in exchange for an empty one, so that neither side allocates.
    pub(super) fn collect(&self, empty: &mut Inbox) {
        std::mem::swap(&mut *self.inbox.lock(), empty);
    }

    fn degradation(&self, hash_slot: u16) -> Option<Degradation> {
        if !self.is_degraded.load(Relaxed) {
            return None;
        }
        let shard = self.transport.shard(hash_slot);
        self.degradations.lock().get(&shard).copied()
    }

    pub(super) fn set_degradation(&self, shard: u16, degradation: Option<Degradation>) {
        let mut degradations = self.degradations.lock();
        match degradation {
            Some(degradation) => degradations.insert(shard, degradation),
            None => degradations.remove(&shard),
        };
        self.is_degraded.store(!degradations.is_empty(), Relaxed);
    }

    /// Its task has ended, as when its runtime does.
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub(super) fn close(&self) {
        let mut inbox = self.inbox.lock();
        self.is_closed.store(true, Relaxed);
        *inbox = Inbox::default();
    }
}
