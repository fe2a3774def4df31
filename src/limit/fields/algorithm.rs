//! `algorithm` and `zone`: how a limit's numbers are counted.

use std::time::SystemTime;

use jiff::tz::TimeZone;
use tollgate_limit::{Algorithm, Rate, Window};

use super::numbers::Numbers;
use super::{Definition, Field, InvalidNumbers, Written};
use crate::setting::{Choice, Declarations, Defaulted, Setting, Zone};

const ALGORITHM: Defaulted<Choice<AlgorithmKind>> =
    Setting::new("algorithm", Choice(ALGORITHMS), "How requests are counted").or(AlgorithmKind::TokenBucket);
const ALGORITHMS: &[(&str, AlgorithmKind)] = &[
    ("token-bucket", AlgorithmKind::TokenBucket),
    ("leaky-bucket", AlgorithmKind::LeakyBucket),
    ("sliding-window", AlgorithmKind::SlidingWindow),
    ("fixed-window", AlgorithmKind::FixedWindow(TimeZone::UTC)),
];
const ZONE: Defaulted<Zone> = Setting::new("zone", Zone, "Whose clock a fixed window follows")
    .examples(&["Asia/Shanghai", "+08:00"])
    .or(TimeZone::UTC);

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum AlgorithmKind {
    #[default]
    TokenBucket,
    LeakyBucket,
    SlidingWindow,
    FixedWindow(TimeZone),
    /// Bucket4j's `intervally`, with the time of a refill if it is aligned.
    Stepped(Option<SystemTime>),
    /// Spring's own Redis keys.
    SpringLayout,
}

impl Field for AlgorithmKind {
    const SETTINGS: Declarations = &[&ALGORITHM, &ZONE];

    fn read(Written { node, .. }: &Written<'_, '_>) -> Option<Self> {
        let zone = ZONE.read(node);
        Some(match ALGORITHM.read(node) {
            Self::FixedWindow(_) => Self::FixedWindow(zone),
            other => other,
        })
    }

    fn check(&self, _: &Definition, written: &Written<'_, '_>) {
        if !self.is_fixed_window() {
            written.report_idle(&[ZONE.key], "only a fixed-window follows the clock");
        }
    }
}

impl AlgorithmKind {
    pub(crate) fn is_fixed_window(&self) -> bool {
        matches!(self, Self::FixedWindow(_))
    }

    pub(crate) fn for_numbers(&self, numbers: Numbers, queues: bool) -> Result<Algorithm, InvalidNumbers> {
        let written = match (numbers.rate, numbers.concurrency) {
            (None, None) => {
                return Err(("has neither a rate nor a concurrency".into(), "add for example `rate: 10/s`"));
            }
            (Some(_), Some(_)) => {
                return Err((
                    "has both a rate and a concurrency".into(),
                    "declare two limits, and name both in Limit=",
                ));
            }
            (None, Some(slots)) if numbers.burst.is_none() && *self == AlgorithmKind::TokenBucket => {
                return Ok(Algorithm::Concurrency { slots });
            }
            (None, Some(_)) => {
                return Err((
                    "counts requests in flight, so it takes no burst and no algorithm".into(),
                    "remove it",
                ));
            }
            (Some(rate), None) => rate,
        };
        let (rate, burst) = (
            Rate { tokens: written.tokens, period: written.period() },
            numbers.burst.unwrap_or(written.tokens),
        );
        Ok(match self {
            AlgorithmKind::SlidingWindow | AlgorithmKind::FixedWindow(_) if numbers.burst.is_some() => {
                return Err((
                    "is a window, which has no burst".into(),
                    "remove burst, or use algorithm: token-bucket",
                ));
            }
            AlgorithmKind::FixedWindow(zone) => {
                Algorithm::FixedWindow { quota: rate.tokens, window: written.window, zone: zone.clone() }
            }
            _ if written.window == Window::Month => {
                return Err((
                    "counts by calendar month, which only a fixed window can".into(),
                    "add `algorithm: fixed-window`, or write /30d",
                ));
            }
            _ if written.window == Window::Year => {
                return Err((
                    "counts by calendar year, which only a fixed window can".into(),
                    "add `algorithm: fixed-window`, or write /365d",
                ));
            }
            AlgorithmKind::SlidingWindow => Algorithm::SlidingWindow { rate },
            _ if rate.tokens == 0 => {
                return Err((
                    "has a rate of 0, so it never refills".into(),
                    "to refuse everything, write `rate: 1/s` and `burst: 0`",
                ));
            }
            AlgorithmKind::TokenBucket => Algorithm::TokenBucket { rate, burst },
            AlgorithmKind::LeakyBucket if queues => Algorithm::Shaper { rate, queue: burst },
            AlgorithmKind::LeakyBucket => Algorithm::LeakyBucket { rate, burst },
            AlgorithmKind::Stepped(anchor) => Algorithm::SteppedBucket { rate, burst, anchor: *anchor },
            AlgorithmKind::SpringLayout => Algorithm::SpringBucket { per_second: rate.tokens, burst },
        })
    }
}
