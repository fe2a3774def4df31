//! A node's copy of the map, and what it knows of the store's.

use std::cmp::Ordering;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use compact_str::CompactString;

use super::record::LONGEST_UNDO;
use super::store::{BATCH, Mark, Reply, Request, Status, Write};
use super::{Book, Id, Record};

/// In microseconds from the store's last reply. It is less than a node waits for the next.
const TIME_TO_WRITE: u64 = 750_000;
/// A node that can read but not write leaves the rest for the others to remove.
const MAX_OBSOLETE: usize = 2_000_000;

#[derive(Default)]
pub(in crate::fleet) struct Replica {
    pub(in crate::fleet) book: Book,
    node: CompactString,
    writes: u64,
    highest_stamp: u64,
    /// The store's time at its last reply.
    now: u64,
    /// The same when this node last had read all, if it ever has.
    in_step_at: Option<u64>,
    seen: Option<Mark>,
    read: u64,
    /// The ids whose record the store is not known to have.
    unconfirmed: BTreeSet<Arc<Id>>,
    /// Records that the store may have, and that are replaced or have lapsed.
    obsolete: VecDeque<Arc<str>>,
    /// Whether the store has been behind, and the log has yet to say what came of that.
    was_behind: bool,
    has_read_all: bool,
}

impl Replica {
    pub(super) fn new(node: &str) -> Self {
        Self { node: node.into(), ..Self::default() }
    }

    pub(super) fn now(&self) -> u64 {
        self.now
    }

    pub(super) fn has_read_all(&self) -> bool {
        self.has_read_all
    }

    pub(super) fn is_all_stored(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    /// The stamp and node of a record that is made now.
    pub(super) fn next_version(&self) -> (u64, &str) {
        (self.now.max(self.highest_stamp.saturating_add(1)), &self.node)
    }

    pub(super) fn request(&mut self, write: Option<Write>) -> Request {
        self.writes += u64::from(write.is_some());
        let write = write.map(|write| Write {
            token: format!("{}.{}", self.node, self.writes),
            deadline: self.now + TIME_TO_WRITE,
            ..write
        });
        Request { seen: self.seen.clone(), read: self.read, write }
    }

    pub(super) fn absorb(&mut self, request: &Request, reply: Reply) -> Status {
        self.now = reply.now;
        if self.in_step_at.take_if(|then| reply.now.saturating_sub(*then) > LONGEST_UNDO).is_some() {
            self.start_afresh();
            return reply.status;
        }
        if reply.status == Status::Behind {
            self.doubt_the_store();
            return reply.status;
        }
        let write = request.write.as_ref().filter(|_| reply.status == Status::Done);
        for text in write.iter().flat_map(|write| &write.remove) {
            self.obsolete.pop_front_if(|first| first == text);
        }
        for text in write.iter().flat_map(|write| write.add.iter().cloned()).chain(reply.records) {
            Record::parse(text).into_iter().for_each(|record| self.merge(record, true));
        }
        self.has_read_all = reply.head.as_ref().is_none_or(|head| head.position == reply.read);
        (self.seen, self.read) = (reply.head, reply.read);
        self.book.advance(reply.now);
        if self.has_read_all {
            self.in_step_at = Some(reply.now);
            self.forget_lapsed();
        }
        self.obsolete.truncate(MAX_OBSOLETE);
        reply.status
    }

    /// Reads everything again. What does not turn up is written back.
    fn doubt_the_store(&mut self) {
        (self.seen, self.read, self.has_read_all, self.was_behind) = (None, 0, false, true);
        self.unconfirmed = self.book.records().map(|record| record.id.clone()).collect();
        self.obsolete.clear();
    }

    /// The others have forgotten what was undone meanwhile. Grants and purchases are never undone, so they stay.
    fn start_afresh(&mut self) {
        tracing::warn!(
            "this node has not read the overrides for 7 days, so it drops its own and takes Redis's"
        );
        let ids = self.book.records().map(|record| record.id.clone());
        for id in ids.filter(|id| id.kind.is_override()).collect::<Vec<_>>() {
            self.book.remove(&id);
        }
        self.doubt_the_store();
    }

    /// It goes by the store's clock, so that a node whose own is wrong removes nothing early.
    fn forget_lapsed(&mut self) {
        while let Some(record) = self.book.take_lapsed(self.now) {
            self.unconfirmed.remove(&record.id);
            self.obsolete.push_back(record.text);
        }
    }

    /// Takes in a record that the store does not have yet.
    pub(super) fn enter(&mut self, record: Record) {
        self.merge(record.sealed(), false);
    }

    /// Has every node keep a record for longer.
    pub(in crate::fleet) fn prolong(&mut self, id: &Id, keep: u64) {
        if let Some(record) = self.book.record(id).filter(|record| record.keep < keep) {
            self.enter(Record { keep, ..record.clone() });
        }
    }

    fn merge(&mut self, record: Record, is_stored: bool) {
        self.highest_stamp = self.highest_stamp.max(record.stamp);
        let (id, own) = (record.id.clone(), self.book.record(&record.id));
        let order = own.map_or(Ordering::Greater, |own| record.compare(own));
        if let Some(own) = own.filter(|_| order.is_ne()) {
            let (winner, loser) = if order.is_gt() { (&record, own) } else { (own, &record) };
            self.obsolete.push_back(loser.text.clone());
            // Whoever made the winner did not know of the loser, which would outlast it.
            if winner.keep_over(loser) > winner.keep {
                self.obsolete.push_back(winner.text.clone());
                self.book.insert(Record { keep: winner.keep_over(loser), ..winner.clone() }.sealed());
                self.unconfirmed.insert(id);
                return;
            }
        }
        if order.is_gt() {
            self.book.insert(record);
        }
        if is_stored && order.is_ge() {
            self.unconfirmed.remove(&id);
        } else if order.is_gt() {
            self.unconfirmed.insert(id);
        }
    }

    /// The next write that brings the store up to this copy. Nothing is removed before what replaces it is there.
    pub(super) fn repairs(&mut self) -> Option<Write> {
        let missing = self.unconfirmed.len();
        if std::mem::take(&mut self.was_behind) && missing > 0 {
            tracing::warn!("Redis has lost overrides, so this node writes its {missing} back");
        }
        let records = self.unconfirmed.iter().take(BATCH).filter_map(|id| self.book.record(id));
        let add: Vec<_> = records.map(|record| record.text.clone()).collect();
        let remove: Vec<_> = self.obsolete.iter().take(BATCH).filter(|_| missing <= BATCH).cloned().collect();
        (!add.is_empty() || !remove.is_empty()).then(|| Write { add, remove, ..Write::default() })
    }
}
