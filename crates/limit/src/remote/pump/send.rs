//! Turning what waits for a shard into calls.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Event, Pump, Sent};
use crate::Batching;
use crate::memory::{ByFingerprint, Fingerprint};
use crate::remote::flight::{CallBuilder, Flight, MAX_BATCH};
use crate::remote::lane::{Answer, Job};
use crate::remote::units::FlightId;
use crate::remote::{Call, Record};

/// All of a lane's calls, on old connections too.
const MAX_SENT: usize = 16_384;

/// How many calls may be on their way to one shard: freely, and with one more round on each tick. Jobs that wait
/// meanwhile share a call, but behind slow calls they would spend their timeout waiting.
fn flight_limits(batching: Batching) -> (usize, usize) {
    match batching {
        Batching::PerServer => (2, 64),
        Batching::PerShard => (1, 64),
        Batching::PerKey => (2 * MAX_BATCH, 32 * MAX_BATCH),
    }
}

impl Pump {
    pub(super) fn send(&mut self, name: u16) {
        if !self.shard(name).has_work() {
            return;
        }
        let (now, tick) = (self.clock.now(), self.clock.tick_length());
        let is_scattered = self.shard(name).is_scattered(now);
        let batching = if is_scattered { Batching::PerKey } else { self.lane.transport.batching() };
        if !is_scattered {
            std::mem::take(&mut self.shard(name).doubts)
                .into_iter()
                .for_each(|flight| self.repeat(name, flight));
        }
        let (freely, at_most) = flight_limits(batching);
        while self.sent.len() < MAX_SENT {
            let shard = self.shard(name);
            let has_room =
                shard.flights < freely || (shard.flights < at_most && now >= shard.last_sent + tick);
            if !has_room || (shard.jobs.is_empty() && shard.changed.is_empty()) {
                return;
            }
            let mut jobs: Vec<Job> = shard.jobs.drain(..shard.jobs.len().min(MAX_BATCH)).collect();
            jobs.retain_mut(|job| {
                if batching != Batching::PerServer && job.operations.len() > 1 {
                    job.tell(Answer::Regroup);
                }
                job.answer.as_ref().is_some_and(|answer| !answer.is_closed())
            });
            match batching {
                Batching::PerKey => self.send_by_key(name, jobs),
                _ => self.send_together(name, batching, jobs),
            }
        }
    }

    fn send_together(&mut self, name: u16, batching: Batching, jobs: Vec<Job>) {
        let remote = self.remote.clone();
        let mut builder = CallBuilder::new(&remote, self.new_call(batching, name), jobs);
        let mut suspects = Vec::new();
        while builder.has_room()
            && suspects.len() < MAX_BATCH
            && let Some((fingerprint, hash_slot)) = self.shard(name).changed.pop()
        {
            if !builder.add_changes(fingerprint, false) {
                suspects.push((fingerprint, hash_slot));
            }
        }
        self.launch_new(name, builder);
        for (fingerprint, hash_slot) in suspects {
            let hash_slot = if batching == Batching::PerShard { name } else { hash_slot };
            self.send_one_bucket(name, batching, (fingerprint, hash_slot), Vec::new());
        }
    }

    fn send_by_key(&mut self, name: u16, jobs: Vec<Job>) {
        let mut by_bucket: ByFingerprint<(u16, Vec<Job>)> = ByFingerprint::default();
        for job in jobs {
            let Some(operation) = job.operations.first() else { continue };
            by_bucket.entry(operation.bucket.fingerprint).or_insert((job.hash_slot, Vec::new())).1.push(job);
        }
        let changed = &mut self.shard(name).changed;
        for (fingerprint, hash_slot) in changed.drain(changed.len().saturating_sub(MAX_BATCH)..) {
            by_bucket.entry(fingerprint).or_insert((hash_slot, Vec::new()));
        }
        for (fingerprint, (hash_slot, jobs)) in by_bucket {
            self.send_one_bucket(name, Batching::PerKey, (fingerprint, hash_slot), jobs);
        }
    }

    fn send_one_bucket(&mut self, name: u16, batching: Batching, bucket: (Fingerprint, u16), jobs: Vec<Job>) {
        let remote = self.remote.clone();
        let mut builder = CallBuilder::new(&remote, self.new_call(batching, bucket.1), jobs);
        builder.add_changes(bucket.0, true);
        self.launch_new(name, builder);
    }

    fn new_call(&mut self, batching: Batching, hash_slot: u16) -> Call {
        self.sequence += 1;
        let (node, about_now) = (self.remote.fleet.node(), self.remote.redis_now().0);
        Call {
            batching,
            hash_slot,
            node,
            lane: self.lane.id,
            sequence: self.sequence,
            about_now,
            ..Call::default()
        }
    }

    fn launch_new(&mut self, name: u16, builder: CallBuilder<'_>) {
        let Some(mut flight) = builder.seal((self.remote.now(), self.clock.instant())) else { return };
        // While a hash slot moves, a bucket and its record could be on different servers.
        let now = self.clock.now();
        let is_scattered = self.shard(name).is_scattered(now);
        if let Some(life) = flight.record_life().filter(|_| !is_scattered) {
            // Records of one name must be counted under one hash slot.
            let own = flight.call.buckets.first().filter(|_| flight.call.batching == Batching::PerKey);
            let hash_slot = own.map_or(flight.call.hash_slot, |bucket| self.lane.transport.hash_slot(bucket));
            let taken = self.records.range((hash_slot, 0)..=(hash_slot, u16::MAX)).zip(0..);
            let index = taken.take_while(|&(&(_, taken), index)| taken == index).count() as u16;
            self.records.insert((hash_slot, index));
            let call = Arc::make_mut(&mut flight.call);
            (call.hash_slot, call.record) = (hash_slot, Some(Record { index, life }));
        }
        // A bucket can have more changes than one call holds.
        let shard = self.shards.entry(name).or_default();
        shard.changed.extend(self.remote.unsent_of(&flight));
        self.launch(name, flight);
    }

    fn repeat(&mut self, name: u16, mut flight: Flight) {
        if flight.prepare_repeat(self.timeout()) {
            self.launch(name, flight);
        } else {
            self.give_up(flight);
        }
    }

    fn launch(&mut self, name: u16, flight: Flight) {
        self.sequence += 1;
        self.remote.counters.calls.fetch_add(1, Relaxed);
        let (id, transport, call) =
            (FlightId(self.sequence), self.lane.transport.clone(), flight.call.clone());
        let abort = self.start(async move { Event::Landed(id, transport.run(&call).await) });
        let left = self.clock.now();
        let waiting = flight.jobs.iter().filter(|job| job.answer.is_some());
        let due = waiting.map(|job| job.deadline).fold(left + self.timeout(), std::cmp::min);
        let shard = self.shard(name);
        if shard.flights == 0 {
            shard.heard = left;
        }
        (shard.flights, shard.last_sent) = (shard.flights + 1, left);
        let generation = shard.generation;
        self.sent.insert(id, Sent { flight, shard: name, generation, left, due: Some(due), abort });
    }
}
