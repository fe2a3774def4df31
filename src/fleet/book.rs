//! This node's copy of every override, ban and grant, and putting them on the limits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Bound, Range};
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::limit::{Grant, InForce, KeyOverride, RequestLimit, Terms, TierChoice};
use crate::routing::table::Table;

/// Different terms whose numbers are remembered, so that keys with the same terms share them.
const MAX_REMEMBERED: usize = 4096;

/// Each has a bound of its own, so that none displaces another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Limit,
    Key,
    Ban,
    Grant,
    Purchase,
}

/// As JSON it is the entry's field in Redis.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Id {
    pub(crate) kind: Kind,
    pub(crate) limit: CompactString,
    /// Empty for a whole limit.
    pub(crate) key: CompactString,
    /// Tells one key's grants apart.
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    pub(crate) tag: CompactString,
}

/// Times are in microseconds since the Unix epoch.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub(crate) since: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<Box<str>>,
    pub(crate) terms: Arc<Terms>,
    /// The tokens, and the window that they are for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) grant: Option<Box<(u64, Range<u64>)>>,
    /// Credits that were bought, or taken back. They expire with the entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) credits: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Book {
    entries: BTreeMap<Arc<Id>, Entry>,
    expiries: BTreeSet<(u64, Arc<Id>)>,
    counts: [usize; Kind::ALL.len()],
    choices: HashMap<(CompactString, Arc<Terms>), Option<TierChoice>>,
    /// The limits and keys whose purchases have changed.
    pub(super) changed_purchases: BTreeSet<(CompactString, CompactString)>,
}

impl Kind {
    pub(super) const ALL: [Self; 5] = [Self::Limit, Self::Key, Self::Ban, Self::Grant, Self::Purchase];

    pub(crate) fn name(self) -> &'static str {
        ["limit", "key", "ban", "grant", "purchase"][self as usize]
    }

    pub(super) fn most(self) -> usize {
        [10_000, 250_000, 100_000, 250_000, 1_000_000][self as usize]
    }
}

impl Id {
    pub(crate) fn new(kind: Kind, limit: &str, key: &str) -> Self {
        Self { kind, limit: limit.into(), key: key.into(), tag: CompactString::default() }
    }
}

impl Book {
    pub(crate) fn get(&self, id: &Id) -> Option<&Entry> {
        self.entries.get(id)
    }

    /// An operator's word on a key wins over a ban.
    pub(crate) fn of_key(&self, limit: &str, key: &str) -> Option<(Kind, &Entry)> {
        [Kind::Key, Kind::Ban]
            .into_iter()
            .find_map(|kind| Some((kind, self.get(&Id::new(kind, limit, key))?)))
    }

    pub(crate) fn count(&self, kind: Kind) -> usize {
        self.counts[kind as usize]
    }

    /// In order: whole limits, keys, bans, grants.
    pub(crate) fn from(&self, start: Bound<&Id>) -> impl Iterator<Item = (&Id, &Entry)> {
        self.entries.range::<Id, _>((start, Bound::Unbounded)).map(|(id, entry)| (&**id, entry))
    }

