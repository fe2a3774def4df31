//! A lane's own time, which stands still while its thread does: a pause here must not be blamed on Redis.

use std::time::Duration;

use tokio::time::Instant;

use crate::remote::units::LaneTime;

/// A lane with calls on their way wakes this often within one timeout, so that it notices its own pauses.
const TICKS: u32 = 16;
const TICK_RANGE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));

pub(super) struct LaneClock {
    /// Moves forward by each pause.
    origin: Instant,
    instant: Instant,
    tick: Duration,
    alarm: Option<Instant>,
}

impl LaneClock {
    pub(super) fn new(timeout: Duration) -> Self {
        let (now, tick) = (Instant::now(), (timeout / TICKS).clamp(TICK_RANGE.0, TICK_RANGE.1));
        Self { origin: now, instant: now, tick, alarm: None }
    }

    /// Reads the time. True if the alarm has rung, which clears it.
    pub(super) fn advance(&mut self) -> bool {
        self.instant = Instant::now();
        let Some(alarm) = self.alarm.take_if(|alarm| *alarm <= self.instant) else { return false };
        let lateness = self.instant - alarm;
        if lateness > 4 * self.tick {
            self.origin += lateness;
        }
        true
    }

    pub(super) fn now(&self) -> LaneTime {
        LaneTime::default() + (self.instant - self.origin)
    }

    pub(super) fn instant(&self) -> Instant {
        self.instant
    }

    pub(super) fn tick_length(&self) -> Duration {
        self.tick
    }

    pub(super) fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    /// Has the alarm ring no later than this.
    pub(super) fn wake_by(&mut self, time: LaneTime) {
        let time = (self.origin + time.since(LaneTime::default())).max(self.instant);
        self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
    }

    pub(super) fn tick(&mut self) {
        self.wake_by(self.now() + self.tick);
    }
}
