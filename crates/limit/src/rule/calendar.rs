//! Where fixed windows begin and end. Lua knows no time zones, so the script is sent these edges.

use std::ops::Range;

use jiff::civil::date;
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
        Self { window, zone }
    }

    fn edges(&self, now: f64) -> Result<Edges, jiff::Error> {
        let instant = Timestamp::from_microsecond(now as i64)?;
        let today = self.zone.to_datetime(instant).date();
        let (first, length) = match self.window {
            Window::Month => (today.first_of_month(), 1.month()),
            Window::Every(period) if micros(period) % DAY == 0.0 => {
                let days = (micros(period) / DAY) as i32;
                let a_monday = date(1970, 1, 5);
                (today.checked_sub(today.since(a_monday)?.get_days().rem_euclid(days).days())?, days.days())
            }
            Window::Every(period) => {
                let offset = f64::from(self.zone.to_offset(instant).seconds()) * SECOND;
                return Ok(Edges::even(-offset, micros(period), now));
            }
        };
        let mut edges = Edges::default();
        for (edge, windows) in edges.0.iter_mut().zip(-1..) {
            let midnight = first.checked_add(length.checked_mul(windows)?)?.at(0, 0, 0, 0);
            *edge = self.zone.to_timestamp(midnight)?.as_microsecond() as f64;
        }
        Ok(edges)
    }
}
