//! The seam between the limiter's logic and a real Redis.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Fault;
use super::units::LaneId;
use crate::Batching;
use crate::claim::Bucket;
use crate::rule::{Ruling, State, Verb};

/// One lane's connections.
pub(crate) trait Transport: Send + Sync + 'static {
    /// Where Redis is, for log lines. Never a password.
    fn describe(&self) -> String;

    /// The same Redis, with no connection yet.
    fn fork(&self) -> Arc<dyn Transport>;

    /// How much a call may hold, as far as is known.
    fn batching(&self) -> Batching;

    /// The hash slot of a bucket.
    fn hash_slot(&self, bucket: &Bucket) -> u16;

    /// The server that a hash slot is on, named by its lowest hash slot. A Redis that is no Cluster is shard 0.
    fn shard(&self, hash_slot: u16) -> u16;

    /// Replaces the connection to a shard with one that has just taken a write. Calls on the old one go on.
    fn connect(&self, shard: u16) -> BoxFuture<'_, Result<Batching, Fault>>;

    /// Whether a call has found that hash slots have moved.
    fn is_map_stale(&self) -> bool;

    /// Asks again where the hash slots are.
    fn refresh(&self) -> BoxFuture<'_, ()>;

    /// Runs the script, and waits for as long as the connection lives.
    fn run<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply, Failure>>;

    /// Starts one of the lane's tasks. A simulation can pause them.
    fn spawn(&self, task: BoxFuture<'static, ()>) -> tokio::task::JoinHandle<()> {
        tokio::spawn(task)
    }
}

/// One run of the script.
#[derive(Default, Clone)]
pub(crate) struct Call {
    pub(crate) batching: Batching,
    /// The hash slot of its one bucket, or the name of its shard.
    pub(crate) hash_slot: u16,
    /// This process, among those queueing for a slot.
    pub(crate) node: f64,
    pub(crate) lane: LaneId,
    /// Counts the lane's calls.
    pub(crate) sequence: u64,
    pub(crate) record: Option<Record>,
    /// This node's idea of Redis's time, to choose the calendar edges to send.
    pub(crate) about_now: f64,
    /// Each at most once.
    pub(crate) buckets: Vec<Bucket>,
    pub(crate) steps: Vec<CallStep>,
}

/// Where the script notes that a call ran. Sent again, the call gets the same rulings and changes nothing.
#[derive(Clone, Copy)]
pub(crate) struct Record {
    /// Tells apart the lane's unanswered calls to one hash slot. A later call writes over the record.
    pub(crate) index: u16,
    pub(crate) life: Duration,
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
    /// One for each step, as the call was when it ran.
    pub(crate) rulings: Vec<Ruling>,
    /// One for each bucket; `None` if it is as good as new. Empty if the call had run before.
    pub(crate) states: Vec<Option<State>>,
}

/// Why a call got no reply, and what became of it.
#[derive(Debug)]
pub(crate) enum Failure {
    /// There was no connection to send it on.
    Closed,
    /// It did not run, because its keys are not all on one server just now.
    Scattered,
    NotRun(Fault),
    /// It may have run, or may yet.
    InDoubt(Fault),
}
