//! Counting on many threads, and writing the counts out for Prometheus.

pub(crate) mod exposition;
pub(crate) mod histogram;
mod per_thread;
mod sketch;
pub(crate) mod timer;

pub(crate) use self::per_thread::PerThread;
pub(crate) use self::sketch::{Sighting, Sketch};
