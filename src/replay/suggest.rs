//! The smallest burst that would have spared nearly every client, at a few rates around a limit's own.

use std::time::Duration;

use serde::Serialize;
use tollgate_limit::{Algorithm, Rate, Window};

use crate::limit::{Amount, Unit};

/// How many of every thousand clients a suggested limit leaves alone.
const SPARED: usize = 999;
/// Fewer clients than this leave none to count out.
pub(super) const SPARES_ALL_BELOW: usize = 1000;
/// Each a fraction of the limit's own rate.
const FACTORS: [(u64, u32); 4] = [(1, 2), (1, 1), (2, 1), (5, 1)];
/// Forgives the rounding in sums of refills.
const EPSILON: f64 = 1e-9;

pub(super) type Rates = [Rate; FACTORS.len()];

#[derive(Serialize)]
pub(crate) struct Suggestion {
    /// As the configuration writes it.
    pub(crate) rate: String,
    pub(crate) burst: Amount,
}

/// How far one client has run ahead of each rate. A bucket of that size would never have refused it.
#[derive(Default)]
pub(super) struct Demand {
    at: u64,
    backlogs: [f64; FACTORS.len()],
    peaks: [f64; FACTORS.len()],
}

/// `None` if the limit has no rate.
pub(super) fn rates_around(algorithm: &Algorithm) -> Option<Rates> {
    let own = match *algorithm {
        Algorithm::TokenBucket { rate, .. }
        | Algorithm::SteppedBucket { rate, .. }
        | Algorithm::LeakyBucket { rate, .. }
        | Algorithm::Shaper { rate, .. }
        | Algorithm::SlidingWindow { rate } => rate,
        Algorithm::SpringBucket { per_second, .. } => Rate::per_second(per_second),
        Algorithm::FixedWindow { quota, window: Window::Every(period), .. } => Rate { tokens: quota, period },
        Algorithm::FixedWindow { quota, window: Window::Year, .. } => {
            Rate { tokens: quota, period: Duration::from_secs(365 * 86_400) }
        }
        Algorithm::FixedWindow { quota, .. } => {
            Rate { tokens: quota, period: Duration::from_secs(30 * 86_400) }
        }
        _ => return None,
    };
    let scaled = |(times, parts): (u64, u32)| match own.tokens.saturating_mul(times) {
        tokens if tokens % u64::from(parts) == 0 => Rate { tokens: tokens / u64::from(parts), ..own },
        tokens => Rate { tokens, period: own.period * parts },
    };
    (own.tokens > 0).then(|| FACTORS.map(scaled))
}

impl Demand {
    pub(super) fn add(&mut self, rates: &Rates, time: u64, cost: u64) {
        let seconds = time.saturating_sub(self.at) as f64 / 1e6;
        self.at = self.at.max(time);
        for ((backlog, peak), rate) in self.backlogs.iter_mut().zip(&mut self.peaks).zip(rates) {
            *backlog =
                (*backlog - seconds * rate.tokens as f64 / rate.period.as_secs_f64()).max(0.0) + cost as f64;
            *peak = peak.max(*backlog);
        }
    }
}

pub(super) fn suggest(rates: &Rates, demands: &[&Demand], unit: &Unit) -> Vec<Suggestion> {
    let Some(last_spared) = (demands.len() * SPARED).div_ceil(1000).checked_sub(1) else { return Vec::new() };
    let at_rate = |(position, rate): (usize, &Rate)| {
        let mut peaks: Vec<f64> = demands.iter().map(|demand| demand.peaks[position]).collect();
        let burst = *peaks.select_nth_unstable_by(last_spared, f64::total_cmp).1;
        Suggestion { rate: written(*rate, unit), burst: unit.show((burst - EPSILON).ceil() as u64) }
    };
    rates.iter().enumerate().map(at_rate).collect()
}

fn written(Rate { tokens, period }: Rate, unit: &Unit) -> String {
    let tokens = unit.show(tokens);
    let (units, period) =
        ([(86_400_000, "day"), (3_600_000, "h"), (60_000, "min"), (1000, "s")], period.as_millis());
    match units.into_iter().find(|(length, _)| period % length == 0).unwrap_or((1, "ms")) {
        (length, unit) if length == period => format!("{tokens}/{unit}"),
        (length, unit) => format!("{tokens}/{}{unit}", period / length),
    }
}
