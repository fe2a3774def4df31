//! Bought tokens that outlast windows. Those that expire together are one lot.

use crate::MAX_TOKENS;

/// The expiry of credits that have none.
const FOR_EVER: f64 = MAX_TOKENS as f64;

/// All the credits of one account that expire at one time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Credit {
    /// In microseconds since the Unix epoch.
    pub expires: Option<u64>,
    /// Everything that was ever added.
    pub bought: u64,
    /// Everything that was ever taken back.
    pub withdrawn: u64,
}

/// Its four totals only grow, so two copies merge by taking the higher of each.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Lot {
    expires: f64,
    bought: f64,
    withdrawn: f64,
    spent: f64,
    refunded: f64,
    /// Whether it was written back by a node that had never seen what was spent of it.
    is_doubtful: bool,
}

/// The soonest to expire first.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Credits(Vec<Lot>);

impl Lot {
    fn left(&self) -> f64 {
        (self.bought - self.withdrawn - self.spent + self.refunded).max(0.0)
    }
}

impl Credits {
    pub(super) fn encode(&self) -> impl Iterator<Item = f64> {
        self.0.iter().flat_map(|it| {
            [it.expires, it.bought, it.withdrawn, it.spent, it.refunded, it.is_doubtful.into()]
        })
    }

    pub(super) fn decode(numbers: &[f64]) -> Option<Self> {
        let (lots, []) = numbers.as_chunks() else { return None };
        let lot = |&[expires, bought, withdrawn, spent, refunded, doubt]: &[f64; 6]| Lot {
            expires,
            bought,
            withdrawn,
            spent,
            refunded,
            is_doubtful: doubt == 1.0,
        };
        Some(Self(lots.iter().map(lot).collect()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_doubtful(&self) -> bool {
        self.0.iter().any(|lot| lot.is_doubtful)
    }

    pub(super) fn left(&self) -> f64 {
        self.0.iter().fold(0.0, |sum, lot| sum + lot.left())
    }

    /// What is left of each lot, and when that expires.
    pub(super) fn lots(&self) -> impl DoubleEndedIterator<Item = (Option<u64>, u64)> {
        self.0.iter().map(|lot| ((lot.expires < FOR_EVER).then_some(lot.expires as u64), lot.left() as u64))
    }

    pub(super) fn last_expiry(&self) -> f64 {
        self.0.last().map_or(0.0, |lot| lot.expires)
    }

    pub(super) fn expire(&mut self, now: f64) {
        self.0.retain(|lot| lot.expires > now);
    }

    /// Returns how many it could pay.
    pub(super) fn spend(&mut self, tokens: f64) -> f64 {
        self.0.iter_mut().fold(0.0, |paid, lot| {
            let part = lot.left().min(tokens - paid);
            lot.spent += part;
            paid + part
        })
    }

    /// What was taken back from a lot that had been spent comes out of the others.
    pub(super) fn cover_overdrafts(&mut self) {
        for position in 0..self.0.len() {
            let Lot { bought, withdrawn, spent, refunded, .. } = self.0[position];
            let covered = self.spend((withdrawn + spent - bought - refunded).max(0.0));
            self.0[position].refunded += covered;
        }
    }

    /// Goes back the way that spending went: from the lot that is being spent, to those before it, and then the rest.
    pub(super) fn refund(&mut self, mut tokens: f64) {
        let in_use =
            self.0.iter().position(|lot| lot.left() > 0.0).map_or(self.0.len(), |position| position + 1);
        let (earlier, later) = self.0.split_at_mut(in_use);
        for lot in earlier.iter_mut().rev().chain(later) {
            let part = tokens.min(lot.spent - lot.refunded).max(0.0);
            lot.refunded += part;
            tokens -= part;
        }
    }

    /// `is_doubtful` applies to a lot that it does not have yet.
    pub(super) fn add(&mut self, credit: Credit, is_doubtful: bool) {
        let expires = credit.expires.map_or(FOR_EVER, |time| time as f64);
        let is_doubtful = is_doubtful || self.0.iter().any(|lot| lot.expires == expires);
        let [bought, withdrawn] =
            [credit.bought, credit.withdrawn].map(|tokens| tokens.min(MAX_TOKENS) as f64);
        self.merge_lot(Lot { expires, bought, withdrawn, spent: 0.0, refunded: 0.0, is_doubtful });
    }

    pub(super) fn merge(&mut self, known: &Self) {
        known.0.iter().for_each(|lot| self.merge_lot(*lot));
    }

    fn merge_lot(&mut self, known: Lot) {
        let position = self.0.partition_point(|lot| lot.expires < known.expires);
        let Some(lot) = self.0.get_mut(position).filter(|lot| lot.expires == known.expires) else {
            return self.0.insert(position, known);
        };
        *lot = Lot {
            expires: lot.expires,
            bought: lot.bought.max(known.bought),
            withdrawn: lot.withdrawn.max(known.withdrawn),
            spent: lot.spent.max(known.spent),
            refunded: lot.refunded.max(known.refunded),
            is_doubtful: lot.is_doubtful && known.is_doubtful,
        };
    }
}
