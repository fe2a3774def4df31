//! The accounts that wait for a look, and why. It does no I/O.

use std::collections::VecDeque;
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::IndexMap;

use crate::limit::{KeyWindow, Metering, Refusal, Row};

/// A key that finds no room gets its look at its next request.
const MAX_WAITING: usize = 250_000;
/// By then every node has written the use that it had when the first look was taken.
const SECOND_LOOK_AFTER: u64 = 350_000;

#[derive(Clone)]
pub(super) struct Review {
    pub(super) metering: Arc<Metering>,
    pub(super) key: CompactString,
    pub(super) refusal: Option<Refusal>,
    /// The window whose quota may have counted less than its row holds.
    pub(super) quota: Option<(KeyWindow, Suspicion)>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Suspicion {
    /// The row held more than this node had seen in the quota, which other nodes' requests may explain.
    Slight,
    /// The quota did hold less, which a refund on its way to the row may explain.
    Confirmed,
    /// Redis has lost this key's row.
    Certain,
    /// Redis has lost a reset from this key's row, so the quota may hold what that had cleared.
    Reset,
}

pub(super) enum Verdict {
    Sound,
    LookAgain(Suspicion),
    Raise,
    ResetAgain,
}

#[derive(Default)]
pub(super) struct Reviews {
    /// By limit and key.
    waiting: IndexMap<(CompactString, CompactString), Review>,
    later: VecDeque<(u64, Review)>,
}

/// The least that a sound quota has counted. An estimate may have been refunded already.
pub(super) fn least_counted(row: &Row, now: u64) -> u64 {
    row.counted().saturating_sub(row.unsettled(now))
}

impl Suspicion {
    /// Judges a quota that had counted `used`, by its row as that was read afterwards. While nodes write their use
    /// again, a row may have a charge and not yet the reset or the refund that followed it.
    pub(super) fn judge(self, used: u64, row: &Row, is_row_whole: bool, now: u64) -> Verdict {
        match self {
            Self::Certain | Self::Reset if !is_row_whole => Verdict::LookAgain(self),
            Self::Reset if used > row.counted() => Verdict::ResetAgain,
            Self::Certain | Self::Reset if used < row.counted() => Verdict::Raise,
            _ if used >= least_counted(row, now) => Verdict::Sound,
            Self::Confirmed if is_row_whole => Verdict::Raise,
            _ => Verdict::LookAgain(Self::Confirmed),
        }
    }
}

impl Review {
    pub(super) fn of(metering: &Arc<Metering>, key: &str) -> Self {
        Self { metering: metering.clone(), key: key.into(), refusal: None, quota: None }
    }
}

impl Reviews {
    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn add(&mut self, review: Review) {
        let (id, has_room) = ((review.metering.name.clone(), review.key.clone()), self.len() < MAX_WAITING);
        if let Some(known) = self.waiting.get_mut(&id) {
            let is_graver = |(window, suspicion): &(KeyWindow, Suspicion)| {
                known.quota.is_none_or(|(other, known)| (window.start, *suspicion) > (other.start, known))
            };
            known.quota = review.quota.filter(is_graver).or(known.quota);
            known.refusal = review.refusal.or(known.refusal);
        } else if has_room {
            self.waiting.insert(id, review);
        }
    }

    pub(super) fn add_for_later(&mut self, review: Review, now: u64) {
        if self.later.len() < MAX_WAITING {
            self.later.push_back((now + SECOND_LOOK_AFTER, review));
        }
    }

    pub(super) fn take(&mut self, most: usize, now: u64) -> Vec<Review> {
        while let Some((_, review)) = self.later.pop_front_if(|(due, _)| *due <= now) {
            self.add(review);
        }
        self.waiting.drain(..most.min(self.waiting.len())).map(|(_, review)| review).collect()
    }
}
