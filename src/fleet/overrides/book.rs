//! A node's copy of the map: the newest record of each id, and which of them are in force.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use compact_str::CompactString;

use super::record::FOREVER;
use super::{Entry, Id, Kind, Record};

#[derive(Default)]
pub(crate) struct Book {
    records: BTreeMap<Arc<Id>, Held>,
    /// The entries in force, by when they end.
    ends: BTreeSet<(u64, Arc<Id>)>,
    /// The records, by when they are forgotten.
    lapses: BTreeSet<(u64, Arc<Id>)>,
    /// By [`pool`].
    counts: HashMap<(Kind, CompactString), Count>,
    /// The ids that the limits have yet to hear of.
    changed: BTreeSet<Arc<Id>>,
    changed_purchases: BTreeSet<(CompactString, CompactString)>,
}

struct Held {
    record: Record,
    is_in_force: bool,
}

#[derive(Clone, Copy, Default)]
struct Count {
    in_force: usize,
    held: usize,
}

/// The ids that share a bound.
fn pool(id: &Id) -> (Kind, CompactString) {
    (id.kind, if id.kind == Kind::Ban { id.limit.clone() } else { CompactString::default() })
}

impl Held {
    fn in_force(&self) -> Option<(&Record, &Entry)> {
        Some((&self.record, self.record.entry.as_ref().filter(|_| self.is_in_force)?))
    }
}

impl Book {
    pub(crate) fn get(&self, id: &Id) -> Option<(&Record, &Entry)> {
        self.records.get(id)?.in_force()
    }

    /// What decides a key's requests. An operator's word wins over a ban.
    pub(crate) fn of_key(&self, limit: &str, key: &str) -> Option<(&Record, &Entry)> {
        [Kind::Block, Kind::Key, Kind::Ban].into_iter().find_map(|kind| self.get(&Id::new(kind, limit, key)))
    }

    /// The overrides in force that have this [`Kind::scope`].
    pub(crate) fn count(&self, scope: &str) -> usize {
        let own = self.counts.iter().filter(|((kind, _), _)| kind.is_override() && kind.scope() == scope);
        own.map(|(_, count)| count.in_force).sum()
    }

    /// What is in force, in the order of the ids, for as long as `goes_on` holds.
    pub(crate) fn range<'b, F: Fn(&Id) -> bool>(
        &'b self,
        start: Bound<&Id>,
        goes_on: F,
    ) -> impl Iterator<Item = (&'b Record, &'b Entry)> + use<'b, F> {
        let held = self.records.range::<Id, _>((start, Bound::Unbounded));
        held.take_while(move |(id, _)| goes_on(id)).filter_map(|(_, held)| held.in_force())
    }

    /// A key's grants or purchases.
    pub(crate) fn amounts<'b>(
        &'b self,
        kind: Kind,
        limit: &'b str,
        key: &'b str,
    ) -> impl Iterator<Item = &'b Entry> {
        let is_own = move |id: &Id| id.kind == kind && id.limit == limit && id.key == key;
        self.range(Bound::Included(&Id::new(kind, limit, key)), is_own).map(|(_, entry)| entry)
    }

    pub(crate) fn granted(&self, limit: &str, key: &str, window_start: u64) -> u64 {
        let is_for_it = |grant: &&Entry| grant.window.as_ref().is_some_and(|it| it.start == window_start);
        let grants = self.amounts(Kind::Grant, limit, key).filter(is_for_it);
        grants.fold(0_i64, |sum, grant| sum.saturating_add(grant.amount)).try_into().unwrap_or(0)
    }

    /// Whether or not it is in force.
    pub(super) fn record(&self, id: &Id) -> Option<&Record> {
        self.records.get(id).map(|held| &held.record)
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.values().map(|held| &held.record)
    }

    /// How many more of this id's sort may be made. As many again may have ended, and not yet be forgotten.
    pub(super) fn room(&self, id: &Id) -> usize {
        let (count, most) = (self.counts.get(&pool(id)).copied().unwrap_or_default(), id.kind.most());
        most.saturating_sub(count.in_force).min((2 * most).saturating_sub(count.held))
    }

    pub(super) fn insert(&mut self, record: Record) {
        let (id, is_in_force) = (record.id.clone(), record.entry.is_some());
        self.remove(&id);
        let count = self.counts.entry(pool(&id)).or_default();
        (count.held, count.in_force) = (count.held + 1, count.in_force + usize::from(is_in_force));
        self.ends.extend(record.entry.as_ref().and_then(|entry| Some((entry.until?, id.clone()))));
        self.lapses.extend((record.keep != FOREVER).then(|| (record.keep, id.clone())));
        if is_in_force {
            self.note_change(&id);
        }
        self.records.insert(id, Held { record, is_in_force });
    }

    pub(super) fn remove(&mut self, id: &Id) -> Option<Record> {
        self.end(id);
        let Held { record, .. } = self.records.remove(id)?;
        self.lapses.remove(&(record.keep, record.id.clone()));
        self.counts.entry(pool(id)).and_modify(|count| count.held -= 1);
        Some(record)
    }

    fn end(&mut self, id: &Id) {
        let Some(held) = self.records.get_mut(id).filter(|held| held.is_in_force) else { return };
        held.is_in_force = false;
        let (id, until) = (held.record.id.clone(), held.record.entry.as_ref().and_then(|entry| entry.until));
        until.map(|until| self.ends.remove(&(until, id.clone())));
        self.counts.entry(pool(&id)).and_modify(|count| count.in_force -= 1);
        self.note_change(&id);
    }

    fn note_change(&mut self, id: &Arc<Id>) {
        match id.kind {
            Kind::Purchase => _ = self.changed_purchases.insert((id.limit.clone(), id.key.clone())),
            Kind::Request | Kind::Migration => {}
            _ => _ = self.changed.insert(id.clone()),
        }
    }

    /// Takes out of force what has ended.
    pub(in crate::fleet) fn advance(&mut self, now: u64) {
        while let Some((_, id)) = self.ends.first().filter(|(until, _)| *until <= now).cloned() {
            self.end(&id);
        }
    }

    /// Removes a record that need not be kept any longer, if there is one.
    pub(super) fn take_lapsed(&mut self, now: u64) -> Option<Record> {
        let (_, id) = self.lapses.first().filter(|(keep, _)| *keep <= now)?.clone();
        self.remove(&id)
    }

    pub(in crate::fleet) fn take_changed(&mut self) -> BTreeSet<Arc<Id>> {
        std::mem::take(&mut self.changed)
    }

    pub(in crate::fleet) fn take_changed_purchases(&mut self) -> BTreeSet<(CompactString, CompactString)> {
        std::mem::take(&mut self.changed_purchases)
    }
}
