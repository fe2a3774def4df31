//! The seam between the limiter's logic and a real Redis.

use futures_util::future::BoxFuture;

use crate::claim::Bucket;
use crate::rule::{State, Verb, Verdict};

pub(crate) trait Transport: Send + Sync + 'static {
    /// Where Redis is, for log lines. Never a password.
    fn describe(&self) -> String;

    /// The Cluster slot of a bucket. A lone Redis is one slot.
    fn slot(&self, bucket: &Bucket) -> u16;

    /// The server that a slot is on now.
    fn shard(&self, slot: u16) -> u16;

    /// How many batches may be on their way at once, while answers come quickly.
    fn max_flights(&self) -> usize;

    /// Replaces the connection with a new one.
    fn connect(&self) -> BoxFuture<'_, Result<(), Fault>>;

    /// Runs the script once. It is sent again only if Redis said that it did not run.
    fn run<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply, Fault>>;

    /// A key whose probe bucket is in the same slot as `bucket`.
    fn probe_key(&self, bucket: &Bucket) -> String;
}

/// One run of the script.
#[derive(Default, Clone)]
pub(crate) struct Call {
    pub(crate) slot: u16,
    /// This process, among those queueing for a slot.
    pub(crate) node: f64,
    /// This node's idea of Redis's time, to choose the calendar edges to send.
    pub(crate) about_now: f64,
    /// Each at most once.
    pub(crate) buckets: Vec<Bucket>,
    pub(crate) steps: Vec<CallStep>,
}

#[derive(Clone)]
pub(crate) struct CallStep {
    /// A position in [`Call::buckets`].
    pub(crate) bucket: usize,
    /// The bucket's limit with this step's own numbers.
    pub(crate) limit: crate::Limit,
    pub(crate) verb: Verb,
    pub(crate) advisory: bool,
    /// Ends a group that passes or fails as one.
    pub(crate) last: bool,
}

pub(crate) struct Reply {
    /// Redis's time.
    pub(crate) now: f64,
    /// One for each step.
    pub(crate) verdicts: Vec<Verdict>,
    /// One for each bucket; `None` if it is as good as new.
    pub(crate) states: Vec<Option<State>>,
}

/// Why a call failed. Each message says what to do about it, and none holds a key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("it did not answer within the timeout")]
    Timeout,
    #[error("it cannot be reached ({0}); check the host and port")]
    Unreachable(String),
    #[error("it rejected the username or password")]
    Credentials,
    #[error("the Redis user lacks a permission; it needs scripting and read and write access to the prefix")]
    Permission,
    #[error("it is a read-only replica; point at the master, or at Sentinel")]
    ReadOnly,
    #[error("it is out of memory; raise maxmemory or set an eviction policy such as volatile-ttl")]
    Full,
    #[error("Sentinel knows no working master of that name; check the name, unless a failover is under way")]
    NoMaster,
    #[error("it answered: {0}")]
    Refused(String),
}

impl Fault {
    /// Whether a new connection could end up somewhere better.
    pub(crate) fn needs_new_connection(&self) -> bool {
        !matches!(self, Self::Full | Self::Permission)
    }
}
