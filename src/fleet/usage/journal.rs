//! The use that this node has to write, and what it has written lately. It does no I/O.
//!
//! A shard takes a node's batch only if it has the one before. So a batch counts once however often it is sent, and a
//! store that has gone back in time says how far, and is sent the rest again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::IndexMap;

use super::store::{Batch, Shard, Write, Written};
use crate::limit::{Sighting, Use};

const SECOND: u64 = 1_000_000;
/// A store may lose a minute of writes, and it takes a few seconds to find that out.
const RETAINED_FOR: u64 = 65 * SECOND;
const CHECK_EVERY: u64 = SECOND;
/// For shards that the node could not write again, but can still report the loss of.
const CHECK_OLD_EVERY: u64 = 10 * SECOND;
/// With these, Redis spends about 10 ms on one round, however much is waiting.
const KEYS_IN_BATCH: usize = 100;
const WRITES_IN_ROUND: usize = 64;
const MAX_UNWRITTEN: usize = 1_000_000;
const MAX_RETAINED: usize = 1_000_000;
/// Beyond this many shards, those with nothing to write again are no longer checked.
const MAX_WATCHED: usize = 4096;

#[derive(Default)]
pub(super) struct Journal {
    logs: BTreeMap<Shard, Log>,
    sequence: u64,
    /// Rows that no store has confirmed, and those that one has.
    unwritten: usize,
    retained: usize,
    /// The memory store cannot lose anything.
    is_store_safe: bool,
}

#[derive(Default)]
struct Log {
    until: u64,
    waiting: IndexMap<CompactString, Use>,
    /// The oldest first, each with when it was last confirmed.
    batches: VecDeque<(Arc<Batch>, u64)>,
    /// How many of them the store is thought to have.
    stored: usize,
    /// The sequence number of the batch before them, and when that was confirmed.
    released: (u64, u64),
    /// What came with the rows of the last batch, until that is first confirmed.
    notes: Option<Vec<Note>>,
    checked_at: u64,
    /// Whether it waits for the next attempt, so that a server that is away holds up no other.
    is_resting: bool,
}

/// What the node knew of a key when it made a row.
#[derive(Clone, Copy)]
pub(super) struct Note {
    pub(super) allowance: Option<u64>,
    pub(super) sighting: Sighting,
}

pub(super) enum Receipt {
    /// One note for each of the batch's rows.
    First(Vec<Note>),
    /// The batch had been lost, and is in again.
    Again,
    Nothing,
    /// The store has gone back to some time after `since`.
    Lost {
        since: u64,
        is_recoverable: bool,
    },
}

impl Log {
    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.batches.is_empty()
    }

    /// The sequence number of the last batch that the store is thought to have, and when that was confirmed.
    fn last_stored(&self) -> (u64, u64) {
        let last = self.stored.checked_sub(1).and_then(|position| self.batches.get(position));
        last.map_or(self.released, |(batch, time)| (batch.sequence, *time))
    }

    fn has_work(&self, now: u64) -> bool {
        let pause = if self.batches.is_empty() { CHECK_OLD_EVERY } else { CHECK_EVERY };
        self.stored < self.batches.len() || !self.waiting.is_empty() || self.checked_at + pause <= now
    }

    fn cut_batch(&mut self, sequence: u64) {
        let taken = self.waiting.drain(self.waiting.len().saturating_sub(KEYS_IN_BATCH)..);
        let split = |(key, Use { row, allowance, sighting })| ((key, row), Note { allowance, sighting });
        let (rows, notes) = taken.map(split).unzip();
        self.batches.push_back((Arc::new(Batch { sequence, rows }), 0));
        self.notes = Some(notes);
    }

    /// How many of its rows are unwritten, and how many retained.
    fn counts(&self) -> (usize, usize) {
        let unconfirmed = self.notes.as_ref().map_or(0, Vec::len);
        let batched: usize = self.batches.iter().map(|(batch, _)| batch.rows.len()).sum();
        (self.waiting.len() + unconfirmed, batched - unconfirmed)
    }
}

impl Journal {
    pub(super) fn new(is_store_safe: bool) -> Self {
        Self { is_store_safe, ..Self::default() }
    }

