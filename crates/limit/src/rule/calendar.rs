//! Where fixed windows begin and end. Lua knows no time zones, so the script is sent these edges.

use std::ops::Range;

use jiff::civil::{DateTime, date};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::{Rule, SECOND};
use crate::Window;
use crate::clock::micros;

const DAY: f64 = 86_400.0 * SECOND;

#[derive(Debug, Clone)]
pub(crate) struct Calendar {
    window: Window,
    zone: TimeZone,
    /// An edge, in place of the calendar's own.
    pub(crate) starts: Option<f64>,
}

/// The edges of the previous, current and next windows, so that Redis's clock may differ from this node's.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Edges(pub(crate) [f64; 4]);

impl Edges {
    fn even(origin: f64, length: f64, now: f64) -> Self {
        let start = origin + ((now - origin) / length).floor() * length;
        Self([start - length, start, start + length, start + 2.0 * length])
    }

    /// The window around `time`. Beyond the edges, the nearest window repeats.
    pub(crate) fn window(&self, time: f64) -> Range<f64> {
        let [previous, start, end, next] = self.0;
        let (from, to) = match time {
            time if time < start => (previous, start),
            time if time < end => (start, end),
            _ => (end, next),
        };
        let start = from + ((time - from) / (to - from)).floor() * (to - from);
        start..start + (to - from)
    }
}

impl Rule {
    pub(crate) fn edges(&self, now: f64) -> Edges {
        let Some(calendar) = &self.calendar else { return Edges::default() };
        // Only a time near the end of the calendar fails.
        calendar.edges(now).unwrap_or_else(|_| Edges::even(0.0, self.period, now))
    }
}

impl Calendar {
    pub(crate) fn new(window: Window, zone: TimeZone) -> Self {
        Self { window, zone, starts: None }
    }

    fn edges(&self, now: f64) -> Result<Edges, jiff::Error> {
        let instant = Timestamp::from_microsecond(now as i64)?;
        let present = self.zone.to_datetime(instant);
        let origin = self.starts.map(|starts| Timestamp::from_microsecond(starts as i64)).transpose()?;
        let origin = origin.map(|origin| self.zone.to_datetime(origin));
        let (first_of_1970, a_monday) = (date(1970, 1, 1).at(0, 0, 0, 0), date(1970, 1, 5).at(0, 0, 0, 0));
        let months = |since: DateTime| {
            i64::from(present.year() - since.year()) * 12 + i64::from(present.month() - since.month())
        };
        // `passed` windows lie between the origin and now, or one fewer.
        let (origin, length, passed) = match (self.window, origin.unwrap_or(first_of_1970)) {
            (Window::Month, origin) => (origin, 1.month(), months(origin)),
            (Window::Year, origin) => (origin, 1.year(), months(origin).div_euclid(12)),
            (Window::Every(period), _) if micros(period) % DAY == 0.0 => {
                let (origin, days) = (origin.unwrap_or(a_monday), (micros(period) / DAY) as i64);
                (
                    origin,
                    days.days(),
                    i64::from(present.date().since(origin.date())?.get_days()).div_euclid(days),
                )
            }
            (Window::Every(period), _) => {
                let midnight = -f64::from(self.zone.to_offset(instant).seconds()) * SECOND;
                return Ok(Edges::even(self.starts.unwrap_or(midnight), micros(period), now));
            }
        };
        // Each is counted from the origin, so that the 31st comes back after a shorter month.
        let edge = |windows: i64| -> Result<f64, jiff::Error> {
            let local = origin.checked_add(length.checked_mul(windows)?)?;
            Ok(self.zone.to_timestamp(local)?.as_microsecond() as f64)
        };
        let [before, near, after] = [edge(passed - 1)?, edge(passed)?, edge(passed + 1)?];
        Ok(Edges(if near > now {
            [edge(passed - 2)?, before, near, after]
        } else {
            [before, near, after, edge(passed + 2)?]
        }))
    }
}
