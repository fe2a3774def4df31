//! Deciding through Redis: remembered refusals, then leases, then a batched script call, and this node's
//! own share if that is late. What it decides alone goes into a journal, and from there to Redis.
//!
//! It reaches Redis only through [`Transport`], so a simulation can stand in.

mod client;
mod fallback;
mod fault;
mod fleet;
mod flight;
mod health;
mod journal;
mod lane;
mod lease;
mod pump;
mod reconcile;
mod refusals;
#[cfg(test)]
mod simulation;
mod slots;
mod transport;
mod units;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::claim::Bucket;
use crate::memory::Memory;
use crate::{Batching, Clock, Status};
pub(crate) use client::Client;
pub(crate) use fault::Fault;
use fleet::Fleet;
pub(crate) use fleet::{NODES_LIMIT, lease_of};
use health::Health;
pub(crate) use health::LOG_INTERVAL;
use journal::{Journal, JournalEntry};
use lane::Lane;
use lease::Leases;
use refusals::Refusals;
use slots::Slots;
pub(crate) use transport::{Call, CallStep, Failure, Record, Reply, Transport};
use units::{LaneId, RedisTime};

/// How often the journal is searched for changes that no lane is about to write.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// The least that closing waits for Redis to take the journal.
const CLOSING_TIME: Duration = Duration::from_secs(2);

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

/// What all of a process's lanes share.
struct Remote {
    tuning: Tuning,
    clock: Arc<dyn Clock>,
    /// Redis's clock minus ours, at most.
    clock_offset: AtomicI64,
    /// How long the last reply took, in microseconds.
    round_trip: AtomicU64,
    /// Each bucket as this node sees it: the last level that Redis gave, less what it has yet to hear of.
    memory: Arc<Memory>,
    /// The first lane. It also carries the heartbeat, and whatever other lanes leave behind.
    keeper: Arc<Lane>,
    lanes: AtomicU32,
    journal: Journal,
    sweep_now: Notify,
    /// Until then, on our clock, other nodes may still be writing what they spent in an outage.
    resumes: AtomicU64,
    health: Health,
    batching: Mutex<Option<Batching>>,
    fleet: Fleet,
    slots: Slots,
    leases: Leases,
    refusals: Refusals,
    counters: Counters,
}

#[derive(Default)]
struct Counters {
    is_broken: AtomicBool,
    calls: AtomicU64,
    failed_calls: AtomicU64,
    doubtful_calls: AtomicU64,
    degraded_claims: AtomicU64,
    overflowed_claims: AtomicU64,
}

/// Stops a background task when dropped.
struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Remote {
    fn new(
        transport: Arc<dyn Transport>,
        tuning: Tuning,
        clock: Arc<dyn Clock>,
        memory: Arc<Memory>,
        seed: u64,
    ) -> Self {
        Self {
            fleet: Fleet::new(seed, tuning.expected_nodes),
            health: Health::new(transport.describe()),
            keeper: Arc::new(Lane::new(LaneId(0), transport)),
            lanes: AtomicU32::new(1),
            tuning,
            clock,
            clock_offset: AtomicI64::new(0),
            round_trip: AtomicU64::new(0),
            memory,
            journal: Journal::default(),
            sweep_now: Notify::new(),
            resumes: AtomicU64::new(0),
            batching: Mutex::default(),
            slots: Slots::default(),
            leases: Leases::default(),
            refusals: Refusals::default(),
            counters: Counters::default(),
        }
    }

    fn now(&self) -> f64 {
        self.clock.now_micros() as f64
    }

    fn redis_now(&self) -> RedisTime {
        self.on_redis_clock(self.now())
    }

    fn on_redis_clock(&self, time: f64) -> RedisTime {
        RedisTime(time + self.clock_offset.load(Relaxed) as f64)
    }

    /// Notes a change in the journal, and has the lane write it.
    fn write(&self, lane: &Lane, bucket: &Bucket, change: impl FnOnce(&mut JournalEntry)) {
        if let Some(hash_slot) = self.journal.add(bucket, || lane.hash_slot(bucket), change) {
            lane.announce([(bucket.fingerprint, hash_slot)]);
        }
    }

    async fn keep_up(self: Arc<Self>) {
        tokio::join!(self.count_nodes(), self.renew_slots(), self.sweep_journal());
    }

    async fn sweep_journal(&self) {
        loop {
            let _ = timeout(SWEEP_INTERVAL, self.sweep_now.notified()).await;
            self.keeper.announce(self.journal.sweep(self.redis_now()));
            self.health.log_recovery();
        }
    }

    async fn close(&self) {
        self.leases.end_all().into_iter().for_each(|lease| self.give_back(&self.keeper, lease));
        self.leave_all_slots();
        self.sweep_now.notify_one();
        let written = async {
            while self.journal.unwritten() > 0 {
                sleep(Duration::from_millis(2)).await;
            }
        };
        let limit = self.tuning.timeout;
        let _ = tokio::join!(timeout(limit, self.leave_fleet()), timeout(limit.max(CLOSING_TIME), written));
        if let buckets @ 1.. = self.journal.unwritten() {
            let redis = self.health.redis();
            tracing::warn!("Redis at {redis} did not confirm the last changes to {buckets} buckets");
        }
    }

    fn status(&self) -> Status {
        let (fault, counters) = (self.health.fault(), &self.counters);
        Status {
            fault_kind: fault.as_ref().map(Fault::kind),
            fault: fault.as_ref().map(Fault::to_string),
            is_broken: self.counters.is_broken.load(Relaxed),
            batching: *self.batching.lock(),
            nodes: self.fleet.nodes(),
            buckets: 0,
            evicted_refused: 0,
            calls: counters.calls.load(Relaxed),
            failed_calls: counters.failed_calls.load(Relaxed),
            doubtful_calls: counters.doubtful_calls.load(Relaxed),
            degraded_claims: counters.degraded_claims.load(Relaxed),
            overflowed_claims: counters.overflowed_claims.load(Relaxed),
            unwritten_buckets: self.journal.unwritten() as u64,
            dropped_writes: self.journal.dropped(),
        }
    }
}
