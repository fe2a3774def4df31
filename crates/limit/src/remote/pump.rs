//! A lane's task. It sends what is waiting as few calls, and never waits to fill one. A claim stops waiting at the
//! timeout, and its call lives on until what became of it is known.

mod breaker;
mod clock;
mod land;
mod send;
mod shard;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{AbortHandle, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::sleep;

use super::flight::Flight;
use super::lane::{Answer, Degradation, Inbox, Job, Lane};
use super::units::{FlightId, LaneTime};
use super::{Failure, Fault, Remote, Reply};
use crate::Batching;
use crate::memory::Fingerprint;
use clock::LaneClock;
use shard::{Shard, State};

/// A reply that is this much later than the timeout is taken for a broken connection.
const REPLY_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Pump {
    remote: Arc<Remote>,
    lane: Arc<Lane>,
    clock: LaneClock,
    inbox: Inbox,
    shards: BTreeMap<u16, Shard>,
    sent: BTreeMap<FlightId, Sent>,
    sequence: u64,
    /// The hash slots and indexes of the records that may still be asked for.
    records: BTreeSet<(u16, u16)>,
    events: FuturesUnordered<BoxFuture<'static, Option<Event>>>,
    is_refreshing: bool,
}

/// A flight that is on its way.
struct Sent {
    flight: Flight,
    shard: u16,
    /// Which of the shard's connections it left on.
    generation: u64,
    left: LaneTime,
    /// `None` once that has passed.
    due: Option<LaneTime>,
    abort: AbortHandle,
}

enum Event {
    Landed(FlightId, Result<Reply, Failure>),
    Dialled(u16, Result<Batching, Fault>),
    Refreshed,
}

impl Pump {
    pub(super) fn new(remote: Arc<Remote>, lane: Arc<Lane>) -> Self {
        Self {
            clock: LaneClock::new(remote.tuning.timeout),
            remote,
            lane,
            inbox: Inbox::default(),
            shards: BTreeMap::from([(0, Shard::default())]),
            sent: BTreeMap::new(),
            sequence: 0,
            records: BTreeSet::new(),
            events: FuturesUnordered::new(),
            is_refreshing: false,
        }
    }

    pub(super) async fn run(mut self) {
        let (lane, mut alarm, mut event) = (self.lane.clone(), pin!(sleep(Duration::ZERO)), None);
        loop {
            let has_rung = self.clock.advance();
            while let Some(next) = event.take().or_else(|| self.events.next().now_or_never().flatten()) {
                self.handle(next);
            }
            self.receive();
            if has_rung {
                self.expire();
                self.refresh();
            }
            self.serve_shards();
            let ring = self.clock.alarm();
            if let Some(ring) = ring.filter(|&ring| ring != alarm.deadline()) {
                alarm.as_mut().reset(ring);
            }
            tokio::select! {
                biased;
                Some(next) = self.events.next() => event = Some(next),
                () = lane.wake.notified() => {}
                () = &mut alarm, if ring.is_some() => {}
            }
        }
    }

    fn timeout(&self) -> Duration {
        self.remote.tuning.timeout
    }

    fn start(&mut self, task: impl Future<Output = Event> + Send + 'static) -> AbortHandle {
        let (task, abort) = abortable(task);
        self.events.push(Box::pin(task.map(Result::ok)));
        abort
    }

    fn handle(&mut self, event: Option<Event>) {
        match event {
            Some(Event::Landed(id, result)) => self.land(id, result),
            Some(Event::Dialled(name, result)) => self.finish_dialling(name, result),
            Some(Event::Refreshed) => self.is_refreshing = false,
            None => {}
        }
    }

    fn refresh(&mut self) {
        if !self.is_refreshing && self.lane.transport.is_map_stale() {
            let transport = self.lane.transport.clone();
            self.is_refreshing = true;
            self.start(async move { transport.refresh().map(|()| Event::Refreshed).await });
        }
    }

    fn receive(&mut self) {
        let mut inbox = std::mem::take(&mut self.inbox);
        self.lane.collect(&mut inbox);
        let deadline = self.clock.now() + self.timeout();
        for job in inbox.jobs.drain(..) {
            let deadline = if job.is_background() { deadline + REPLY_GRACE } else { deadline };
            self.queue(Job { deadline, ..job });
        }
        inbox
            .changed
            .drain(..)
            .for_each(|(fingerprint, hash_slot)| self.queue_changes(fingerprint, hash_slot));
        for flight in inbox.orphans.drain(..) {
            self.shard_of(flight.call.hash_slot).doubts.push(flight);
        }
        inbox.jobs.shrink_to(1024);
        inbox.changed.shrink_to(1024);
        self.inbox = inbox;
    }

    fn shard(&mut self, name: u16) -> &mut Shard {
        // A shard that resharding has renamed is connected already. If this one is not, its first call fails as closed.
        self.shards.entry(name).or_insert_with(|| Shard { state: State::Up, ..Shard::default() })
    }

    fn shard_of(&mut self, hash_slot: u16) -> &mut Shard {
        self.shard(if hash_slot == 0 { 0 } else { self.lane.transport.shard(hash_slot) })
    }

    fn queue(&mut self, mut job: Job) {
        let shard = self.shard_of(job.hash_slot);
        match shard.state {
            State::Down => _ = job.tell(Answer::Undecided(Degradation::Down)),
            State::Slow if !job.is_background() => _ = job.tell(Answer::Undecided(Degradation::Slow)),
            _ => shard.jobs.push_back(job),
        }
    }

    /// While a shard is down its changes wait in the journal alone, which has a bound.
    fn queue_changes(&mut self, fingerprint: Fingerprint, hash_slot: u16) {
        let shard = self.shard_of(hash_slot);
        if shard.state != State::Down {
            shard.changed.insert(fingerprint, hash_slot);
        }
    }

    fn serve_shards(&mut self) {
        let (mut next, mut backlog) = (Some(0), 0);
        while let Some((&name, shard)) = next.and_then(|next| self.shards.range(next..).next()) {
            match shard.state {
                State::Up | State::Slow => {
                    self.send(name);
                    self.dial_if_silent(name);
                }
                State::Connecting | State::Down => self.dial(name),
            }
            let shard = self.shard(name);
            backlog += shard.jobs.len();
            if shard.has_work() {
                self.clock.tick();
            }
            next = name.checked_add(1);
        }
        if !self.sent.is_empty() {
            self.clock.tick();
        }
        self.lane.backlog.store(backlog, Relaxed);
    }
}

/// The keeper finds out what became of the calls that were on their way.
impl Drop for Pump {
    fn drop(&mut self) {
        self.lane.close();
        let sent = std::mem::take(&mut self.sent).into_values().map(|sent| sent.flight);
        let doubts = self.shards.values_mut().flat_map(|shard| shard.doubts.drain(..));
        let mut orphans: Vec<_> = sent.chain(doubts).collect();
        orphans.iter_mut().for_each(|flight| self.remote.stop_waiting(&self.lane, flight, Degradation::Down));
        self.remote.keeper.adopt(orphans);
        self.shards.keys().for_each(|&name| self.remote.health.recover((self.lane.id, name)));
    }
}