    fn grants<'b>(&'b self, limit: &'b str, key: &'b str) -> impl Iterator<Item = &'b (u64, Range<u64>)> {
        let first = Id::new(Kind::Grant, limit, key);
        let own = self
            .entries
            .range::<Id, _>(first..)
            .take_while(move |(id, _)| id.kind == Kind::Grant && id.limit == limit && id.key == key);
        own.filter_map(|(_, entry)| entry.grant.as_deref())
    }

    pub(crate) fn granted(&self, limit: &str, key: &str, window_start: u64) -> u64 {
        let grants = self.grants(limit, key).filter(|(_, granted_for)| granted_for.start == window_start);
        grants.fold(0, |sum, (tokens, _)| sum.saturating_add(*tokens))
    }

    /// The limits do not hear of it until [`apply`](Self::apply).
    pub(super) fn write(&mut self, id: &Id, entry: Option<Entry>) {
        if id.kind == Kind::Purchase {
            self.changed_purchases.insert((id.limit.clone(), id.key.clone()));
        }
        if let Some((id, earlier)) = self.entries.remove_entry(id) {
            self.counts[id.kind as usize] -= 1;
            earlier.until.map(|until| self.expiries.remove(&(until, id)));
        }
        if let Some(entry) = entry {
            let id = Arc::new(id.clone());
            self.counts[id.kind as usize] += 1;
            self.expiries.extend(entry.until.map(|until| (until, id.clone())));
            self.entries.insert(id, entry);
        }
    }

    /// Returns the kinds of which some have ended.
    pub(super) fn expire(&mut self, now: u64, table: &Table) -> BTreeSet<Kind> {
        let ended = self.expiries.iter().take_while(|(until, _)| *until <= now);
        let ended: Vec<Id> = ended.map(|(_, id)| Id::clone(id)).collect();
        ended.iter().for_each(|id| self.write(id, None));
        self.apply(&ended, table);
        ended.iter().map(|id| id.kind).collect()
    }

    pub(super) fn apply(&mut self, changed: &[Id], table: &Table) {
        let mut by_limit: HashMap<&str, Vec<&Id>> = HashMap::new();
        changed.iter().for_each(|id| by_limit.entry(&id.limit).or_default().push(id));
        for limit in table.limits.iter().take_while(|_| !changed.is_empty()) {
            let Some(ids) = by_limit.get(limit.policy.name.as_str()) else { continue };
            if ids.iter().any(|id| id.kind == Kind::Limit) {
                self.apply_to(limit);
                continue;
            }
            let mut own = InForce { whole: limit.whole_override(), ..InForce::default() };
            ids.iter().for_each(|id| self.add_key(limit, &id.key, &mut own));
            limit.change_overrides(|in_force| {
                ids.iter().for_each(|id| _ = in_force.keys.remove(&id.key));
                in_force.keys.extend(own.keys);
            });
        }
    }

    pub(super) fn apply_all(&mut self, table: &Table) {
        table.limits.iter().for_each(|limit| self.apply_to(limit));
    }

    /// Requests go on under the old overrides until the new ones are whole.
    fn apply_to(&mut self, limit: &RequestLimit) {
        let name = limit.policy.name.as_str();
        self.choices.clear();
        let whole = self.get(&Id::new(Kind::Limit, name, "")).and_then(|entry| {
            let unfit =
                |why: &String| tracing::warn!("the override of the limit {name} does not fit it here: {why}");
            limit.variant(&entry.terms).inspect_err(unfit).ok()
        });
        let mut in_force = InForce { whole: whole.map(Arc::new), ..InForce::default() };
        for kind in [Kind::Key, Kind::Ban, Kind::Grant] {
            let own = self.entries.range::<Id, _>(Id::new(kind, name, "")..).map(|(id, _)| id.clone());
            let own: Vec<_> = own.take_while(|id| id.kind == kind && id.limit == name).collect();
            own.iter().for_each(|id| self.add_key(limit, &id.key, &mut in_force));
        }
        // The old ones are freed outside the lock.
        drop(limit.change_overrides(|old| std::mem::replace(old, in_force)));
    }

    fn add_key(&mut self, limit: &RequestLimit, key: &str, in_force: &mut InForce) {
        let name = limit.policy.name.as_str();
        let found = self.of_key(name, key).map(|(_, entry)| (entry.terms.clone(), entry.until));
        let choice = found.and_then(|(terms, until)| {
            if self.choices.len() >= MAX_REMEMBERED {
                self.choices.clear();
            }
            let known = self.choices.entry((name.into(), terms)).or_insert_with_key(|(_, terms)| {
                let unfit = |why: &String| {
                    tracing::warn!("an override of a key of {name} does not fit it here: {why}")
                };
                Some(limit.key_choice(terms, in_force.whole.as_deref()).inspect_err(unfit).ok()?.0)
            });
            Some(match known.clone()? {
                TierChoice::Blocked(_) => TierChoice::Blocked(until),
                choice => choice,
            })
        });
        let latest = self.grants(name, key).map(|(_, window)| window).max_by_key(|window| window.start);
        let grant =
            latest.filter(|window| limit.policy.own.limit.window_at(window.start).as_ref() == Some(window));
        let grant =
            grant.map(|window| Grant { tokens: self.granted(name, key, window.start), until: window.end });
        if choice.is_some() || grant.is_some() {
            in_force.keys.insert(key.into(), KeyOverride { choice, grant });
        }
    }
}
