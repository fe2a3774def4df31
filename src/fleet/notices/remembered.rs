//! The ids of notices that have been sent, within a bound.

use std::collections::HashMap;

use super::notice::{Notice, NoticeId};

/// Each id with the time at which it no longer matters.
#[derive(Clone, Default)]
pub(super) struct Remembered<const MOST: usize>(HashMap<NoticeId, u64>);

impl<const MOST: usize> Remembered<MOST> {
    pub(super) fn contains(&self, id: NoticeId) -> bool {
        self.0.contains_key(&id)
    }

    /// When it is full, it forgets what has expired and then as much as leaves a quarter free.
    pub(super) fn insert(&mut self, notice: &Notice, now: u64) {
        // Before the table grows, so that the ids of short windows do not pile up.
        if self.0.len() >= self.0.capacity().min(MOST) {
            self.0.retain(|_, until| *until > now);
            let mut excess = self.0.len().saturating_sub(MOST * 3 / 4);
            self.0.retain(|_, _| excess.checked_sub(1).map(|rest| excess = rest).is_none());
            self.0.reserve(self.0.len() / 3);
        }
        self.0.insert(notice.id, notice.remembered_until());
    }
}
