//! `warm-up`: a rate that climbs after idleness.

use std::time::Duration;

use tollgate_limit::Limit;

use super::numbers::Numbers;
use super::{Definition, Field, InvalidNumbers, Written};
use crate::limit::rate::Period;
use crate::setting::{Declarations, Setting, Time};

const WARM_UP: Setting<Time> = Setting::new(
    "warm-up",
    Time::Positive,
    "After idleness the rate climbs from a third to the whole over this time",
);

#[derive(Clone, Default)]
pub(crate) struct WarmUp(pub(crate) Option<Duration>);

impl Field for WarmUp {
    const SETTINGS: Declarations = &[&WARM_UP];

    fn read(Written { node, .. }: &Written<'_, '_>) -> Option<Self> {
        Some(Self(WARM_UP.read(node)))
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
