//! The log on standard error.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A program that embeds the gateway may have its own subscriber, which then stays.
pub(crate) fn start_logging() {
    let _ = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).try_init();
}

/// Keeps a line that each request could cause from flooding the log.
#[derive(Default)]
pub(crate) struct Occasional(Mutex<Option<Instant>>);

impl Occasional {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= Duration::from_secs(10));
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
