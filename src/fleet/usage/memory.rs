//! Use as the memory store keeps it. `use.lua` and `sheets.lua` are its twins.

use std::collections::{BTreeMap, HashMap};
use std::future::ready;

use compact_str::CompactString;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::store::{Entries, Reply, Shard, UseStore, Write, Written, merge};
use crate::limit::Row;

/// In all windows of all limits.
const MAX_KEYS: usize = 2_000_000;
const SCAN_STEP: usize = 1000;

#[derive(Clone, Default)]
pub(super) struct Memory {
    pub(super) shards: BTreeMap<Shard, KeptShard>,
    pub(super) indexes: HashMap<CompactString, Entries>,
    keys: usize,
}

#[derive(Clone, Default)]
pub(super) struct KeptShard {
    until: u64,
    rows: IndexMap<CompactString, Row>,
    /// Each node's last sequence number.
    writers: HashMap<CompactString, u64>,
    /// Whether some key found no room.
    is_damaged: bool,
}

fn without_details(row: &Row) -> Row {
    let mut row = row.clone();
    row.rest.iter_mut().for_each(|rest| rest.details.clear());
    row
}

impl Memory {
    pub(super) fn write(&mut self, writer: &str, Write { shard, after, batch, until }: &Write) -> Written {
        let recorded = self.shards.get(shard).and_then(|kept| kept.writers.get(writer)).copied().unwrap_or(0);
        if recorded < *after {
            return Written::Behind(recorded);
        } else if batch.is_none() && !self.shards.contains_key(shard) {
            return Written::Done { rows: Vec::new(), is_damaged: false };
        }
        let kept = self.shards.entry(shard.clone()).or_default();
        kept.until = kept.until.max(*until);
        if let Some(batch) = batch.as_ref().filter(|batch| batch.sequence > recorded) {
            kept.writers.insert(writer.into(), batch.sequence);
            for (key, change) in &batch.rows {
                match kept.rows.get_mut(key) {
                    Some(row) => row.add(change),
                    None if self.keys >= MAX_KEYS => kept.is_damaged = true,
                    None => {
                        kept.rows.entry(key.clone()).or_default().add(change);
                        self.keys += 1;
                    }
                }
            }
        }
        let keys = batch.iter().flat_map(|batch| &batch.rows);
        let rows = keys.map(|(key, _)| kept.rows.get(key).map(without_details).unwrap_or_default());
        Written::Done { rows: rows.collect(), is_damaged: kept.is_damaged }
    }

    pub(super) fn row(&self, shard: &Shard, key: &str) -> Option<Row> {
        self.shards.get(shard)?.rows.get(key).cloned()
    }

    pub(super) fn exchange(&mut self, limit: &str, entries: &Entries, now: u64) -> Entries {
        let index = self.indexes.entry(limit.into()).or_default();
        index.retain(|_, [until, ..]| *until > now);
        let before = index.clone();
        entries.iter().for_each(|(subject, numbers)| merge(index, subject, *numbers));
        before
    }

    pub(super) fn forget(&mut self, now: u64) {
        let ended = self.shards.extract_if(.., |_, shard| shard.until <= now);
        self.keys -= ended.map(|(_, shard)| shard.rows.len()).sum::<usize>();
    }
}

impl UseStore for Mutex<Memory> {
    fn write<'s>(&'s self, writer: &'s str, write: &'s Write, _: u64) -> Reply<'s, Written> {
        Box::pin(ready(Ok(self.lock().write(writer, write))))
    }

    fn keys<'s>(&'s self, shard: &'s Shard, from: u64) -> Reply<'s, (Vec<CompactString>, u64)> {
        let memory = self.lock();
        let rest = memory.shards.get(shard).and_then(|kept| kept.rows.get_range(from as usize..));
        let rest = rest.unwrap_or_default();
        let next = if rest.len() > SCAN_STEP { from + SCAN_STEP as u64 } else { 0 };
        Box::pin(ready(Ok((rest.keys().take(SCAN_STEP).cloned().collect(), next))))
    }

    fn rows<'s>(&'s self, shard: &'s Shard, keys: &'s [CompactString]) -> Reply<'s, Vec<Option<Row>>> {
        let memory = self.lock();
        Box::pin(ready(Ok(keys.iter().map(|key| memory.row(shard, key)).collect())))
    }

    fn exchange<'s>(&'s self, limit: &'s str, entries: &'s Entries, now: u64) -> Reply<'s, Entries> {
        Box::pin(ready(Ok(self.lock().exchange(limit, entries, now))))
    }
}
