//! Keeps a line that each request or attempt could cause from flooding the log.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Lets a line into the log at most once in an interval.
#[derive(Debug)]
pub struct Throttle {
    interval: Duration,
    last: Mutex<Option<Instant>>,
}

impl Throttle {
    /// One line in 10 s.
    pub const fn new() -> Self {
        Self::every(Duration::from_secs(10))
    }

    /// One line in this interval.
    pub const fn every(interval: Duration) -> Self {
        Self { interval, last: Mutex::new(None) }
    }

    /// Whether to write the line. If so, the next interval begins.
    pub fn is_due(&self) -> bool {
        let mut last = self.last.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= self.interval);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }

    /// Makes the next line due at once.
    pub fn reset(&self) {
        *self.last.lock() = None;
    }
}

impl Default for Throttle {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_line_is_due_once_in_an_interval_and_after_a_reset() {
        let throttle = Throttle::every(Duration::from_secs(2));
        for is_due in [true, false, true, false] {
            assert_eq!(throttle.is_due(), is_due);
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert!(throttle.is_due());
        throttle.reset();
        assert!(throttle.is_due());
    }
}
