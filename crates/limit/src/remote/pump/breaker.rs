//! How a shard goes from up to slow to down, and comes back.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::shard::State;
use super::{Event, Pump};
use crate::Batching;
use crate::clock::micros;
use crate::remote::Fault;
use crate::remote::lane::Degradation;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// The longest pause between attempts to connect: early in an outage, and later.
const SHORT_PAUSE: Duration = Duration::from_millis(250);
const LONG_PAUSE: Duration = Duration::from_secs(1);
const EARLY: Duration = Duration::from_secs(10);
/// An attempt that hangs is joined by another after this long: the master may have changed meanwhile.
const HEAD_START: Duration = Duration::from_millis(500);
const SILENT_TIMEOUTS: u32 = 3;
const MAX_ATTEMPTS: usize = 32;
/// How long another node may need to write its journal, once it has connected.
const WRITING_TIME: Duration = Duration::from_millis(150);

impl Pump {
    pub(super) fn slow_down(&mut self, name: u16) {
        if self.shard(name).state == State::Up {
            self.remote.health.fail(Some((self.lane.id, name)), &Fault::Timeout);
            self.enter(name, State::Slow);
        }
    }

    pub(super) fn trip(&mut self, name: u16, fault: &Fault) {
        self.remote.health.fail(Some((self.lane.id, name)), fault);
        self.enter(name, State::Down);
    }

    pub(super) fn enter(&mut self, name: u16, state: State) {
        let now = self.clock.now();
        let shard = self.shard(name);
        let was_connected = shard.is_connected();
        shard.state = state;
        if was_connected && !shard.is_connected() {
            (shard.generation, shard.flights, shard.overdue) = (shard.generation + 1, 0, 0);
            if shard.dialling.pause.is_zero() {
                shard.dialling.began = now;
            }
            if shard.dialling.pending == 0 {
                shard.dialling.last = now;
            }
        }
        // Connecting may have shown that some of these belong to other shards.
        let (jobs, changed) = (std::mem::take(&mut shard.jobs), std::mem::take(&mut shard.changed));
        let degradation = match state {
            State::Connecting | State::Up => None,
            State::Slow => Some(Degradation::Slow),
            State::Down => Some(Degradation::Down),
        };
        self.lane.set_degradation(name, degradation);
        if degradation.is_none() {
            self.remote.health.recover((self.lane.id, name));
        }
        jobs.into_iter().for_each(|job| self.queue(job));
        changed.into_iter().for_each(|(fingerprint, hash_slot)| self.queue_changes(fingerprint, hash_slot));
    }

    /// Redis is back, and other nodes may need one more attempt to find that out.
    pub(super) fn await_other_nodes(&mut self, name: u16) {
        let wait = self.shard(name).dialling.pause.max(HEAD_START) + WRITING_TIME;
        self.remote.resumes.fetch_max((self.remote.now() + micros(wait)) as u64, Relaxed);
    }

    /// Silence may mean that only the connection is dead, which a new one would show.
    pub(super) fn dial_if_silent(&mut self, name: u16) {
        let (now, silence) = (self.clock.now(), SILENT_TIMEOUTS * self.timeout());
        let shard = self.shard(name);
        if shard.state == State::Slow && now >= shard.heard + silence {
            self.dial(name);
        }
    }

    pub(super) fn dial(&mut self, name: u16) {
        let now = self.clock.now();
        let dialling = &mut self.shard(name).dialling;
        let due = dialling.last
            + if dialling.pending > 0 { dialling.pause.max(HEAD_START) } else { dialling.pause };
        if now < due {
            return self.clock.wake_by(due);
        }
        let longest = if now < dialling.began + EARLY { SHORT_PAUSE } else { LONG_PAUSE };
        (dialling.last, dialling.pause) = (now, (2 * dialling.pause).clamp(FIRST_PAUSE, longest));
        dialling.pending += 1;
        let transport = self.lane.transport.clone();
        let attempt = self.start(async move { Event::Dialled(name, transport.connect(name).await) });
        let attempts = &mut self.shard(name).dialling.attempts;
        attempts.push_back(attempt);
        if attempts.len() > MAX_ATTEMPTS {
            attempts.pop_front().inspect(|oldest| oldest.abort());
        }
        self.clock.wake_by(now + HEAD_START);
    }

    pub(super) fn finish_dialling(&mut self, name: u16, result: Result<Batching, Fault>) {
        let now = self.clock.now();
        let shard = self.shard(name);
        shard.dialling.pending = shard.dialling.pending.saturating_sub(1);
        let batching = match result {
            _ if shard.state == State::Up => return,
            Ok(batching) => batching,
            Err(fault) => {
                self.remote.counters.failed_calls.fetch_add(1, Relaxed);
                return self.trip(name, &fault);
            }
        };
        shard.dialling.stop();
        shard.connected = now;
        if shard.state != State::Connecting {
            self.await_other_nodes(name);
            self.remote.sweep_now.notify_one();
        }
        *self.remote.batching.lock() = Some(batching);
        self.enter(name, State::Connecting);
        self.enter(name, State::Up);
    }
}
