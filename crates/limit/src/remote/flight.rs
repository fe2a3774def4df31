//! One call, from when it is put together until its outcome is known.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::journal::Write;
use super::lane::Job;
use super::units::{CallId, RedisTime};
use super::{Call, CallStep, Remote};
use crate::Batching;
use crate::claim::{Bucket, Operation};
use crate::clock::duration;
use crate::memory::{ByFingerprint, Fingerprint};
use crate::rule::Verb;

/// Keeps one script call short, for Redis's other clients.
pub(super) const MAX_BATCH: usize = 256;

/// A record lasts for as long as what the call wrote would count, within these bounds.
const SHORTEST_RECORD: Duration = Duration::from_secs(10);
const LONGEST_RECORD: Duration = Duration::from_hours(1);
/// There is then a record for each bucket, not one for each lane.
const LONGEST_RECORD_PER_KEY: Duration = Duration::from_mins(5);

/// A limit whose charges count for this long is a quota.
const QUOTA: Duration = Duration::from_hours(1);

pub(super) struct Flight {
    /// The journal's writes come first, then the jobs' operations.
    pub(super) call: Arc<Call>,
    pub(super) writes: usize,
    pub(super) jobs: Vec<Job>,
    /// When it was first sent, on the store's clock and on Tokio's.
    pub(super) sent: (f64, Instant),
    /// How often it was sent again, to find out whether it ran.
    pub(super) repeats: u8,
}

/// Puts a call together.
pub(super) struct CallBuilder<'a> {
    remote: &'a Remote,
    call: Call,
    positions: ByFingerprint<()>,
    jobs: Vec<Job>,
}

impl<'a> CallBuilder<'a> {
    pub(super) fn new(remote: &'a Remote, call: Call, jobs: Vec<Job>) -> Self {
        let positions = ByFingerprint::with_capacity_and_hasher(jobs.len(), <_>::default());
        let mut builder = Self { remote, call, positions, jobs: Vec::new() };
        builder.call.buckets.reserve(jobs.len());
        builder.call.steps.reserve(jobs.len());
        // A claim must see the refund that came before it.
        for Operation { bucket, verb, .. } in jobs.iter().flat_map(|job| &job.operations) {
            if builder.positions.insert(bucket.fingerprint, ()).is_some() {
                continue;
            }
            builder.call.buckets.push(bucket.clone());
            builder.add_changes(bucket.fingerprint, false);
            if matches!(verb, Verb::Enter { .. }) {
                let position = builder.call.buckets.len() - 1;
                builder.add_writes(
                    position,
                    remote.journal.leaves_elsewhere(bucket.fingerprint, builder.call.lane),
                );
            }
        }
        Self { jobs, ..builder }
    }

    pub(super) fn has_room(&self) -> bool {
        self.call.steps.len() < MAX_BATCH
    }

    /// False if the bucket is suspected of failing calls, and so must go alone.
    pub(super) fn add_changes(&mut self, fingerprint: Fingerprint, is_alone: bool) -> bool {
        let room = MAX_BATCH.saturating_sub(self.call.steps.len());
        let taken = self.remote.journal.update(fingerprint, |entry| {
            (is_alone || !entry.is_suspect()).then(|| {
                let writes = entry.send(self.call.id(), room, RedisTime(self.call.about_now));
                (!writes.is_empty()).then(|| (entry.bucket().clone(), writes))
            })
        });
        if let Some(Some(Some((bucket, writes)))) = taken {
            let position = self.position(bucket);
            self.add_writes(position, writes);
            return true;
        }
        !matches!(taken, Some(None))
    }

    fn position(&mut self, bucket: Bucket) -> usize {
        let (position, known) = self.positions.insert_full(bucket.fingerprint, ());
        self.call.buckets.extend(known.is_none().then_some(bucket));
        position
    }

    fn add_writes(&mut self, bucket: usize, writes: Vec<Write>) {
        let step = |Write { limit, verb, .. }| CallStep { bucket, limit, verb, advisory: false, last: true };
        self.call.steps.extend(writes.into_iter().map(step));
    }

    /// `None` if there is nothing to send.
    pub(super) fn seal(self, sent: (f64, Instant)) -> Option<Flight> {
        let Self { mut call, positions, jobs, .. } = self;
        let writes = call.steps.len();
        for job in &jobs {
            for (index, Operation { bucket, verb, advisory }) in job.operations.iter().enumerate() {
                call.steps.push(CallStep {
                    bucket: positions.get_index_of(&bucket.fingerprint)?,
                    limit: bucket.limit.clone(),
                    verb: *verb,
                    advisory: *advisory,
                    last: index + 1 == job.operations.len(),
                });
            }
        }
        (!call.steps.is_empty()).then(|| Flight { call: Arc::new(call), writes, jobs, sent, repeats: 0 })
    }
}

impl Call {
    pub(super) fn id(&self) -> CallId {
        CallId { lane: self.lane, sequence: self.sequence }
    }
}

impl Flight {
    pub(super) fn written(&self) -> &[CallStep] {
        &self.call.steps[..self.writes]
    }

    fn has_takes(&self) -> bool {
        let mut operations = self.jobs.iter().flat_map(|job| &job.operations);
        operations.any(|operation| matches!(operation.verb, Verb::Take { .. }))
    }

    /// Whether the journal's writes change tokens. Slots do not count, since taking or freeing one twice is harmless.
    fn writes_tokens(&self) -> bool {
        self.written().iter().any(|step| !step.limit.is_concurrency())
    }

    pub(super) fn moves_tokens(&self) -> bool {
        self.has_takes() || self.writes_tokens()
    }

    /// `None` if it needs no record. With one key in a call, a record beside every take would double the keys in Redis,
    /// which only a quota is worth.
    pub(super) fn record_life(&self) -> Option<Duration> {
        let horizon =
            duration(self.call.steps.iter().map(|step| step.limit.rule().horizon()).fold(0.0, f64::max));
        let (is_needed, longest) = match self.call.batching {
            Batching::PerKey if horizon < QUOTA => (self.writes_tokens(), LONGEST_RECORD_PER_KEY),
            Batching::PerKey => (self.moves_tokens(), LONGEST_RECORD_PER_KEY),
            _ => (self.moves_tokens(), LONGEST_RECORD),
        };
        is_needed.then(|| horizon.clamp(SHORTEST_RECORD, longest))
    }

    /// Leaves only the journal's writes in the call, since its claims have been decided. If the first copy ran,
    /// the reply has rulings for them all the same. False if its record may not be there to tell.
    pub(super) fn prepare_repeat(&mut self, timeout: Duration) -> bool {
        if self.call.record.is_none_or(|record| self.sent.1.elapsed() + timeout >= record.life) {
            return false;
        }
        Arc::make_mut(&mut self.call).steps.truncate(self.writes);
        self.repeats = self.repeats.saturating_add(1);
        true
    }
}
