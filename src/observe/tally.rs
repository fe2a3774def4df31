//! Counts of what one limit has decided.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::limiting::Fate;

#[derive(Default)]
pub(crate) struct Tally {
    passed: AtomicU64,
    refused: AtomicU64,
}

impl Tally {
    pub(crate) fn record(&self, fate: Fate, _key: Option<&str>) {
        match fate {
            Fate::Passed => self.passed.fetch_add(1, Relaxed),
            Fate::Refused => self.refused.fetch_add(1, Relaxed),
            _ => 0,
        };
    }
}
