//! Limits: what a configuration says of one, how a caller becomes a claim on it, and what came of that claim.
//! The counting itself is `tollgate-limit`'s.

mod amount;
mod caller;
mod charge;
mod correction;
mod decide;
pub(crate) mod fields;
mod gate;
mod last_plan;
mod ledger;
mod level;
mod meter;
mod outcome;
mod overrides;
mod periods;
mod policy;
mod rate;
mod reader;
mod request_limit;
mod shown_key;
mod tally;
mod terms;
mod timing;
mod watch;

pub(crate) use self::amount::Amount;
pub(crate) use self::caller::{Ask, Caller, Stated, StatedCost};
pub(crate) use self::charge::Charge;
pub(crate) use self::correction::Booking;
pub(crate) use self::decide::{Queueing, decide};
pub(crate) use self::fields::Definition;
pub(crate) use self::fields::unit::Unit;
pub(crate) use self::gate::{EXCEEDED, Gate, Halt, LimitMode, Round, judge_conditions, keep_marks};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::level::{Level, grant};
pub(crate) use self::meter::{Meter, Metering, Sheet, Use, short_key};
pub(crate) use self::outcome::Outcome;
pub(crate) use self::overrides::{Grant, InForce, KeyOverride};
pub(crate) use self::policy::{LimitId, Policy, Tier, TierChoice};
pub(crate) use self::rate::WrittenRate;
pub(crate) use self::reader::{LAYOUT, Layout, LimitReader};
pub(crate) use self::request_limit::RequestLimit;
pub(crate) use self::tally::Tally;
pub(crate) use self::terms::Terms;
pub(crate) use self::watch::watch_upstream;
