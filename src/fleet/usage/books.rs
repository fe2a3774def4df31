//! One node's part in keeping use: its journal, and its index of each limit. It does no I/O.

use std::collections::HashMap;

use compact_str::CompactString;

use super::index::Index;
use super::journal::{Journal, Receipt};
use super::store::{Entries, Shard, Write, Written};
use crate::limit::{KeyWindow, Span, Use};

/// By then every node has found that the store has gone back, and has written its use again.
const TIME_TO_WRITE_BACK: u64 = 1_500_000;

pub(super) struct Books {
    node: String,
    pub(super) journal: Journal,
    indexes: HashMap<CompactString, Index>,
    /// Times that a key's use found no room.
    pub(super) dropped: u64,
    /// Sheets that this node has found to be incomplete.
    pub(super) incomplete: u64,
    /// Times that it found the store to have gone back.
    pub(super) setbacks: u64,
    last_setback: u64,
}

impl Books {
    pub(super) fn new(node: &str, is_store_safe: bool) -> Self {
        let (journal, indexes) = (Journal::new(is_store_safe), HashMap::new());
        Self { node: node.into(), journal, indexes, dropped: 0, incomplete: 0, setbacks: 0, last_setback: 0 }
    }

    pub(super) fn index(&mut self, limit: &str) -> &mut Index {
        self.indexes.entry(limit.into()).or_insert_with(|| Index::new(&self.node))
    }

    /// False while nodes may be writing back what the store has lost.
    pub(super) fn is_whole(&self, now: u64) -> bool {
        self.last_setback + TIME_TO_WRITE_BACK <= now
    }

    pub(super) fn keep_indexes(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.indexes.retain(|limit, _| is_kept(limit));
    }

    /// `kept_until` gives how long a window that ends at some time is kept.
    pub(super) fn add(
        &mut self,
        (limit, span): (&str, Span),
        rows: impl IntoIterator<Item = (CompactString, Use)>,
        mut dropped: u64,
        kept_until: impl Fn(u64) -> u64,
    ) {
        let mut reach = span.end;
        for (key, used) in rows {
            let window = KeyWindow::of_row(span, used.row.lag);
            // Windows with their own edges all end at different times, and each new reach costs a round of writes.
            let latest = if window.start > span.start { span.end + 2 * (span.end - span.start) } else { 0 };
            reach = reach.max(window.end).max(latest);
            dropped +=
                u64::from(!self.journal.add(Shard::of(limit, span, &key), kept_until(reach), key, used));
        }
        self.index(limit).add_sheet(span, reach, kept_until(reach));
        if dropped > 0 {
            self.dropped += dropped;
            self.mark_incomplete(limit, span);
        }
    }

    fn mark_incomplete(&mut self, limit: &str, span: Span) {
        self.incomplete += u64::from(self.index(limit).mark_incomplete(span));
    }

    pub(super) fn confirm(&mut self, write: &Write, written: &Written, now: u64) -> Receipt {
        let (receipt, Shard { limit, span, .. }) = (self.journal.confirm(write, written, now), &write.shard);
        match receipt {
            Receipt::Lost { since, is_recoverable } => {
                (self.setbacks, self.last_setback) = (self.setbacks + 1, now);
                self.index(limit).note_loss(since, now);
                if !is_recoverable {
                    self.mark_incomplete(limit, *span);
                }
            }
            Receipt::First(_) => self.index(limit).note_write(write.until, now),
            Receipt::Again => {
                self.last_setback = now;
                self.index(limit).note_write(write.until, now);
            }
            Receipt::Nothing => {}
        }
        if let Written::Done { is_damaged: true, .. } = written {
            self.mark_incomplete(limit, *span);
        }
        receipt
    }

    /// Takes the store's answer to an index's news.
    pub(super) fn absorb(&mut self, limit: &str, sent: &Entries, before: Entries, now: u64) {
        if self.index(limit).absorb(sent, before, now) {
            (self.setbacks, self.last_setback) = (self.setbacks + 1, now);
            self.journal.doubt_all();
        }
        self.incomplete += self.index(limit).judge_loss() as u64;
    }
}
