//! What is said and believed while a server is away, and just after it returns.

use std::time::{Duration, Instant};

use tollgate_outbound::Throttle;

use crate::transport::{Address, Error};

pub(crate) const REMIND_EVERY: Duration = Duration::from_secs(60);

/// Logs an outage when it starts and ends, rather than at each attempt.
pub(crate) struct Outage {
    server: &'static str,
    doubt: Duration,
    is_ongoing: bool,
    warnings: Throttle,
    ended: Option<Instant>,
}

impl Outage {
    /// A restarted server is empty until its clients come back, which takes at most `doubt`.
    pub(crate) fn new(server: &'static str, doubt: Duration) -> Self {
        Self { server, doubt, is_ongoing: false, warnings: Throttle::every(REMIND_EVERY), ended: None }
    }

    pub(crate) fn failed(&mut self, address: &Address, error: &Error) {
        self.is_ongoing = true;
        if self.warnings.is_due() {
            tracing::warn!(
                "cannot use {} at {address}: {error}; what it last said stays in force",
                self.server
            );
        }
    }

    pub(crate) fn answered(&mut self, address: &Address) {
        if std::mem::take(&mut self.is_ongoing) {
            self.warnings.reset();
            self.ended = Some(Instant::now());
            tracing::info!("{} at {address} answers", self.server);
        }
    }

    /// Whether "there is none" may only mean that the server has forgotten.
    pub(crate) fn doubts_absence(&self) -> bool {
        self.is_ongoing || self.ended.is_some_and(|ended| ended.elapsed() < self.doubt)
    }
}
