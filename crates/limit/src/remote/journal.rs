//! What Redis has yet to hear of, summed by bucket: spending decided here, refunds, true costs and freed slots.

mod entry;
mod pace;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tollgate_outbound::Throttle;

use super::LOG_INTERVAL;
use super::units::{CallId, LaneId, RedisTime};
use crate::claim::Bucket;
use crate::memory::{ByFingerprint, Fingerprint};
pub(super) use entry::{JournalEntry, SlotChange, Write};

const PARTS: usize = 32;
/// The most memory that the journal takes, in bytes.
const BUDGET: usize = 64 << 20;

pub(super) struct Journal {
    parts: Box<[Mutex<Part>]>,
    /// The number of entries, so that a lookup in an empty journal takes no lock.
    entries: AtomicUsize,
    dropped: AtomicU64,
    warning: Throttle,
}

#[derive(Default)]
struct Part {
    entries: ByFingerprint<JournalEntry>,
    bytes: usize,
    unwritten: usize,
}

impl Default for Journal {
    fn default() -> Self {
        let parts = (0..PARTS).map(|_| Mutex::default()).collect();
        Self {
            parts,
            entries: AtomicUsize::new(0),
            dropped: AtomicU64::new(0),
            warning: Throttle::every(LOG_INTERVAL),
        }
    }
}

impl Journal {
    fn part(&self, fingerprint: Fingerprint) -> &Mutex<Part> {
        &self.parts[fingerprint.index(PARTS)]
    }

    /// Returns the bucket's hash slot if it now has something to send. A full journal takes no more buckets.
    pub(super) fn add(
        &self,
        bucket: &Bucket,
        hash_slot: impl FnOnce() -> u16,
        change: impl FnOnce(&mut JournalEntry),
    ) -> Option<u16> {
        let mut part = self.part(bucket.fingerprint).lock();
        // Those that are in have room to grow, so that a flood of new keys does not cost them their counts.
        let room = if part.entries.contains_key(&bucket.fingerprint) { BUDGET } else { BUDGET / 8 * 7 };
        if part.bytes >= room / PARTS {
            drop(part);
            self.count_dropped(1, "the journal is full");
            return None;
        }
        let index = self.open(&mut part, bucket, hash_slot);
        self.change(&mut part, index, |entry| {
            change(entry);
            entry.unsent_in()
        })
    }

    /// Adds a change even to a full journal. It is for changes whose number is bounded by the calls on their way.
    pub(super) fn add_anyway(
        &self,
        bucket: &Bucket,
        hash_slot: impl FnOnce() -> u16,
        change: impl FnOnce(&mut JournalEntry),
    ) {
        let mut part = self.part(bucket.fingerprint).lock();
        let index = self.open(&mut part, bucket, hash_slot);
        self.change(&mut part, index, change);
    }

    /// `None` if the journal has nothing on this bucket.
    pub(super) fn update<T>(
        &self,
        fingerprint: Fingerprint,
        change: impl FnOnce(&mut JournalEntry) -> T,
    ) -> Option<T> {
        if self.entries.load(Relaxed) == 0 {
            return None;
        }
        let mut part = self.part(fingerprint).lock();
        let index = part.entries.get_index_of(&fingerprint)?;
        Some(self.change(&mut part, index, change))
    }

    fn open(&self, part: &mut Part, bucket: &Bucket, hash_slot: impl FnOnce() -> u16) -> usize {
        let place = part.entries.entry(bucket.fingerprint);
        let index = place.index();
        place.or_insert_with(|| {
            let entry = JournalEntry::new(bucket.clone(), hash_slot());
            self.entries.fetch_add(1, Relaxed);
            part.bytes += entry.size();
            entry
        });
        index
    }

    fn change<T>(&self, part: &mut Part, index: usize, change: impl FnOnce(&mut JournalEntry) -> T) -> T {
        let entry = &mut part.entries[index];
        part.bytes -= entry.size();
        part.unwritten -= usize::from(entry.is_unwritten());
        let result = change(entry);
        if entry.is_unwritten() || entry.kept_until.is_some() {
            part.bytes += entry.size();
            part.unwritten += usize::from(entry.is_unwritten());
        } else {
            part.entries.swap_remove_index(index);
            self.entries.fetch_sub(1, Relaxed);
        }
        result
    }

    /// Takes back the writes of a call that did not run. Returns the bucket's hash slot if it has something to send.
    pub(super) fn restore(
        &self,
        fingerprint: Fingerprint,
        call: CallId,
        was_refused: bool,
        now: RedisTime,
    ) -> Option<u16> {
        let (dropped, hash_slot) =
            self.update(fingerprint, |entry| (entry.restore(call, was_refused, now), entry.unsent_in()))?;
        if dropped > 0 {
            self.count_dropped(dropped, "Redis keeps refusing them");
        }
        hash_slot
    }

    /// Slots of this bucket that other lanes are freeing. A claim that repeats them cannot overtake them.
    pub(super) fn leaves_elsewhere(&self, fingerprint: Fingerprint, lane: LaneId) -> Vec<Write> {
        self.update(fingerprint, |entry| entry.leaves_elsewhere(lane)).unwrap_or_default()
    }

    /// Forgets what no longer counts. Returns the buckets that have something to send, and their hash slots.
    pub(super) fn sweep(&self, now: RedisTime) -> Vec<(Fingerprint, u16)> {
        let mut unsent = Vec::new();
        for part in &self.parts {
            let mut part = part.lock();
            let is_crowded = part.bytes >= BUDGET / PARTS / 2;
            for index in (0..part.entries.len()).rev() {
                self.change(&mut part, index, |entry| {
                    entry.age(now);
                    entry.kept_until.take_if(|until| is_crowded || *until <= now);
                    unsent.extend(entry.unsent_in().map(|hash_slot| (entry.bucket().fingerprint, hash_slot)));
                });
            }
            let needed = 2 * part.entries.len();
            part.entries.shrink_to(needed.max(16));
        }
        unsent
    }

    pub(super) fn unwritten(&self) -> usize {
        self.parts.iter().map(|part| part.lock().unwritten).sum()
    }

    pub(super) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    fn count_dropped(&self, writes: usize, reason: &str) {
        let total = self.dropped.fetch_add(writes as u64, Relaxed) + writes as u64;
        if self.warning.is_due() {
            tracing::warn!("some changes to limits will never reach Redis, because {reason}; {total} so far");
        }
    }
}