    /// The rows that the store is not known to have.
    pub(super) fn unwritten(&self) -> usize {
        let lost = |log: &Log| {
            let batches = log.batches.iter().skip(log.stored).map(|(batch, _)| batch.rows.len());
            batches.sum::<usize>().saturating_sub(log.notes.as_ref().map_or(0, Vec::len))
        };
        self.unwritten + self.logs.values().map(lost).sum::<usize>()
    }

    /// False if there is no room for it.
    pub(super) fn add(&mut self, shard: Shard, until: u64, key: CompactString, used: Use) -> bool {
        let log = self.logs.entry(shard).or_default();
        log.until = log.until.max(until);
        match log.waiting.get_mut(&key) {
            Some(known) => known.add(&used),
            None if self.unwritten >= MAX_UNWRITTEN => return false,
            None => {
                log.waiting.insert(key, used);
                self.unwritten += 1;
            }
        }
        true
    }

    /// Has every shard checked at the next attempt.
    pub(super) fn doubt_all(&mut self) {
        self.logs.values_mut().for_each(|log| log.checked_at = 0);
    }

    /// Lets every shard be tried once more.
    pub(super) fn begin_attempt(&mut self, now: u64) {
        let mut surplus =
            if self.is_store_safe { usize::MAX } else { self.logs.len().saturating_sub(MAX_WATCHED) };
        self.logs.retain(|_, log| {
            log.is_resting = false;
            let is_surplus = surplus > 0 && log.is_idle();
            surplus -= usize::from(is_surplus);
            if log.until <= now {
                let (unwritten, retained) = log.counts();
                (self.unwritten, self.retained) = (self.unwritten - unwritten, self.retained - retained);
            }
            log.until > now && !is_surplus
        });
    }

    /// What to send next. A write that gets no answer comes again in the next attempt.
    pub(super) fn writes(&mut self, now: u64) -> Vec<Write> {
        let ready = self.logs.iter_mut().filter(|(_, log)| !log.is_resting && log.has_work(now));
        let write = |(shard, log): (&Shard, &mut Log)| {
            log.is_resting = true;
            if log.stored == log.batches.len() && !log.waiting.is_empty() {
                self.sequence += 1;
                log.cut_batch(self.sequence);
            }
            let batch = log.batches.get(log.stored).map(|(batch, _)| batch.clone());
            Write { shard: shard.clone(), after: log.last_stored().0, batch, until: log.until }
        };
        ready.take(WRITES_IN_ROUND).map(write).collect()
    }

    /// Takes the answer to the last write that it gave for that shard.
    pub(super) fn confirm(&mut self, write: &Write, written: &Written, now: u64) -> Receipt {
        let Some(log) = self.logs.get_mut(&write.shard) else { return Receipt::Nothing };
        (log.is_resting, log.checked_at) = (false, now);
        if let Written::Behind(recorded) = *written {
            let is_recoverable = recorded >= log.released.0;
            if !is_recoverable {
                log.released = (recorded, 0);
            }
            log.stored = log.batches.iter().take_while(|(batch, _)| batch.sequence <= recorded).count();
            return Receipt::Lost { since: log.last_stored().1, is_recoverable };
        }
        let mut receipt = Receipt::Nothing;
        if let Some((_, time)) = log.batches.get_mut(log.stored).filter(|_| write.batch.is_some()) {
            (*time, receipt) = (now, Receipt::Again);
            log.stored += 1;
            if let Some(notes) = log.notes.take_if(|_| log.stored == log.batches.len()) {
                (self.unwritten, self.retained) = (self.unwritten - notes.len(), self.retained + notes.len());
                receipt = Receipt::First(notes);
            }
        }
        // Only an answer lets batches go, so an outage of any length releases none.
        while let Some((batch, time)) = log.batches.front().filter(|_| log.stored > 0)
            && (self.is_store_safe || self.retained > MAX_RETAINED || time + RETAINED_FOR <= now)
        {
            (log.released, self.retained) = ((batch.sequence, *time), self.retained - batch.rows.len());
            log.stored -= 1;
            log.batches.pop_front();
        }
        receipt
    }
}
