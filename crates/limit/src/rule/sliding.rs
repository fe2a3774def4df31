//! The sliding window: a log of charges, merged when it grows so that its size stays bounded.

use super::{Rule, Ruling, Verb};

/// Up to this many charges keep their own times.
const EXACT_ENTRIES: usize = 16;
/// Later ones merge within slices of a window, each counting until the last of its slice does.
pub(super) const SLICES: f64 = 10.0;
/// Only a long queue or a changed period gets here. Merging into a later time never admits more.
const MAX_ENTRIES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Slice {
    at: f64,
    count: f64,
}

/// Oldest first. Entries in the future are queued work.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Log(Vec<Slice>);

impl Log {
    pub(super) fn decode(words: &[[u8; 8]]) -> Self {
        let (pairs, _) = words.as_chunks::<2>();
        Self(
            pairs
                .iter()
                .map(|pair| pair.map(f64::from_le_bytes))
                .map(|[at, count]| Slice { at, count })
                .collect(),
        )
    }

    pub(super) fn apply(&mut self, rule: &Rule, verb: Verb, now: f64) -> Ruling {
        self.0.retain(|entry| entry.at > now - rule.period);
        let mut ruling = Ruling::default();
        match verb {
            Verb::Take { cost, max_wait, .. } => ruling = self.take(rule, cost, max_wait, now),
            Verb::Adjust { tokens, .. } if tokens < 0.0 => _ = self.record(rule, -tokens, now),
            Verb::Adjust { tokens, mark } | Verb::Cancel { cost: tokens, mark }
                if mark == 0.0 || mark > now - rule.period =>
            {
                self.forgive(tokens, mark);
            }
            Verb::Charge(charge) if charge.mark > now - rule.period => {
                let tokens = rule.within_cap(&charge, self.total());
                if tokens > 0.0 {
                    self.insert(rule, tokens, charge.mark);
                }
            }
            _ => {}
        }
        ruling.remaining = (rule.burst - self.total()).max(0.0);
        ruling.reset = self.0.last().map_or(0.0, |last| last.at + rule.period - now);
        ruling
    }

    fn total(&self) -> f64 {
        self.0.iter().fold(0.0, |total, entry| total + entry.count)
    }

    fn take(&mut self, rule: &Rule, cost: f64, max_wait: f64, now: f64) -> Ruling {
        let (mut total, mut ready) = (self.total(), now);
        for entry in &self.0 {
            if cost <= rule.burst - total {
                break;
            }
            total -= entry.count;
            ready = entry.at + rule.period;
        }
        let wait = ready - now;
        if wait > max_wait {
            return Ruling::refusal(wait - max_wait);
        }
        Ruling { wait, mark: self.record(rule, cost, ready), ..Ruling::default() }
    }

    /// Returns the time that the charge was filed under.
    fn record(&mut self, rule: &Rule, count: f64, at: f64) -> f64 {
        let length = self.0.len();
        let at = self.0.last().map_or(at, |last| last.at.max(at));
        match self.0.last_mut() {
            _ if count == 0.0 => {}
            Some(last)
                if last.at == at
                    || length >= MAX_ENTRIES
                    || (length >= EXACT_ENTRIES && rule.counts_together(last.at, at)) =>
            {
                *last = Slice { at, count: last.count + count };
            }
            _ => self.0.push(Slice { at, count }),
        }
        at
    }

    /// Files a charge under its own time, among later ones.
    fn insert(&mut self, rule: &Rule, count: f64, at: f64) {
        let (length, next) = (self.0.len(), self.0.partition_point(|entry| entry.at < at));
        let merges = |entry: &Slice| length >= EXACT_ENTRIES && rule.counts_together(entry.at, at);
        if next == length {
            self.record(rule, count, at);
        } else if self.0[next].at == at || length >= MAX_ENTRIES || merges(&self.0[next]) {
            self.0[next].count += count;
        } else if next > 0 && merges(&self.0[next - 1]) {
            self.0[next - 1] = Slice { at, count: self.0[next - 1].count + count };
        } else {
            self.0.insert(next, Slice { at, count });
        }
    }

    fn forgive(&mut self, mut tokens: f64, mark: f64) {
        for entry in self.0.iter_mut().filter(|entry| entry.at >= mark) {
            let part = entry.count.min(tokens);
            entry.count -= part;
            tokens -= part;
        }
        self.0.retain(|entry| entry.count > 0.0);
    }
}
