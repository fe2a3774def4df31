//! What use needs of the place where nodes meet.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};

use crate::fleet::Unavailable;
use crate::limit::{Row, Span};

/// Stored use depends on this number, and on how a key finds its shard.
pub(super) const SHARDS: u8 = 64;

/// A part of a sheet. Shards keep each hash small enough for Redis to free at once, and spread a limit over a Cluster.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shard {
    pub(super) limit: CompactString,
    pub(super) span: Span,
    pub(super) number: u8,
}

pub(super) struct Batch {
    /// Rises with each batch that its node makes.
    pub(super) sequence: u64,
    pub(super) rows: Vec<(CompactString, Row)>,
}

/// With no batch, it only asks whether the shard has all of the node's writes, and keeps it for longer.
#[derive(Clone)]
pub(super) struct Write {
    pub(super) shard: Shard,
    /// The sequence number of the node's batch before this one, or 0.
    pub(super) after: u64,
    pub(super) batch: Option<Arc<Batch>>,
    /// The shard is kept at least until then.
    pub(super) until: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Written {
    /// The batch is in, once, whether this write or an earlier one put it there.
    Done {
        /// The whole row of each of its keys, without details.
        rows: Vec<Row>,
        /// Whether the shard has lost all but its plain totals.
        is_damaged: bool,
    },
    /// Nothing was added, since the shard has only the node's batches up to this one.
    Behind(u64),
}

/// What an index has an entry for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Sheet(Span),
    Node(CompactString),
    /// The sheets that are no longer kept.
    Forgotten,
}

/// When the entry ends, and two numbers. Of two entries for one subject, the highest of each number stands.
pub(super) type Entries = BTreeMap<Subject, [u64; 3]>;
pub(super) type Reply<'s, T> = BoxFuture<'s, Result<T, Unavailable>>;

pub(super) trait UseStore: Sync {
    fn write<'s>(&'s self, writer: &'s str, write: &'s Write, now: u64) -> Reply<'s, Written>;

    /// Some of a shard's keys, and where to go on. 0 is both the start and the end.
    fn keys<'s>(&'s self, shard: &'s Shard, from: u64) -> Reply<'s, (Vec<CompactString>, u64)>;

    fn rows<'s>(&'s self, shard: &'s Shard, keys: &'s [CompactString]) -> Reply<'s, Vec<Option<Row>>>;

    /// Merges entries into a limit's index, and gives what that held before.
    fn exchange<'s>(&'s self, limit: &'s str, entries: &'s Entries, now: u64) -> Reply<'s, Entries>;
}

impl Shard {
    pub(super) fn of(limit: &str, span: Span, key: &str) -> Self {
        Self { limit: limit.into(), span, number: Sha256::digest(key)[0] % SHARDS }
    }
}

pub(super) fn merge(entries: &mut Entries, subject: &Subject, numbers: [u64; 3]) {
    let known = entries.entry(subject.clone()).or_default();
    *known = std::array::from_fn(|position| known[position].max(numbers[position]));
}
