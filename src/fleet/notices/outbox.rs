//! Where nodes agree on who sends a notice, and where it waits if its node dies.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use compact_str::CompactString;
use parking_lot::Mutex;

use super::notice::{Notice, NoticeId};
use super::remembered::Remembered;
use crate::fleet::Unavailable;

/// The most notices that one limit's outbox takes. Further ones wait on their nodes.
pub(super) const MAX_FILED: usize = 100_000;
/// How many unclaimed notices a node takes at a time.
pub(super) const MAX_LISTED: usize = 100;
const MAX_REMEMBERED: usize = 2_000_000;

/// A change to a notice's record. Making it twice is harmless.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Write {
    /// Stores it for any node to claim, unless it is there.
    File,
    /// Makes it this node's until then, unless another's claim stands. A time in the past gives a claim up.
    Claim { until: u64 },
    /// Removes it, and remembers that it was sent.
    Finish,
    /// Removes it unsent.
    Discard,
}

/// A notice's record after a write.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Status {
    /// The write was made, and the notice is not known to be sent.
    Written,
    /// Another node's claim stands.
    Taken,
    Sent,
}

pub(super) trait Outbox {
    async fn write(
        &self,
        notice: &Arc<Notice>,
        write: Write,
        node: &str,
        now: u64,
    ) -> Result<Status, Unavailable>;

    /// Some of a limit's notices that no node has a claim on.
    async fn unclaimed(&self, limit: &str, now: u64) -> Result<Vec<Arc<Notice>>, Unavailable>;
}

/// The memory store's outbox.
#[derive(Default)]
pub(super) struct MemoryOutbox(pub(super) Mutex<Records>);

#[derive(Clone, Default)]
pub(super) struct Records {
    pub(super) unsent: HashMap<CompactString, BTreeMap<NoticeId, Record>>,
    sent: Remembered<MAX_REMEMBERED>,
}

#[derive(Clone)]
pub(super) struct Record {
    notice: Arc<Notice>,
    claimant: CompactString,
    claimed_until: u64,
}

impl Outbox for MemoryOutbox {
    async fn write(
        &self,
        notice: &Arc<Notice>,
        write: Write,
        node: &str,
        now: u64,
    ) -> Result<Status, Unavailable> {
        let Records { unsent, sent } = &mut *self.0.lock();
        let unsent = unsent.entry(notice.limit.clone()).or_default();
        if write == Write::Finish {
            sent.insert(notice, now);
        }
        if sent.contains(notice.id) {
            unsent.remove(&notice.id);
            return Ok(Status::Sent);
        }
        let is_taken = unsent.get(&notice.id).is_some_and(|it| it.claimed_until > now && it.claimant != node);
        let record = |claimed_until| Record { notice: notice.clone(), claimant: node.into(), claimed_until };
        match write {
            _ if is_taken => return Ok(Status::Taken),
            Write::File if unsent.len() >= MAX_FILED => {}
            Write::File => _ = unsent.entry(notice.id).or_insert_with(|| record(0)),
            Write::Claim { until } => _ = unsent.insert(notice.id, record(until)),
            Write::Finish | Write::Discard => _ = unsent.remove(&notice.id),
        }
        Ok(Status::Written)
    }

    async fn unclaimed(&self, limit: &str, now: u64) -> Result<Vec<Arc<Notice>>, Unavailable> {
        let records = self.0.lock();
        let unsent = records.unsent.get(limit).into_iter().flat_map(BTreeMap::values);
        Ok(unsent.filter(|it| it.claimed_until <= now).take(MAX_LISTED).map(|it| it.notice.clone()).collect())
    }
}
