//! `concurrency: auto`: this node's view of one upstream, which sets a limit's slots.

mod baselines;
mod search;
#[cfg(test)]
mod simulation;

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use foldhash::fast::FixedState;
use parking_lot::Mutex;

use self::search::Search;

pub(crate) struct Governor {
    pub(crate) slots: Arc<AtomicU64>,
    /// With the requests that passed only because the limit marks.
    in_flight: AtomicU64,
    search: Mutex<Search>,
    /// One moment on a clock that never steps, and on the one that nodes agree on.
    epoch: (Instant, f64),
}

/// A request that the upstream is working on, until its response has ended.
pub(crate) struct InFlight {
    governor: Arc<Governor>,
    binds: bool,
    class: u64,
    others: u64,
    /// Until its latency has been recorded.
    sent: Option<Instant>,
}

/// Segments with digits are taken for ids, so `/users/1` and `/users/2` are one class.
pub(crate) fn class_of(method: &str, path: &str) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    let names = path.split('/').filter(|segment| !segment.contains(|letter: char| letter.is_ascii_digit()));
    [method].into_iter().chain(names).for_each(|part| hasher.write(part.as_bytes()));
    hasher.finish()
}

impl Governor {
    pub(crate) fn new(least: u64, most: u64) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        Self {
            slots: Arc::new(most.into()),
            in_flight: AtomicU64::new(0),
            search: Mutex::new(Search::new((least as f64, most as f64))),
            epoch: (Instant::now(), now),
        }
    }

    /// `binds` is false if the excess passes all the same.
    pub(crate) fn send(self: &Arc<Self>, class: u64, binds: bool) -> InFlight {
        let others = self.in_flight.fetch_add(1, Relaxed);
        InFlight { governor: self.clone(), binds, class, others, sent: Some(Instant::now()) }
    }
}

impl InFlight {
    /// When the response's headers have come, or will not.
    pub(crate) fn answered(&mut self, is_success: bool) {
        let (Some(sent), Governor { slots, search, epoch, .. }) = (self.sent.take(), &*self.governor) else {
            return;
        };
        let (latency, now) = (sent.elapsed().as_secs_f64(), epoch.1 + epoch.0.elapsed().as_secs_f64());
        let mut search = search.lock();
        search.binds = self.binds;
        search.record(self.class, latency, is_success, self.others + 1, now);
        slots.store(search.slots(), Relaxed);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.answered(false);
        self.governor.in_flight.fetch_sub(1, Relaxed);
    }
}
