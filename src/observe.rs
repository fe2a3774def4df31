//! What an operator can see of a running gateway.

mod log;
mod tally;

pub(crate) use log::{Occasional, start_logging};
pub(crate) use tally::Tally;
