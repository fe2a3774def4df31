//! What the rest is built on. None of it knows of requests or routes.

// Each imports only those above it.
pub(crate) mod java_regex;

pub(crate) mod log;

pub(crate) mod state;

pub(crate) mod stats;

pub(crate) mod setting;

pub(crate) mod tls;

pub(crate) mod redis;

pub(crate) mod memo;

pub(crate) mod trace;
