//! The pause before a retry.

use std::time::Duration;

/// The most that is taken off a pause at random, so that nodes which failed together do not retry together.
const JITTER: f64 = 0.25;

/// Pauses that double from the first to the longest.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// No pause exceeds `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// Pauses that do not grow.
    pub const fn steady(pause: Duration) -> Self {
        Self::new(pause, pause)
    }

    /// How long to wait, when this many retries have failed already.
    pub fn pause(&self, retries: u32) -> Duration {
        let full = self.first.saturating_mul(2_u32.saturating_pow(retries)).min(self.longest);
        full.saturating_sub(full.mul_f64(JITTER * fastrand::f64()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_are_spread_below_it() {
        fastrand::seed(1);
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
        for (retries, seconds) in [(0, 1), (1, 2), (3, 8), (4, 10), (u32::MAX, 10)] {
            let (full, pauses) = (Duration::from_secs(seconds), [(); 20].map(|()| backoff.pause(retries)));
            assert!(pauses.iter().all(|pause| (full * 3 / 4..=full).contains(pause)), "{pauses:?}");
            assert_ne!(pauses[0], pauses[1]);
        }
    }
}
