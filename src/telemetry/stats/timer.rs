//! How long one route's requests took, by method and status.

use std::sync::LazyLock;
use std::time::Instant;

use compact_str::CompactString;
use http::{Method, StatusCode};

use super::PerThread;
use super::histogram::{Histogram, LATENCY, micros};

/// For one route on one worker. Beyond it, new combinations share a series with no method and no status.
const MAX_SERIES: usize = 128;
/// A client can make up any other method.
static METHODS: [Method; 9] = [
    Method::GET,
    Method::POST,
    Method::PUT,
    Method::DELETE,
    Method::PATCH,
    Method::HEAD,
    Method::OPTIONS,
    Method::TRACE,
    Method::CONNECT,
];

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Default)]
pub(crate) struct Timer(PerThread<Vec<Series>>);

#[derive(Default)]
pub(crate) struct Series {
    pub(crate) method: Option<&'static Method>,
    pub(crate) status: Option<StatusCode>,
    pub(crate) pattern: CompactString,
    pub(crate) durations: Histogram,
    /// The longest duration in each of the last minutes, with that minute's number.
    peaks: [(u64, u64); 3],
}

fn minute_of(time: Instant) -> u64 {
    time.saturating_duration_since(*ORIGIN).as_secs() / 60
}

impl Timer {
    pub(crate) fn record(&self, method: &Method, status: StatusCode, pattern: &str, started: Instant) {
        let (now, method) = (Instant::now(), METHODS.iter().find(|known| *known == method));
        self.0.update(|all| {
            let series = series_for(all, method, Some(status), pattern);
            let (duration, minute) = (micros(now.saturating_duration_since(started)), minute_of(now));
            series.durations.record(&LATENCY, duration);
            let peak = &mut series.peaks[(minute % 3) as usize];
            *peak = (*peak).max((minute, duration));
        });
    }

    /// Each thread has series of its own.
    pub(crate) fn visit(&self, mut visit: impl FnMut(&Series)) {
        self.0.visit(|all| all.iter().for_each(&mut visit));
    }
}

impl Series {
    /// In microseconds, over the last two to three minutes.
    pub(crate) fn longest(&self) -> u64 {
        let minute = minute_of(Instant::now());
        self.peaks.iter().filter(|peak| peak.0 + 2 >= minute).map(|peak| peak.1).max().unwrap_or(0)
    }
}

fn series_for<'a>(
    all: &'a mut Vec<Series>,
    method: Option<&'static Method>,
    status: Option<StatusCode>,
    pattern: &str,
) -> &'a mut Series {
    match all
        .iter()
        .position(|each| each.status == status && each.method == method && each.pattern == pattern)
    {
        Some(position) => &mut all[position],
        None if all.len() >= MAX_SERIES && status.is_some() => series_for(all, None, None, ""),
        None => all.push_mut(Series { method, status, pattern: pattern.into(), ..Series::default() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upstream_with_endless_statuses_cannot_add_endless_series() {
        let mut all = Vec::new();
        for code in 100..1000 {
            series_for(&mut all, None, StatusCode::from_u16(code).ok(), "").durations.record(&LATENCY, 1);
        }
        assert_eq!(all.len(), MAX_SERIES + 1);
        assert_eq!(all.iter().map(|series| series.durations.count()).sum::<u64>(), 900);
    }
}
