//! What a node knows of one limit's sheets: which there are, and which have lost use for good. It does no I/O.
//!
//! Nodes merge what they know through the store. Each also writes the time there, so a node that finds an older time of
//! its own knows that the store has gone back, and how far.

use compact_str::CompactString;

use super::store::{Entries, Subject, merge};
use crate::limit::Span;

const SECOND: u64 = 1_000_000;
const EXCHANGE_EVERY: u64 = SECOND / 5;
/// After a loss, a node that has not been heard from in this long will not write its use again.
const TIME_TO_ANSWER: u64 = 5 * SECOND;
/// A node may have written for this long after the last write that the others have heard of.
const NEWS_LAG: u64 = 2 * SECOND;
/// Beyond this many entries, those of the nodes that were heard from longest ago are not kept.
const MAX_NODES: usize = 1000;

pub(super) struct Index {
    node: Subject,
    /// A sheet has its end, the latest end of a window on it, and 1 if it is incomplete. A node has its end, when it
    /// was last heard from, and when it last wrote use. `Forgotten` has its end, and the latest end of such a window.
    entries: Entries,
    /// What the store is thought to have.
    stored: Entries,
    exchanged_at: u64,
    loss: Option<Loss>,
    /// Whether the store had no index when this node first asked.
    is_new: bool,
}

#[derive(Clone, Copy)]
struct Loss {
    since: u64,
    /// Whether `since` comes from the index itself. A shard only knows of its own last write, which may be much older.
    is_exact: bool,
    noticed_at: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct KnownSheet {
    pub(super) span: Span,
    pub(super) until: u64,
    /// The latest end of a window on it.
    pub(super) reach: u64,
    pub(super) is_complete: bool,
}

impl Index {
    pub(super) fn new(node: &str) -> Self {
        let (entries, stored) = Default::default();
        Self {
            node: Subject::Node(CompactString::from(node)),
            entries,
            stored,
            exchanged_at: 0,
            loss: None,
            is_new: false,
        }
    }

    pub(super) fn sheets(&self) -> impl Iterator<Item = KnownSheet> {
        self.entries.iter().filter_map(|(subject, &[until, reach, incomplete])| match *subject {
            Subject::Sheet(span) => Some(KnownSheet { span, until, reach, is_complete: incomplete == 0 }),
            _ => None,
        })
    }

    pub(super) fn take_is_new(&mut self) -> bool {
        std::mem::take(&mut self.is_new)
    }

    pub(super) fn sheet(&self, span: Span) -> Option<KnownSheet> {
        let &[until, reach, incomplete] = self.entries.get(&Subject::Sheet(span))?;
        Some(KnownSheet { span, until, reach, is_complete: incomplete == 0 })
    }

    /// Windows that ended by this time may have had use that is no longer kept.
    pub(super) fn forgotten_until(&self) -> u64 {
        self.entries.get(&Subject::Forgotten).map_or(0, |[_, reach, _]| *reach)
    }

    /// `until` counts only for a new sheet. That of a known one rises when all its shards have been prolonged.
    pub(super) fn add_sheet(&mut self, span: Span, reach: u64, until: u64) {
        let until = self.sheet(span).map_or(until, |known| known.until);
        merge(&mut self.entries, &Subject::Sheet(span), [until, reach, 0]);
    }

    pub(super) fn prolong(&mut self, span: Span, until: u64) {
        merge(&mut self.entries, &Subject::Sheet(span), [until, 0, 0]);
    }

    /// True if it had been thought complete.
    pub(super) fn mark_incomplete(&mut self, span: Span) -> bool {
        let known = self.entries.get_mut(&Subject::Sheet(span));
        known.is_some_and(|[_, _, incomplete]| std::mem::replace(incomplete, 1) == 0)
    }

    pub(super) fn note_write(&mut self, until: u64, now: u64) {
        merge(&mut self.entries, &self.node, [until, 0, now]);
    }

    /// Whether it is too early to say what the store has lost for good.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.loss.is_some()
    }

    pub(super) fn note_loss(&mut self, since: u64, now: u64) {
        self.add_loss(Loss { since, is_exact: false, noticed_at: now });
    }

