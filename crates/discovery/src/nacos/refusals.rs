//! What Nacos refuses while it answers for the rest, and when to ask for it again.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use tokio::time::Instant;
use tollgate_outbound::{Backoff, Throttle};

use super::session::UNREGISTERED;
use crate::outage::REMIND_EVERY;
use crate::transport::Error;

const LEAST_WAIT: Duration = Duration::from_millis(500);
const BACKOFF: Backoff = Backoff::new(LEAST_WAIT, Duration::from_secs(30));

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Service(String),
    ServiceList,
    Document { group: String, data_id: String },
    DocumentChanges,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(name) => write!(f, "service {name}"),
            Self::ServiceList => f.write_str("the list of services"),
            Self::Document { group, data_id } => write!(f, "document {group}/{data_id}"),
            Self::DocumentChanges => f.write_str("the list of changed documents"),
        }
    }
}

struct Refusal {
    code: i64,
    message: String,
    retries: u32,
    due: Instant,
}

/// Logs a refusal when it starts and ends, rather than at each attempt.
pub(super) struct Refusals {
    server: &'static str,
    standing: BTreeMap<Subject, Refusal>,
    warnings: Throttle,
}

impl Refusals {
    pub(super) fn new(server: &'static str) -> Self {
        Self { server, standing: BTreeMap::new(), warnings: Throttle::every(REMIND_EVERY) }
    }

    /// `None` if the request was refused. An error is the connection's.
    pub(super) fn note<T>(
        &mut self,
        subject: Subject,
        outcome: Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        match outcome {
            Ok(answer) => {
                if self.standing.remove(&subject).is_some() {
                    tracing::info!("{} answers for {subject} again", self.server);
                }
                Ok(Some(answer))
            }
            Err(Error::Refused { code, message }) if code != UNREGISTERED => {
                self.refused(subject, code, message);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn refused(&mut self, subject: Subject, code: i64, message: String) {
        let retries = self.standing.remove(&subject).map_or(0, |refusal| refusal.retries.saturating_add(1));
        if retries == 0 {
            self.warnings.reset();
        }
        if self.warnings.is_due() {
            tracing::warn!(
                "{} refuses {subject} with code {code}: {message}; it is retried, and what was last known \
                 of it stays in force (refused in all: {})",
                self.server,
                self.standing.len() + 1,
            );
        }
        let due = Instant::now() + BACKOFF.pause(retries);
        self.standing.insert(subject, Refusal { code, message, retries, due });
    }

    pub(super) fn may_ask(&self, subject: &Subject) -> bool {
        self.standing.get(subject).is_none_or(|refusal| refusal.due <= Instant::now())
    }

    /// When to ask again: after `usual`, or sooner if a retry is due.
    pub(super) fn next_round(&self, usual: Duration) -> Instant {
        let now = Instant::now();
        let due = self.standing.values().map(|refusal| refusal.due);
        due.fold(now + usual, Instant::min).max(now + LEAST_WAIT)
    }

    /// A new connection may be answered differently.
    pub(super) fn make_due(&mut self) {
        self.standing.values_mut().for_each(|refusal| refusal.due = Instant::now());
    }

    /// Forgets what is no longer asked for.
    pub(super) fn retain(&mut self, is_wanted: impl Fn(&Subject) -> bool) {
        self.standing.retain(|subject, _| is_wanted(subject));
    }

    pub(super) fn contains(&self, subject: &Subject) -> bool {
        self.standing.contains_key(subject)
    }

    pub(super) fn services(&self) -> impl Iterator<Item = &String> {
        self.standing.keys().filter_map(|subject| match subject {
            Subject::Service(name) => Some(name),
            _ => None,
        })
    }

    /// One of the standing refusals, to give as the reason for leaving a server.
    pub(super) fn first(&self) -> Option<Error> {
        let (subject, Refusal { code, message, .. }) = self.standing.first_key_value()?;
        Some(Error::Refused { code: *code, message: format!("{subject}: {message}") })
    }
}
