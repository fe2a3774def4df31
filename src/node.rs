//! What a running gateway keeps, and what it says of itself.

// Each imports only those above it.
pub(crate) mod liveness;

pub(crate) mod ports;

pub(crate) mod process;

pub(crate) mod metrics;

pub(crate) mod traces;

pub(crate) mod overload;
