//! Times and ids that must not be mistaken for each other.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

/// Microseconds since the Unix epoch on Redis's clock, which is the one that the algorithms run on.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct RedisTime(pub(super) f64);

/// A moment on a lane's clock, which stands still while the lane's thread does. The default is the lane's start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneTime(Duration);

impl LaneTime {
    pub(super) fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for LaneTime {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0 + time)
    }
}

/// Tells apart the lanes of one process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LaneId(pub(super) u32);

/// As it is written in the key of a call's record.
impl fmt::Display for LaneId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names a call, and stays the same when the call is sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CallId {
    pub(super) lane: LaneId,
    pub(super) sequence: u64,
}

/// Names one sending of a call, among those of its lane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FlightId(pub(super) u64);
