//! What an operator can see of a running gateway.

mod exposition;
mod histogram;
mod log;
mod metrics;
mod per_thread;
mod sketch;
mod store;
mod tally;

pub(crate) use exposition::METRICS_TYPE;
pub(crate) use log::{Occasional, start_logging};
pub(crate) use metrics::render_metrics;
pub(crate) use store::{StoreWatch, fault_reason};
pub(crate) use tally::{Tally, age_refused_keys};
