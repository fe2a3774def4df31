//! A rate in bytes, and its `direction`. It slows a body down and refuses no request.

mod pacer;

pub(crate) use self::pacer::Pacer;
use super::excess::OverLimit;
use super::{Definition, Field, Written};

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
    fn read(Written { node, .. }: &Written<'_, '_>) -> Option<Self> {
        let choices = [("download", Direction::Download), ("upload", Direction::Upload)];
        Some(Self(node.get("direction").value().and_then(|word| word.choice(&choices)).unwrap_or_default()))
    }

    fn check(&self, limit: &Definition, written: &Written<'_, '_>) {
        if !limit.numbers.is_bytes() {
            return written.report_idle(&["direction"], "the rate is not a size such as 1MB/s");
        }
        let why = "a rate in bytes paces bodies and refuses no request";
        written.report_idle(&["cost", "settle", "response", "fair-by"], why);
        if *limit.over_limit() != OverLimit::Shadow {
            written
                .report_idle(&["over-limit"], "a rate in bytes always slows the body down (or is a shadow)");
        }
    }

    fn describe(&self, limit: &Definition, clauses: &mut Vec<String>) {
        clauses.extend(limit.paces().map(|direction| match direction {
            Direction::Download => "paces downloads".into(),
            Direction::Upload => "paces uploads".into(),
        }));
    }
}
