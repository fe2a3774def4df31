//! How the store is doing.

use std::time::Duration;

use tollgate_limit::{Batching, FaultKind, Store};

use crate::telemetry::stats::PerThread;
use crate::telemetry::stats::histogram::{BATCH_SIZE, Histogram, LATENCY, micros};

const REASONS: [(FaultKind, &str); 10] = [
    (FaultKind::Timeout, "timeout"),
    (FaultKind::Unreachable, "unreachable"),
    (FaultKind::Credentials, "credentials"),
    (FaultKind::Permission, "permission"),
    (FaultKind::ReadOnly, "read_only"),
    (FaultKind::OutOfMemory, "out_of_memory"),
    (FaultKind::NoMaster, "no_master"),
    (FaultKind::QueueFull, "queue_full"),
    (FaultKind::TooOld, "too_old"),
    (FaultKind::Other, "other"),
];

const CROWDING_CHECK: Duration = Duration::from_secs(1);
const CROWDING_REPEAT: Duration = Duration::from_secs(60);
const BATCHING_CHECK: Duration = Duration::from_millis(50);

pub(crate) fn fault_reason(fault: FaultKind) -> &'static str {
    REASONS.iter().find(|(kind, _)| *kind == fault).map_or("other", |reason| reason.1)
}

pub(crate) fn fault_reasons() -> impl Iterator<Item = &'static str> {
    REASONS.iter().map(|reason| reason.1)
}

pub(crate) fn batching_name(batching: Batching) -> &'static str {
    match batching {
        Batching::PerServer => "per-server",
        Batching::PerShard => "per-shard",
        _ => "per-key",
    }
}

/// Logs how calls are batched, once the store has found out and whenever that changes.
pub(crate) async fn log_batching(store: Store, redis: String) {
    let mut known = None;
    loop {
        if let Some(batching) = store.status().batching.filter(|&batching| known != Some(batching)) {
            let holds = match batching {
                Batching::PerServer => "one call holds any keys",
                Batching::PerShard => "one call holds the keys of one shard",
                _ => "each call holds one key, which suits a Redis with many shards behind one address",
            };
            tracing::info!("Redis at {redis} is used with {} batching: {holds}", batching_name(batching));
            known = Some(batching);
        }
        tokio::time::sleep(if known.is_some() { 40 * BATCHING_CHECK } else { BATCHING_CHECK }).await;
    }
}

/// Warns while memory is so full of refused clients that some are forgotten.
pub(crate) async fn log_crowding(store: Store) {
    let mut known = 0;
    loop {
        tokio::time::sleep(CROWDING_CHECK).await;
        let count = store.status().evicted_refused;
        if count > known {
            tracing::warn!(
                "the memory store is full of refused keys, so {} that stopped trying were forgotten to let new clients in; \
                 raise tollgate.memory.max-buckets",
                count - known
            );
            known = count;
            tokio::time::sleep(CROWDING_REPEAT).await;
        }
    }
}

#[derive(Default)]
pub(crate) struct StoreWatch {
    /// Where Redis is. `None` is the memory store.
    pub(crate) redis: Option<String>,
    calls: PerThread<Calls>,
}

#[derive(Default)]
pub(crate) struct Calls {
    pub(crate) durations: Histogram,
    pub(crate) sizes: Histogram,
}

impl StoreWatch {
    pub(crate) fn new(redis: Option<String>) -> Self {
        Self { redis, calls: PerThread::default() }
    }

    pub(crate) fn kind(&self) -> &'static str {
        if self.redis.is_some() { "redis" } else { "memory" }
    }

    pub(crate) fn record_call(&self, duration: Duration, operations: usize) {
        self.calls.update(|calls| {
            calls.durations.record(&LATENCY, micros(duration));
            calls.sizes.record(&BATCH_SIZE, operations as u64);
        });
    }

    pub(crate) fn calls(&self) -> Calls {
        let mut all = Calls::default();
        self.calls.visit(|calls| {
            all.durations.merge(&calls.durations);
            all.sizes.merge(&calls.sizes);
        });
        all
    }
}
