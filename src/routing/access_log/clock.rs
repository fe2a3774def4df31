//! One clock for the access log and the memory store, so that a replay sees the very times that the store saw.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Instant, UNIX_EPOCH};

use tollgate_limit::Clock;

use crate::telemetry::stats::histogram::micros;

static ORIGIN: LazyLock<(Instant, u64)> =
    LazyLock::new(|| (Instant::now(), micros(UNIX_EPOCH.elapsed().unwrap_or_default())));

thread_local! {
    static PINNED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Microseconds since the Unix epoch. Setting the date does not move it.
#[derive(Debug)]
pub(crate) struct LogClock;

impl LogClock {
    pub(super) fn read() -> u64 {
        ORIGIN.1 + micros(ORIGIN.0.elapsed())
    }

    /// Reads the time, and has the store's next reading on this thread give the same.
    pub(crate) fn pin() -> u64 {
        let now = Self::read();
        PINNED.set(Some(now));
        now
    }
}

impl Clock for LogClock {
    fn now_micros(&self) -> u64 {
        PINNED.take().unwrap_or_else(Self::read)
    }
}
