//! What a program can learn of an account. Times are in microseconds since the Unix epoch.

use std::ops::Range;

use super::{Account, Credit, Period};

/// One of an account's windows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccountWindow {
    /// When it began.
    pub start: u64,
    /// When it ends.
    pub end: u64,
    /// Where it was to end when it began, before a change of edges extended it.
    pub first_end: u64,
    /// Whether it began on an edge of the account's own, and not of the calendar.
    pub has_own_edges: bool,
    /// What it has used, credits included, since any reset. Known only for the present window.
    pub used: Option<u64>,
    /// The credits that were spent in it.
    pub credits_spent: u64,
    /// Those of them that came back.
    pub credits_refunded: u64,
    /// When the store began to keep the account. If this changes within a window, the store had lost it.
    pub made_at: u64,
    /// Whether the account holds any lot of credits, even an empty one.
    pub has_credits: bool,
}

impl Account {
    fn describe(&self, period: &Period) -> AccountWindow {
        AccountWindow {
            start: period.start as u64,
            end: period.end as u64,
            first_end: period.first_end as u64,
            has_own_edges: period.has_own_edges,
            used: (period.start == self.window.start)
                .then_some((self.count.count + period.spent - period.refunded) as u64),
            credits_spent: period.spent as u64,
            credits_refunded: period.refunded as u64,
            made_at: self.made_at as u64,
            has_credits: !self.credits.is_empty(),
        }
    }

    /// The present window.
    pub fn window(&self) -> AccountWindow {
        self.describe(&self.window)
    }

    /// The last window before it in which the account was used, if the store still knew of it.
    pub fn previous_window(&self) -> Option<AccountWindow> {
        (self.previous.end > 0.0).then(|| self.describe(&self.previous))
    }

    pub(crate) fn window_at(&self, time: f64) -> Option<AccountWindow> {
        let holds = |period: &&Period| (period.start..period.end).contains(&time);
        [&self.window, &self.previous].into_iter().find(holds).map(|period| self.describe(period))
    }

    /// What the present window has used besides credits. Whatever is above its allowance is a debt.
    pub fn count(&self) -> u64 {
        self.count.count as u64
    }

    /// The credits that are left, and when each part expires, the soonest first.
    pub fn credits(&self) -> impl DoubleEndedIterator<Item = (Option<u64>, u64)> {
        self.credits.lots()
    }

    /// Whether some credits were written back by a process that had never seen what was spent of them.
    pub fn has_doubtful_credits(&self) -> bool {
        self.credits.is_doubtful()
    }

    /// Gives a copy that knows no better the window that the account was in, by what is recorded elsewhere.
    pub fn resume(&mut self, window: Range<u64>, first_end: u64, has_own_edges: bool) {
        let [start, first_end, end] = [window.start, first_end, window.end].map(|time| time as f64);
        self.window = Period { start, first_end, end, has_own_edges, ..Period::default() };
        self.starts = has_own_edges.then_some(end);
    }

    /// Raises this copy's totals to these. If it has no such credits, `is_doubtful` says that some may have been spent.
    pub fn add_credit(&mut self, credit: Credit, is_doubtful: bool) {
        self.credits.add(credit, is_doubtful);
    }
}
