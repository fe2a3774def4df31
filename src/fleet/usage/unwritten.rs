//! Use that Redis has yet to confirm. A shard has one batch on its way at a time, and sends that same batch until it
//! is confirmed, so that a sequence number is enough for it to count once.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::SheetId;
use crate::limit::{Metering, Sheet, Use};

/// Stored use depends on this number, and on how a key finds its shard.
pub(super) const SHARDS: u8 = 64;
/// With these, Redis spends about 10 ms on one round, however much is waiting.
const KEYS_IN_BATCH: usize = 100;
const BATCHES_IN_ROUND: usize = 64;
const MAX_KEYS: usize = 1_000_000;

#[derive(Default)]
pub(super) struct Unwritten {
    shards: BTreeMap<(SheetId, u8), Shard>,
    keys: usize,
    sequence: u64,
}

struct Shard {
    metering: Arc<Metering>,
    waiting: IndexMap<CompactString, Use>,
    sent: Option<Arc<Batch>>,
    /// Whether it waits for the next attempt, so that a server that is away holds up no other.
    is_resting: bool,
}

pub(super) struct Batch {
    pub(super) sheet: SheetId,
    pub(super) shard: u8,
    pub(super) sequence: u64,
    pub(super) metering: Arc<Metering>,
    pub(super) keys: Vec<(CompactString, Use)>,
}

impl Shard {
    fn len(&self) -> usize {
        self.waiting.len() + self.sent.as_ref().map_or(0, |batch| batch.keys.len())
    }
}

impl Unwritten {
    pub(super) fn len(&self) -> usize {
        self.keys
    }

    /// Returns how many keys found no room.
    pub(super) fn add(&mut self, id: SheetId, Sheet { metering, keys, .. }: Sheet) -> u64 {
        let mut dropped = 0;
        for (key, used) in keys {
            let shard =
                self.shards.entry((id.clone(), Sha256::digest(&key)[0] % SHARDS)).or_insert_with(|| Shard {
                    metering: metering.clone(),
                    waiting: IndexMap::new(),
                    sent: None,
                    is_resting: false,
                });
            match shard.waiting.get_mut(&key) {
                Some(known) => known.add(used),
                None if self.keys >= MAX_KEYS => dropped += 1,
                None => {
                    shard.waiting.insert(key, used);
                    self.keys += 1;
                }
            }
        }
        dropped
    }

    /// What to send next. A batch that goes unconfirmed comes again only when an attempt begins.
    pub(super) fn batches(&mut self, now: u64, begins_attempt: bool) -> Vec<Arc<Batch>> {
        let is_over = |((_, start, end), _): &(SheetId, u8), shard: &mut Shard| {
            shard.len() == 0 || shard.metering.kept_until(&(*start..*end)) <= now
        };
        self.keys -= self.shards.extract_if(.., is_over).map(|(_, shard)| shard.len()).sum::<usize>();
        self.shards.values_mut().for_each(|shard| shard.is_resting &= !begins_attempt);
        let ready = self.shards.iter_mut().filter(|(_, shard)| !shard.is_resting).take(BATCHES_IN_ROUND);
        let batch = |((sheet, index), shard): (&(SheetId, u8), &mut Shard)| {
            shard.is_resting = true;
            let sent = shard.sent.get_or_insert_with(|| {
                self.sequence += 1;
                let keys = shard.waiting.drain(shard.waiting.len().saturating_sub(KEYS_IN_BATCH)..).collect();
                let metering = shard.metering.clone();
                Arc::new(Batch {
                    sheet: sheet.clone(),
                    shard: *index,
                    sequence: self.sequence,
                    metering,
                    keys,
                })
            });
            sent.clone()
        };
        ready.map(batch).collect()
    }

    pub(super) fn confirm(&mut self, batch: &Batch) {
        if let Some(shard) = self.shards.get_mut(&(batch.sheet.clone(), batch.shard)) {
            self.keys -= shard.sent.take().map_or(0, |sent| sent.keys.len());
            shard.is_resting = false;
        }
    }
}
