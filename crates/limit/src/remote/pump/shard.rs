//! What a lane keeps for one server.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::AbortHandle;

use crate::memory::ByFingerprint;
use crate::remote::flight::Flight;
use crate::remote::lane::Job;
use crate::remote::units::LaneTime;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
    /// Nothing has failed, but there is no connection yet. Claims wait for it.
    #[default]
    Connecting,
    Up,
    /// A reply is overdue. No claim is sent or waits, and the journal is written without waiting for replies.
    Slow,
    /// Nothing is sent until a new connection has taken a write.
    Down,
}

#[derive(Default)]
pub(super) struct Shard {
    pub(super) state: State,
    pub(super) jobs: VecDeque<Job>,
    /// Buckets with something in the journal, and their hash slots.
    pub(super) changed: ByFingerprint<u16>,
    /// Calls that may or may not have run.
    pub(super) doubts: Vec<Flight>,
    /// Counts the connections given up.
    pub(super) generation: u64,
    /// Calls on this connection, and those of them that are overdue.
    pub(super) flights: usize,
    pub(super) overdue: usize,
    pub(super) last_sent: LaneTime,
    /// The last reply, or the first call since.
    pub(super) heard: LaneTime,
    pub(super) connected: LaneTime,
    /// Until then each call holds one bucket, because hash slots are moving.
    pub(super) scattered_until: Option<LaneTime>,
    pub(super) dialling: Dialling,
}

#[derive(Default)]
pub(super) struct Dialling {
    /// The latest attempts, some of which may have ended.
    pub(super) attempts: VecDeque<AbortHandle>,
    pub(super) pending: usize,
    pub(super) last: LaneTime,
    /// Zero once a real call has been answered. A probe can pass where calls do not, and then it keeps growing.
    pub(super) pause: Duration,
    pub(super) began: LaneTime,
}

impl Dialling {
    pub(super) fn stop(&mut self) {
        self.attempts.drain(..).for_each(|attempt| attempt.abort());
        self.pending = 0;
    }
}

impl Shard {
    pub(super) fn has_work(&self) -> bool {
        self.state != State::Down
            && !(self.jobs.is_empty() && self.changed.is_empty() && self.doubts.is_empty())
    }

    pub(super) fn is_scattered(&self, now: LaneTime) -> bool {
        self.scattered_until.is_some_and(|until| now < until)
    }

    pub(super) fn is_connected(&self) -> bool {
        matches!(self.state, State::Up | State::Slow)
    }
}
