//! What the gateway tells of itself: its log, its counts and its traces.

pub(crate) mod log;
pub(crate) mod stats;
pub(crate) mod trace;
