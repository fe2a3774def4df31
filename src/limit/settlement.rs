//! How a response corrects a charge.

mod json;
mod reading;

use std::ops::RangeInclusive;

use http::{HeaderName, StatusCode};

pub(crate) use self::json::LONGEST_PATH;
pub(crate) use self::reading::Reading;

#[derive(Clone, Default)]
pub(crate) struct Settlement {
    pub(crate) header: Option<HeaderName>,
    /// The terms of a sum. Each is the last number that the body has at any of its paths.
    pub(crate) json: Vec<Vec<String>>,
    /// If there are any, other statuses cost nothing.
    pub(crate) statuses: Vec<RangeInclusive<u16>>,
}

/// Why a charge kept its estimate.
#[derive(Clone, Copy)]
pub(crate) enum Unsettled {
    /// The client left, or the upstream broke off.
    CutShort,
    NoUsage,
}

impl Unsettled {
    pub(crate) const NAMES: [&str; 2] = ["cut_short", "no_usage"];
}

impl Settlement {
    pub(crate) fn charges(&self, status: StatusCode) -> bool {
        self.statuses.is_empty() || self.statuses.iter().any(|range| range.contains(&status.as_u16()))
    }

    /// Whether the response says how much, and not only whether.
    pub(crate) fn states_cost(&self) -> bool {
        self.header.is_some() || !self.json.is_empty()
    }
}
