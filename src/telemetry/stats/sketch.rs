//! The most frequent keys of a stream, in fixed memory: the Space-Saving algorithm.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::fast::RandomState;

/// A key with more than one part in this many of the stream is always kept.
const CAPACITY: usize = 64;
const LONGEST_KEY: usize = 512;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

#[derive(Default)]
pub(crate) struct Sketch {
    /// Each entry's hash and estimate, apart from its text so that a scan is short.
    ranks: Vec<(u64, u64)>,
    entries: Vec<Sighting>,
}

#[derive(Clone, Default)]
pub(crate) struct Sighting {
    pub(crate) key: String,
    /// Whether `key` is only the beginning.
    pub(crate) is_cut: bool,
    /// Since the key last entered the sketch, so never too high.
    pub(crate) count: u64,
}

impl Sketch {
    pub(crate) fn record(&mut self, key: &str, count: u64) {
        let hash = HASHER.hash_one(key);
        let known = self.ranks.iter().position(|rank| rank.0 == hash);
        let position = known.unwrap_or_else(|| self.admit(hash, key));
        self.ranks[position].1 += count;
        self.entries[position].count += count;
    }

    /// A newcomer takes over the rarest entry, with its estimate and its buffer.
    fn admit(&mut self, hash: u64, key: &str) -> usize {
        if self.ranks.len() < CAPACITY {
            self.ranks.push((0, 0));
            self.entries.push(Sighting::default());
        }
        let rarest = self.ranks.iter().enumerate().min_by_key(|(_, rank)| rank.1).map_or(0, |found| found.0);
        let entry = &mut self.entries[rarest];
        key[..key.floor_char_boundary(LONGEST_KEY)].clone_into(&mut entry.key);
        (entry.is_cut, entry.count, self.ranks[rarest].0) = (key.len() > LONGEST_KEY, 0, hash);
        rarest
    }

    /// The sum of all that was recorded.
    pub(crate) fn total(&self) -> u64 {
        self.ranks.iter().map(|rank| rank.1).sum()
    }

    pub(crate) fn sightings(&self) -> impl Iterator<Item = (u64, &Sighting)> {
        self.ranks.iter().map(|rank| rank.0).zip(&self.entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frequent_key_outlasts_a_flood_of_rare_ones() {
        let mut sketch = Sketch::default();
        for number in 0..20_000 {
            sketch.record(&if number % 20 == 0 { "often".into() } else { format!("rare-{number}") }, 1);
        }
        let top = sketch.sightings().map(|(_, seen)| seen).max_by_key(|seen| seen.count).unwrap();
        assert_eq!((top.key.as_str(), top.count), ("often", 1000));
        assert_eq!(sketch.sightings().count(), CAPACITY);
    }

    #[test]
    fn a_long_key_is_cut_between_characters() {
        let mut sketch = Sketch::default();
        sketch.record(&"€".repeat(1000), 1);
        let (_, seen) = sketch.sightings().next().unwrap();
        assert_eq!((seen.key.len(), seen.is_cut), (510, true));
    }
}
