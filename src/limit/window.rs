//! The window that a key is billed in, and the sheet that holds its row.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tollgate_limit::{Account, AccountWindow, Limit, Starts, Store};

/// Names one of a limit's sheets, on which no key has two windows. Times are in microseconds since the Unix epoch.
///
/// Keys that follow the calendar share a sheet whose span is their window. A window with edges of its own goes on
/// the sheet whose span holds its start, and is the longest power of two that fits in it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyWindow {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) span: Span,
}

impl Span {
    /// Stored keys name a span in milliseconds.
    fn in_milliseconds(start: u64, end: u64) -> Self {
        Self { start: start / 1000 * 1000, end: end / 1000 * 1000 }
    }

    pub(crate) fn of_calendar(window: &Range<u64>) -> Self {
        Self::in_milliseconds(window.start, window.end)
    }

    fn around(window: &Range<u64>) -> Self {
        let length = 1000 << ((window.end - window.start) / 1000).max(1).ilog2();
        let start = window.start / length * length;
        Self { start, end: start + length }
    }
}

impl From<AccountWindow> for KeyWindow {
    fn from(window: AccountWindow) -> Self {
        let place = if window.has_own_edges { Span::around } else { Span::of_calendar };
        Self { start: window.start, end: window.end, span: place(&(window.start..window.first_end)) }
    }
}

impl KeyWindow {
    /// A key that has no account, such as an unlimited one, goes by `starts` or else by the calendar.
    pub(crate) fn find(store: &Store, limit: &Limit, key: &str, starts: Option<u64>, time: u64) -> Self {
        if let Some(window) = store.account_window(limit, key, time) {
            return window.into();
        }
        let own = starts.and_then(|starts| limit.with_accounts(Starts::At(starts)).ok());
        let window = own.as_ref().unwrap_or(limit).window_at(time).unwrap_or_default();
        let place = if own.is_some() { Span::around } else { Span::of_calendar };
        Self { start: window.start, end: window.end, span: place(&window) }
    }

    /// As a row stores it.
    pub(crate) fn lag(&self) -> [u64; 2] {
        [self.start.saturating_sub(self.span.start), self.end.saturating_sub(self.span.end)]
    }

    pub(crate) fn of_row(span: Span, [start, end]: [u64; 2]) -> Self {
        Self { start: span.start.saturating_add(start), end: span.end.saturating_add(end), span }
    }

    /// Puts a lost account back into this window, so that its use stays on the same sheet.
    pub(crate) fn resume(&self, account: &mut Account) {
        let Self { start, end, span } = *self;
        match start == span.start {
            true => account.resume(start..end, span.end, false),
            false => account.resume(start..end, end.min(start + 2 * (span.end - span.start) - 1000), true),
        }
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.end
    }
}
