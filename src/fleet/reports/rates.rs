//! Turning a node's totals into rates.

use std::collections::{HashMap, VecDeque};

use compact_str::CompactString;
use indexmap::IndexMap;
use tokio::time::Instant;

use super::{Counts, PUBLISH_EVERY, Report};

/// Rates are averages since this many reports ago.
const SPAN: usize = 2;

type Totals = HashMap<String, IndexMap<CompactString, u64>>;

/// The totals of the latest reports, the oldest first.
#[derive(Default)]
pub(super) struct Rates(VecDeque<(Instant, Totals)>);

impl Rates {
    pub(super) fn note(&mut self, report: &Report, now: Instant) {
        let totals = report.limits.iter().map(|(name, counts)| (name.clone(), counts.totals.clone()));
        self.0.push_back((now, totals.collect()));
        if self.0.len() > SPAN + 1 {
            self.0.pop_front();
        }
    }

    /// For each second, by outcome. Those that are 0 are left out.
    pub(super) fn of(&self, limit: &str, counts: &Counts, now: Instant) -> IndexMap<CompactString, f64> {
        let Some((then, before)) = self.0.front() else { return IndexMap::new() };
        let (before, seconds) = (before.get(limit), (now - *then).max(PUBLISH_EVERY).as_secs_f64());
        let rate = |(name, count): (&CompactString, &u64)| {
            let more = count.saturating_sub(*before.and_then(|before| before.get(name)).unwrap_or(&0));
            (more > 0).then(|| (name.clone(), (100.0 * more as f64 / seconds).round() / 100.0))
        };
        counts.totals.iter().filter_map(rate).collect()
    }
}
