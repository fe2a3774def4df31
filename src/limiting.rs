//! Limits as a configuration declares them and as requests meet them.

mod adaptation;
mod correction;
mod definition;
mod describe;
mod descriptor;
mod gate;
mod hits;
mod metering;
mod numbers;
mod overrides;
mod rate;
mod reader;
mod report;
mod request_limit;
mod settle;
mod terms;
mod timing;
mod treatment;
mod watch;

pub(crate) use correction::Booking;
pub(crate) use definition::{Cost, Definition};
pub(crate) use descriptor::Descriptor;
pub(crate) use gate::{EXCEEDED, Excess, Gate, LimitMode, Round, judge_conditions, keep_marks};
pub(crate) use hits::Hits;
pub(crate) use numbers::{AlgorithmKind, Numbers};
pub(crate) use overrides::{Grant, InForce, KeyOverride};
pub(crate) use rate::WrittenRate;
pub(crate) use reader::{Layout, LimitReader};
pub(crate) use report::{HeaderStyle, SpringHeaders, TOO_MANY, add_retry_after, ascii_name, retry_after};
pub(crate) use request_limit::{Ask, RequestLimit};
pub(crate) use terms::Terms;
pub(crate) use treatment::{Treatment, read_on_failure};
pub(crate) use watch::watch_upstream;
