//! Counts by size, in fixed buckets.

use std::time::Duration;

const BUCKETS: usize = 14;

/// The buckets' upper bounds, and how many of what is counted make one exported unit.
pub(crate) struct Scale {
    bounds: [u64; BUCKETS],
    per_unit: f64,
}

/// Microseconds, exported as seconds.
pub(crate) const LATENCY: Scale = Scale {
    bounds: [
        250, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
        10_000_000, 30_000_000,
    ],
    per_unit: 1e6,
};

pub(crate) const BATCH_SIZE: Scale =
    Scale { bounds: [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512], per_unit: 1.0 };

#[derive(Clone, Default)]
pub(crate) struct Histogram {
    /// The last is for what exceeds every bound.
    counts: [u64; BUCKETS + 1],
    sum: u64,
}

impl Histogram {
    pub(crate) fn record(&mut self, scale: &Scale, value: u64) {
        self.counts[scale.bounds.iter().take_while(|bound| **bound < value).count()] += 1;
        self.sum = self.sum.saturating_add(value);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.sum = self.sum.saturating_add(other.sum);
    }

    pub(crate) fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub(crate) fn sum(&self, scale: &Scale) -> f64 {
        self.sum as f64 / scale.per_unit
    }

    pub(crate) fn buckets(&self, scale: &Scale) -> Vec<(f64, u64)> {
        scale.bounds.iter().map(|&bound| bound as f64 / scale.per_unit).zip(self.counts).collect()
    }
}

pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000).saturating_add(duration.subsec_micros().into())
}
