//! After how long an endpoint closes an idle connection. A request that cannot be repeated must not meet that moment.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const UNKNOWN: u64 = u64::MAX;
/// No server's limit is shorter.
const ALWAYS_SAFE: Duration = Duration::from_millis(500);
/// Idle times are known only to within two sweeps.
const MARGIN: Duration = Duration::from_millis(750);

/// In milliseconds, as last seen.
pub(super) struct IdleLimit(AtomicU64);

impl IdleLimit {
    pub(super) fn new() -> Self {
        Self(UNKNOWN.into())
    }

    fn get(&self) -> Duration {
        Duration::from_millis(self.0.load(Relaxed))
    }

    pub(super) fn note_close(&self, idle: Duration) {
        self.0.store(idle.as_millis().try_into().unwrap_or(UNKNOWN), Relaxed);
    }

    /// A connection that outlasts the limit shows that the last close had another reason, such as a restart.
    pub(super) fn note_survivor(&self, idle: Duration) {
        if idle.saturating_sub(MARGIN) > self.get() {
            self.0.store(UNKNOWN, Relaxed);
        }
    }

    pub(super) fn is_far_from(&self, idle: Duration) -> bool {
        idle < ALWAYS_SAFE || idle + MARGIN < self.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_learnt_from_a_close_and_unlearnt_from_a_survivor() {
        let limit = IdleLimit::new();
        let safe = || [400, 4000, 4500, 20_000].map(|idle| limit.is_far_from(Duration::from_millis(idle)));
        assert_eq!(safe(), [true; 4]);
        limit.note_close(Duration::from_secs(5));
        assert_eq!(safe(), [true, true, false, false]);
        limit.note_survivor(Duration::from_secs(6));
        assert_eq!(safe(), [true; 4]);
    }
}
