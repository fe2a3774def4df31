//! `warm-up`: a rate that climbs after idleness.

use std::time::Duration;

use tollgate_limit::Limit;

use super::numbers::Numbers;
use super::{Definition, Field, InvalidNumbers, Written};
use crate::limit::rate::Period;

#[derive(Clone, Default)]
pub(crate) struct WarmUp(pub(crate) Option<Duration>);

impl Field for WarmUp {
    fn read(Written { node, .. }: &Written<'_, '_>) -> Option<Self> {
        Some(Self(node.get("warm-up").value().and_then(|time| time.positive_duration())))
    }

    fn describe(&self, _: &Definition, clauses: &mut Vec<String>) {
        let climb =
            |time| format!("after idleness the rate climbs from a third over {}", Period(time).counted());
        clauses.extend(self.0.map(climb));
    }

    fn shape(&self, counting: Limit, _: Numbers) -> Result<Limit, InvalidNumbers> {
        let Some(time) = self.0 else { return Ok(counting) };
        let help = "it needs a rate in a token-bucket or a leaky-bucket, and the native layout";
        counting.warming(time).map_err(|_| ("cannot have this warm-up".into(), help))
    }
}
