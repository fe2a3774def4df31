//! What a lane does when a call ends, or takes too long.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::shard::State;
use super::{Pump, REPLY_GRACE, Sent};
use crate::remote::flight::Flight;
use crate::remote::lane::{Answer, Degradation};
use crate::remote::units::FlightId;
use crate::remote::{Failure, Fault, Reply};

/// How long a shard gets one bucket in each call, after a call for several found a hash slot moving.
const SCATTERED: Duration = Duration::from_millis(250);
/// A call in doubt is given up when Redis refuses it after this many repeats.
const MAX_REPEATS: u8 = 5;

impl Pump {
    pub(super) fn land(&mut self, id: FlightId, result: Result<Reply, Failure>) {
        let Some(Sent { flight, shard: name, generation, left, due, .. }) = self.sent.remove(&id) else {
            return;
        };
        let round_trip = self.clock.now().since(left);
        if let Some(observer) = &self.remote.tuning.on_call {
            observer(round_trip, flight.call.steps.len());
        }
        let shard = self.shard(name);
        let is_current = generation == shard.generation;
        if is_current {
            shard.flights -= 1;
            shard.overdue -= usize::from(due.is_none());
        }
        match result {
            Ok(reply) => {
                if is_current {
                    shard.heard = left + round_trip;
                    shard.dialling.stop();
                }
                if is_current && flight.repeats == 0 {
                    shard.dialling.pause = Duration::ZERO;
                }
                if shard.state == State::Down {
                    self.await_other_nodes(name);
                }
                self.remote.round_trip.store(round_trip.min(REPLY_GRACE).as_micros() as u64, Relaxed);
                self.release_record(&flight);
                self.remote.reconcile(&self.lane, flight, reply);
                self.speed_up(name, due.is_some());
                if due.is_some() {
                    self.remote.health.confirm();
                }
            }
            Err(failure) => {
                if due.is_some() && matches!(failure, Failure::NotRun(_) | Failure::InDoubt(_)) {
                    self.remote.counters.failed_calls.fetch_add(1, Relaxed);
                }
                match &failure {
                    Failure::Scattered => {
                        self.shard(name).scattered_until = Some(self.clock.now() + SCATTERED)
                    }
                    _ if !is_current => {}
                    Failure::Closed => self.enter(name, State::Connecting),
                    Failure::NotRun(fault) | Failure::InDoubt(fault) => self.trip(name, fault),
                }
                self.recover(flight, &failure);
                self.speed_up(name, false);
            }
        }
    }

    /// Ends a shard's slow state once a reply is in time. It also ends when no call is on its way, since only a new
    /// claim can then show whether Redis is quick again.
    fn speed_up(&mut self, name: u16, was_in_time: bool) {
        let shard = self.shard(name);
        if shard.state == State::Slow && shard.overdue == 0 && (was_in_time || shard.flights == 0) {
            self.enter(name, State::Up);
        }
    }

    fn recover(&mut self, mut flight: Flight, failure: &Failure) {
        let is_refused =
            matches!(failure, Failure::NotRun(fault) | Failure::InDoubt(fault) if fault.may_be_a_keys());
        if flight.repeats >= MAX_REPEATS && (is_refused || matches!(failure, Failure::Scattered)) {
            return self.give_up(flight);
        }
        if flight.repeats > 0 || matches!(failure, Failure::InDoubt(_)) {
            // Even with no record it waits for the next connection, by when its claims have been decided.
            self.remote.stop_waiting(&self.lane, &mut flight, Degradation::Down);
            return self.shard_of(flight.call.hash_slot).doubts.push(flight);
        }
        self.release_record(&flight);
        for mut job in self.remote.take_back(&self.lane, flight, is_refused) {
            match failure {
                Failure::NotRun(_) => _ = job.tell(Answer::Undecided(Degradation::Down)),
                _ => self.queue(job),
            }
        }
    }

    pub(super) fn give_up(&mut self, flight: Flight) {
        self.release_record(&flight);
        self.remote.write_off(&self.lane, flight);
    }

    fn release_record(&mut self, Flight { call, .. }: &Flight) {
        if let Some(record) = call.record.filter(|_| call.lane == self.lane.id) {
            self.records.remove(&(call.hash_slot, record.index));
        }
    }

    pub(super) fn expire(&mut self) {
        self.expire_flights();
        self.forget_renamed_shards();
        let (now, mut starved) = (self.clock.now(), Vec::new());
        for (&name, shard) in &mut self.shards {
            let waiting = shard.jobs.len();
            shard.jobs.retain_mut(|job| {
                match job.deadline <= now {
                    true => _ = job.tell(Answer::Undecided(Degradation::Slow)),
                    false => self.clock.wake_by(job.deadline),
                }
                job.answer.is_some()
            });
            starved.extend((shard.jobs.len() < waiting).then_some((name, shard.state)));
        }
        for (name, state) in starved {
            match state {
                State::Connecting => self.trip(name, &Fault::Timeout),
                _ => self.remote.health.fail(None, &Fault::Timeout),
            }
        }
    }

    /// A shard is named by its lowest hash slot, and resharding moves those first.
    fn forget_renamed_shards(&mut self) {
        self.shards.retain(|&name, shard| {
            let is_idle = shard.state == State::Up && !shard.has_work();
            let is_renamed = is_idle && name != 0 && self.lane.transport.shard(name) != name;
            !is_renamed || self.sent.values().any(|sent| sent.shard == name)
        });
    }

    fn expire_flights(&mut self) {
        let (now, timeout) = (self.clock.now(), self.timeout());
        let (mut slow, mut silent, mut abandoned) = (Vec::new(), Vec::new(), Vec::new());
        for (&id, sent) in &mut self.sent {
            let shard = self.shards.entry(sent.shard).or_default();
            let is_current = sent.generation == shard.generation;
            match sent.due {
                Some(due) if due > now => self.clock.wake_by(due),
                Some(_) => {
                    sent.due = None;
                    self.remote.counters.failed_calls.fetch_add(1, Relaxed);
                    shard.overdue += usize::from(is_current);
                    slow.extend(is_current.then_some(sent.shard));
                }
                None if is_current && now >= sent.left + timeout + REPLY_GRACE => silent.push(sent.shard),
                // A Redis that was only frozen has answered on the old connection by now.
                None if !is_current && shard.is_connected() && now >= shard.connected + timeout => {
                    abandoned.push(id);
                }
                None => {}
            }
        }
        // Before any claim is told, so that its next one finds the breaker open.
        slow.into_iter().for_each(|name| self.slow_down(name));
        silent.dedup();
        silent.into_iter().for_each(|name| self.trip(name, &Fault::Timeout));
        let overdue = self.sent.values_mut().filter(|sent| sent.due.is_none());
        for job in overdue.flat_map(|sent| &mut sent.flight.jobs).filter(|job| job.answer.is_some()) {
            match job.deadline <= now {
                true => self.remote.report_late(&self.lane, job, Degradation::Slow),
                false => self.clock.wake_by(job.deadline),
            }
        }
        for id in abandoned {
            self.sent.get(&id).inspect(|sent| sent.abort.abort());
            self.land(id, Err(Failure::InDoubt(Fault::Timeout)));
        }
    }
}