    fn add_loss(&mut self, new: Loss) {
        let known = self.loss.get_or_insert(new);
        let since = match (known.is_exact, new.is_exact) {
            (true, false) => known.since,
            (false, true) => new.since,
            _ => known.since.min(new.since),
        };
        *known = Loss { since, is_exact: known.is_exact || new.is_exact, noticed_at: new.noticed_at };
    }

    /// What to send the store, if it is time to.
    pub(super) fn news(&mut self, now: u64, is_urgent: bool) -> Option<Entries> {
        self.forget(now);
        if !is_urgent && now.abs_diff(self.exchanged_at) < EXCHANGE_EVERY {
            return None;
        }
        merge(&mut self.entries, &self.node, [now + 60 * SECOND, now, 0]);
        let is_new = |(subject, numbers): &(&Subject, &[u64; 3])| self.stored.get(subject) != Some(numbers);
        Some(
            self.entries
                .iter()
                .filter(is_new)
                .map(|(subject, numbers)| (subject.clone(), *numbers))
                .collect(),
        )
    }

    /// Takes what the store held before it merged `sent`. True if it has gone back in time.
    pub(super) fn absorb(&mut self, sent: &Entries, before: Entries, now: u64) -> bool {
        let own = |entries: &Entries| entries.get(&self.node).copied().unwrap_or_default();
        let ([until, confirmed, _], [_, found, _]) = (own(&self.stored), own(&before));
        let has_gone_back = found < confirmed && until > now;
        if has_gone_back {
            self.add_loss(Loss { since: found, is_exact: true, noticed_at: now });
        }
        self.is_new |= self.exchanged_at == 0 && before.is_empty();
        before.iter().for_each(|(subject, numbers)| merge(&mut self.entries, subject, *numbers));
        (self.stored, self.exchanged_at) = (before, now);
        sent.iter().for_each(|(subject, numbers)| merge(&mut self.stored, subject, *numbers));
        has_gone_back
    }

    /// Marks the sheets that lost the use of nodes that are gone, and gives how many those are.
    pub(super) fn judge_loss(&mut self) -> usize {
        let Some(loss) = self.loss.take_if(|loss| loss.noticed_at + TIME_TO_ANSWER <= self.exchanged_at)
        else {
            return 0;
        };
        self.lacking(loss).into_iter().filter(|span| self.mark_incomplete(*span)).count()
    }

    fn lacking(&self, loss: Loss) -> Vec<Span> {
        // A node that lives has come back twice since: once to find the loss, and once after mending it.
        let gone = self.entries.iter().filter(|(subject, [_, heard_at, _])| {
            matches!(subject, Subject::Node(_)) && *heard_at < loss.noticed_at + TIME_TO_ANSWER / 2
        });
        let last_write = gone.map(|(_, [_, _, wrote])| *wrote).filter(|wrote| *wrote > 0).max();
        let Some(last_write) = last_write.map(|time| time + NEWS_LAG).filter(|time| *time > loss.since)
        else {
            return Vec::new();
        };
        let touched =
            |sheet: &KnownSheet| sheet.reach + NEWS_LAG > loss.since && sheet.span.start <= last_write;
        self.sheets().filter(touched).map(|sheet| sheet.span).collect()
    }

    fn forget(&mut self, now: u64) {
        let ended: Vec<_> = self.entries.extract_if(.., |_, [until, ..]| *until <= now).collect();
        for (_, [_, reach, _]) in ended.iter().filter(|(subject, _)| matches!(subject, Subject::Sheet(_))) {
            // It matters for as long as a longer `keep` could ask for that window.
            merge(&mut self.entries, &Subject::Forgotten, [now + 3650 * 86_400 * SECOND, *reach, 0]);
        }
        let nodes = || self.entries.iter().filter(|(subject, _)| matches!(subject, Subject::Node(_)));
        if nodes().count() > MAX_NODES {
            let oldest =
                nodes().min_by_key(|(_, [_, heard_at, _])| *heard_at).map(|(subject, _)| subject.clone());
            oldest.map(|subject| self.entries.remove(&subject));
        }
    }
}
