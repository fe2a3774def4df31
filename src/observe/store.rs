//! How the store is doing.

use std::time::Duration;

use super::histogram::{BATCH_SIZE, Histogram, LATENCY, micros};
use super::per_thread::PerThread;

/// Each fault's label, and the words of the store's own account that tell it from the others.
const REASONS: [(&str, &str); 8] = [
    ("timeout", "it did not answer"),
    ("unreachable", "it cannot be reached"),
    ("credentials", "it rejected the username"),
    ("permission", "the Redis user lacks"),
    ("read_only", "it is a read-only"),
    ("out_of_memory", "it is out of memory"),
    ("no_master", "Sentinel knows no"),
    ("other", ""),
];

pub(crate) fn fault_reason(fault: &str) -> &'static str {
    REASONS.iter().find(|(_, words)| fault.starts_with(words)).map_or("other", |reason| reason.0)
}

pub(super) fn fault_reasons() -> impl Iterator<Item = &'static str> {
    REASONS.iter().map(|reason| reason.0)
}

#[derive(Default)]
pub(crate) struct StoreWatch {
    /// Where Redis is. `None` is the memory store.
    pub(crate) redis: Option<String>,
    calls: PerThread<Calls>,
}

#[derive(Default)]
pub(super) struct Calls {
    pub(super) durations: Histogram,
    pub(super) sizes: Histogram,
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

    pub(super) fn calls(&self) -> Calls {
        let mut all = Calls::default();
        self.calls.visit(|calls| {
            all.durations.merge(&calls.durations);
            all.sizes.merge(&calls.sizes);
        });
        all
    }
}
