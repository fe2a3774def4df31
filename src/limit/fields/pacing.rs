//! A rate in bytes, and its `direction`. It slows a body down and refuses no request.

mod pacer;

pub(crate) use self::pacer::Pacer;
use super::cost::COST;
use super::excess::{OVER_LIMIT, OverLimit};
use super::fair_by::FAIR_BY;
use super::response::RESPONSE;
use super::settle::SETTLE;
use super::{Definition, Field, Written};
use crate::setting::{Choice, Declarations, Defaulted, Setting};

const DIRECTION: Defaulted<Choice<Direction>> = Setting::new(
    "direction",
    Choice(&[("download", Direction::Download), ("upload", Direction::Upload)]),
    "Which body a rate in bytes paces",
)
.or(Direction::Download);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Direction {
    #[default]
    Download,
    Upload,
}

#[derive(Clone, Default)]
pub(crate) struct Pacing(Direction);

impl Definition {
    /// Which body it paces, if its rate is in bytes.
    pub(crate) fn paces(&self) -> Option<Direction> {
        self.numbers.is_bytes().then_some(self.pacing.0)
    }
}

impl Field for Pacing {
    const SETTINGS: Declarations = &[&DIRECTION];

    fn read(Written { node, .. }: &Written<'_, '_>) -> Option<Self> {
        Some(Self(DIRECTION.read(node)))
    }

    fn check(&self, limit: &Definition, written: &Written<'_, '_>) {
        if !limit.numbers.is_bytes() {
            return written.report_idle(&[DIRECTION.key], "the rate is not a size such as 1MB/s");
        }
        let why = "a rate in bytes paces bodies and refuses no request";
        written.report_idle(&[COST.key, SETTLE.key, RESPONSE.key, FAIR_BY.key], why);
        if *limit.over_limit() != OverLimit::Shadow {
            written.report_idle(
                &[OVER_LIMIT.key],
                "a rate in bytes always slows the body down (or is a shadow)",
            );
        }
    }

    fn describe(&self, limit: &Definition, clauses: &mut Vec<String>) {
        clauses.extend(limit.paces().map(|direction| match direction {
            Direction::Download => "paces downloads".into(),
            Direction::Upload => "paces uploads".into(),
        }));
    }
}
