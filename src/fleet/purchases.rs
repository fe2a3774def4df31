//! Reading the purchases of credit and the grants that the map holds.

use std::ops::Bound;

use compact_str::CompactString;

use super::{Fleet, Id, Kind};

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
        let (book, first) = (self.book.lock(), Id::new(Kind::Purchase, limit, key));
        let own = book.from(Bound::Included(&first)).take_while(|(id, _)| id.limit == limit && id.key == key);
        let mut purchases: Vec<_> = own
            .filter_map(|(_, it)| Some(Purchase { amount: it.credits?, expires: it.until, since: it.since }))
            .collect();
        purchases.sort_by_key(|purchase| purchase.since);
        purchases
    }

    /// The limit and key of the purchases that have changed, or were loaded, since the last call.
    pub(crate) fn take_changed_purchases(&self) -> Vec<(CompactString, CompactString)> {
        std::mem::take(&mut self.book.lock().changed_purchases).into_iter().collect()
    }

    /// Limits and keys, in order.
    pub(crate) fn keys_with_purchases(
        &self,
        after: Option<(&str, &str)>,
        most: usize,
    ) -> Vec<(CompactString, CompactString)> {
        let (book, (limit, key)) = (self.book.lock(), after.unwrap_or_default());
        let mut keys: Vec<(CompactString, CompactString)> = Vec::new();
        for (id, _) in book.from(Bound::Included(&Id::new(Kind::Purchase, limit, key))) {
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
        self.book.lock().granted(limit, key, window_start)
    }
}
