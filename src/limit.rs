//! Deciding a set of limits, and keeping what was charged. Nothing here knows of an HTTP request, so the proxy, the
//! admin API and replay all decide in the same way. The counting is `tollgate-limit`'s.

mod charge;
mod decide;
mod governor;
mod ledger;
mod level;
mod meter;
mod outcome;
mod pacer;
mod policy;
mod settlement;
mod tally;

pub(crate) use self::charge::{Charge, parse_cost};
pub(crate) use self::decide::{Queueing, decide};
pub(crate) use self::governor::{Governor, class_of};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::level::{Level, grant, spent_in_window, without_bound};
pub(crate) use self::meter::{Ban, Meter, Metering, Notify, Sheet, Usage, Use, short_key};
pub(crate) use self::outcome::Outcome;
pub(crate) use self::pacer::{Direction, Pacer};
pub(crate) use self::policy::{OverLimit, Policy, Tier, TierChoice};
pub(crate) use self::settlement::{LONGEST_PATH, Reading, Settlement, Unsettled};
pub(crate) use self::tally::Tally;
