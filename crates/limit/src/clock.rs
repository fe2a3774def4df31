//! Where the limiter gets the time.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use tokio::time::Instant;

/// A source of time, for tests and for replaying the past.
pub trait Clock: Debug + Send + Sync + 'static {
    /// Microseconds since the Unix epoch.
    fn now_micros(&self) -> u64;
}

/// The wall clock at start-up plus monotonic time since, so that setting the date moves no bucket.
#[derive(Debug)]
pub(crate) struct SteadyClock {
    started: Instant,
    started_micros: u64,
}

impl SteadyClock {
    pub(crate) fn new() -> Self {
        Self::starting_at(UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    pub(crate) fn starting_at(since_epoch: Duration) -> Self {
        Self { started: Instant::now(), started_micros: whole_micros(since_epoch) }
    }
}

impl Clock for SteadyClock {
    fn now_micros(&self) -> u64 {
        self.started_micros + whole_micros(self.started.elapsed())
    }
}

/// A clock that moves only when told to. Clones show the same time.
#[derive(Debug, Clone)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands at this time after the Unix epoch.
    pub fn at(since_epoch: Duration) -> Self {
        Self(Arc::new(AtomicU64::new(whole_micros(since_epoch))))
    }

    /// Moves the clock to this time after the Unix epoch, backward too.
    pub fn set(&self, since_epoch: Duration) {
        self.0.store(whole_micros(since_epoch), Ordering::SeqCst);
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(whole_micros(by), Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn now_micros(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

fn whole_micros(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000).saturating_add(duration.subsec_micros().into())
}

pub(crate) fn micros(duration: Duration) -> f64 {
    whole_micros(duration) as f64
}

pub(crate) fn duration(micros: f64) -> Duration {
    Duration::from_micros(micros as u64)
}
