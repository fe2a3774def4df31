//! Reading the purchases of credit and the grants that the map holds.

use std::ops::Bound;

use compact_str::CompactString;

use super::overrides::Record;
use super::{Entry, Fleet, Id, Kind};

/// Credits that a key was sold. Times are in microseconds since the Unix epoch.
pub(crate) struct Purchase {
    /// Below zero where some were taken back.
    pub(crate) amount: i64,
    pub(crate) expires: Option<u64>,
    /// When it was made.
    pub(crate) since: u64,
}

impl Fleet {
    /// The oldest first. One that has expired is left out.
    pub(crate) fn purchases(&self, limit: &str, key: &str) -> Vec<Purchase> {
        let purchase = |it: &Entry| Purchase { amount: it.amount, expires: it.until, since: it.since };
        let mut purchases: Vec<_> =
            self.read_book(|book| book.amounts(Kind::Purchase, limit, key).map(purchase).collect());
        purchases.sort_by_key(|purchase| purchase.since);
        purchases
    }

    /// The limit and key of the purchases that have changed, or were loaded, since the last call.
    pub(crate) fn take_changed_purchases(&self) -> Vec<(CompactString, CompactString)> {
        self.overrides.lock().book.take_changed_purchases().into_iter().collect()
    }

    /// Limits and keys, in order.
    pub(crate) fn keys_with_purchases(
        &self,
        after: Option<(&str, &str)>,
        most: usize,
    ) -> Vec<(CompactString, CompactString)> {
        let (replica, (limit, key)) = (self.overrides.lock(), after.unwrap_or_default());
        let mut keys: Vec<(CompactString, CompactString)> = Vec::new();
        let first = Id::new(Kind::Purchase, limit, key);
        for (Record { id, .. }, _) in
            replica.book.range(Bound::Included(&first), |id| id.kind == Kind::Purchase)
        {
            let last = keys.last().map(|(limit, key)| (limit.as_str(), key.as_str())).or(after);
            if keys.len() >= most {
                break;
            } else if last != Some((&id.limit, &id.key)) {
                keys.push((id.limit.clone(), id.key.clone()));
            }
        }
        keys
    }

    /// What was granted to a key for the window that starts then.
    pub(crate) fn granted(&self, limit: &str, key: &str, window_start: u64) -> u64 {
        self.read_book(|book| book.granted(limit, key, window_start))
    }
}
