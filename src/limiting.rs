//! Limits as a configuration declares them and as requests meet them. The counting is `tollgate-limit`'s.

mod catalog;
mod custom;
mod definition;
mod gate;
mod ledger;
mod numbers;
mod pace;
mod policy;
mod rate;
mod report;
mod spring;
mod treatment;

pub(crate) use catalog::{Catalog, Layout};
pub use custom::{RateLimiter, Verdict};
pub(crate) use gate::{EXCEEDED, Gate};
pub(crate) use ledger::{Charge, Fate, Ledger};
pub(crate) use pace::{Direction, Pacer};
pub(crate) use policy::{Archive, Evidence, Past, Policy, Standing, tests_headers};
#[cfg(any(fuzzing, test))]
pub(crate) use rate::WrittenRate;
pub(crate) use spring::{Limiter, request_rate_limiter};
pub(crate) use treatment::{OverLimit, read_on_failure};
