//! Several senders, an outbox and a receiver on a simulated clock, with faults, judged by a model.
//!
//! The model: every notice that is due is delivered, and nothing else is. It is delivered once unless something has
//! failed. It may be lost only when every node that knew of it has ended, and the outbox does not hold it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use futures_util::FutureExt;
use tollgate_limit::RedisOptions;

use super::notice::{DAY, Notice, NoticeId, SECOND};
use super::outbox::{MemoryOutbox, Outbox, Records, Status, Write};
use super::remembered::Remembered;
use super::sender::{Action, MAX_WAITING, Outcome, POST_TIMEOUT, Parting, Sender, Step};
use crate::fleet::redis::Redis;

const TICK: u64 = SECOND / 4;
const START: u64 = 20_000 * DAY;

fn notice(number: u64, now: u64) -> Notice {
    Notice {
        id: NoticeId(number.into()),
        first_format_id: None,
        limit: "计费 {a}".into(),
        key: "k".into(),
        window: START..START + 30 * DAY,
        threshold: 80,
        used: 8,
        allowance: 10,
        currency: None,
        due_since: now,
    }
}

fn at_once<T, E: std::fmt::Debug>(reply: impl Future<Output = Result<T, E>>) -> T {
    reply.now_or_never().unwrap().unwrap()
}

#[derive(Clone, Copy, Default)]
struct Faults {
    kills: bool,
    stops: bool,
    lost_replies: bool,
    /// Flushes and old snapshots.
    lost_data: bool,
    /// The receiver hangs or refuses, and takes nothing then.
    bad_receiver: bool,
}

#[derive(Default)]
struct Node {
    name: String,
    sender: Sender,
    /// Each with the time at which it ends.
    running: Vec<(u64, Step, Outcome)>,
    is_stopping: bool,
    /// For the model: what it has been offered, and what it has delivered.
    offered: BTreeSet<NoticeId>,
    delivered: BTreeSet<NoticeId>,
}

#[derive(Default)]
struct World {
    now: u64,
    faults: Faults,
    outbox: MemoryOutbox,
    snapshot: Records,
    nodes: Vec<Node>,
    receiver_fails_until: u64,
    writes: usize,
    due: BTreeSet<NoticeId>,
    may_be_lost: BTreeSet<NoticeId>,
    received: BTreeMap<NoticeId, usize>,
}

impl World {
    fn new(faults: Faults, random: &mut Rng) -> Self {
        let nodes = (0..3).map(|_| Self::new_node(random)).collect();
        Self { now: START, faults, nodes, ..Self::default() }
    }

    fn new_node(random: &mut Rng) -> Node {
        Node { name: random.u64(..).to_string(), ..Node::default() }
    }

    fn offer(&mut self, node: usize, number: u64) {
        let (id, now, node) = (NoticeId(number.into()), self.now, &mut self.nodes[node]);
        node.sender.offer(id, || notice(number, now), now);
        node.offered.insert(id);
        self.due.insert(id);
        self.may_be_lost.remove(&id);
    }

    fn begin(&mut self, node: usize, step: Step, random: &mut Rng) {
        let (id, node) = (step.notice.id, &mut self.nodes[node]);
        let is_lost = self.faults.lost_replies && random.u8(..10) == 0;
        let (lasts, outcome) = match step.action {
            Action::Write(_) if is_lost && random.bool() => (SECOND, Outcome::Failed),
            Action::Write(write) => {
                self.writes += 1;
                let status = at_once(self.outbox.write(&step.notice, write, &node.name, self.now));
                (random.u64(..SECOND), if is_lost { Outcome::Failed } else { Outcome::Written(status) })
            }
            Action::Post if self.now < self.receiver_fails_until => {
                (if random.bool() { POST_TIMEOUT.as_secs() * SECOND } else { 0 }, Outcome::Failed)
            }
            Action::Post => {
                assert!(!node.delivered.contains(&id), "a node posts what it has delivered");
                *self.received.entry(id).or_default() += 1;
                node.delivered.extend((!is_lost).then_some(id));
                (random.u64(..9 * SECOND), if is_lost { Outcome::Failed } else { Outcome::Delivered })
            }
        };
        node.running.push((self.now + lasts, step, outcome));
    }

    fn tick(&mut self, random: &mut Rng) {
        self.now += TICK;
        let now = self.now;
        for index in 0..self.nodes.len() {
            let Node { sender, running, .. } = &mut self.nodes[index];
            let ended = running.extract_if(.., |(end, ..)| *end <= now);
            let mut steps: Vec<_> =
                ended.filter_map(|(_, step, outcome)| sender.complete(step, outcome, now)).collect();
            if random.u8(..4) == 0 {
                at_once(self.outbox.unclaimed("计费 {a}", now))
                    .into_iter()
                    .for_each(|it| sender.adopt(it, now));
            }
            steps.extend(std::iter::from_fn(|| sender.next_step(now)));
            steps.into_iter().for_each(|step| self.begin(index, step, random));
            if self.nodes[index].is_stopping && self.nodes[index].sender.waiting() == 0 {
                self.nodes[index] = Self::new_node(random);
                // Only a stop while the outbox fails, or after it has lost data, may lose anything.
                if self.faults.lost_replies || self.faults.lost_data {
                    self.excuse_what_nobody_holds();
                }
            }
        }
    }

    fn excuse_what_nobody_holds(&mut self) {
        let records = self.outbox.0.lock();
        let is_held = |id: &NoticeId| {
            records.unsent.values().any(|unsent| unsent.contains_key(id))
                || self.nodes.iter().any(|node| !node.is_stopping && node.offered.contains(id))
        };
        self.may_be_lost.extend(self.due.iter().filter(|id| !is_held(id)));
    }

    fn strike(&mut self, random: &mut Rng) {
        let (Faults { kills, stops, lost_data, bad_receiver, .. }, node) = (self.faults, random.usize(..3));
        match random.u32(..200) {
            0 if kills => {
                self.nodes[node] = Self::new_node(random);
                self.excuse_what_nobody_holds();
            }
            1 if stops => {
                self.nodes[node].is_stopping = true;
                self.nodes[node].sender.part(Parting::HandOver);
            }
            2 => self.snapshot = self.outbox.0.lock().clone(),
            3 | 4 if lost_data => {
                *self.outbox.0.lock() =
                    if random.bool() { self.snapshot.clone() } else { Records::default() };
                self.excuse_what_nobody_holds();
            }
            5 if bad_receiver => self.receiver_fails_until = self.now + random.u64(..60 * SECOND),
            _ => {}
        }
    }

    fn calm_down(&mut self, random: &mut Rng) {
        self.faults.lost_replies &= self.nodes.iter().any(|node| node.is_stopping);
        for _ in 0..DAY / TICK {
            self.tick(random);
            let is_empty = self.outbox.0.lock().unsent.values().all(BTreeMap::is_empty);
            if is_empty && self.nodes.iter().all(|node| node.sender.waiting() == 0) {
                return;
            }
        }
        panic!("the notices never come to rest");
    }
}

fn simulate(faults: Faults, is_exactly_once: bool) {
    for seed in 0..40 {
        fastrand::seed(seed);
        let random = &mut Rng::with_seed(seed);
        let mut world = World::new(faults, random);
        for tick in 0..600 {
            // Most keys are seen again and again, and by several nodes.
            let node = random.usize(..3);
            if !world.nodes[node].is_stopping {
                world.offer(node, tick / 3 + random.u64(..8));
            }
            world.strike(random);
            world.tick(random);
        }
        world.calm_down(random);
        for id in &world.due {
            let count = world.received.get(id).copied().unwrap_or(0);
            assert!(count > 0 || world.may_be_lost.contains(id), "seed {seed}: {id:?} is lost");
            assert!(count == 1 || !is_exactly_once, "seed {seed}: {id:?} came {count} times");
        }
        assert!(world.received.keys().all(|id| world.due.contains(id)));
        assert!(world.received.len() * 10 > world.due.len() * 8, "seed {seed}: the model excuses too much");
    }
}

#[test]
fn each_notice_comes_once_through_stops_and_a_receivers_outages() {
    simulate(Faults::default(), true);
    simulate(Faults { stops: true, bad_receiver: true, ..Faults::default() }, true);
}

#[test]
fn each_notice_comes_at_least_once_through_any_fault() {
    simulate(Faults { kills: true, bad_receiver: true, ..Faults::default() }, false);
    simulate(Faults { lost_replies: true, lost_data: true, ..Faults::default() }, false);
    simulate(
        Faults { kills: true, stops: true, lost_replies: true, lost_data: true, bad_receiver: true },
        false,
    );
}

#[test]
fn what_is_known_to_be_sent_costs_no_write_and_is_not_sent_after_a_flush() {
    let random = &mut Rng::with_seed(1);
    let mut world = World::new(Faults::default(), random);
    let mut all_observe = |world: &mut World| {
        (0..3).for_each(|node| world.offer(node, 1));
        world.calm_down(random);
        (world.writes, world.received[&NoticeId(1)])
    };
    let before = all_observe(&mut world);
    *world.outbox.0.lock() = Records::default();
    assert_eq!((all_observe(&mut world), before.1), (before, 1));
}

#[test]
fn notices_are_filed_while_the_receiver_hangs_and_given_up_after_a_day() {
    let random = &mut Rng::with_seed(1);
    let mut world = World { receiver_fails_until: u64::MAX, ..World::new(Faults::default(), random) };
    world.nodes.truncate(1);
    (0..500).for_each(|number| world.offer(0, number));
    (0..80).for_each(|_| world.tick(random));
    assert_eq!(world.outbox.0.lock().unsent.values().map(BTreeMap::len).sum::<usize>(), 500);
    world.now += DAY;
    world.calm_down(random);
    assert_eq!(world.nodes[0].sender.counts.dropped, 500);
}

#[test]
fn the_queue_and_the_memory_of_ids_are_bounded() {
    let (mut sender, mut sent) = (Sender::default(), Remembered::<100>::default());
    let numbers = 0..MAX_WAITING as u64 + 2;
    for number in numbers.clone() {
        sender.offer(NoticeId(number.into()), || notice(number, START), START);
        sent.insert(&notice(number, START), START);
    }
    assert_eq!((sender.waiting(), sender.counts.dropped), (MAX_WAITING, 2));
    assert!((75..=100).contains(&numbers.filter(|number| sent.contains(NoticeId((*number).into()))).count()));
}

#[tokio::test]
async fn redis_answers_as_the_memory_outbox_does() {
    let server = tollgate_testkit::Redis::start();
    let redis = Redis::new(RedisOptions::new("127.0.0.1", server.port())).unwrap();
    let (memory, mut random, mut now) = (MemoryOutbox::default(), Rng::with_seed(1), START);
    let mut statuses = Vec::new();
    for turn in 0..400 {
        now += random.u64(..3);
        let (notice, node) =
            (Arc::new(notice(turn / 20 + random.u64(..3), START)), ["a", "b"][random.usize(..2)]);
        let write = match random.u8(..16) {
            0 => Write::Finish,
            1 => Write::Discard,
            2..7 => Write::File,
            7 => Write::Claim { until: 0 },
            _ => Write::Claim { until: now + random.u64(..12) },
        };
        let expected = at_once(memory.write(&notice, write, node, now));
        assert_eq!(patiently(|| redis.write(&notice, write, node, now)).await, expected, "{turn}: {write:?}");
        let mut unclaimed = patiently(|| redis.unclaimed(&notice.limit, now)).await;
        unclaimed.sort_by_key(|notice| notice.id);
        assert_eq!(unclaimed, at_once(memory.unclaimed(&notice.limit, now)), "{turn}");
        statuses.push(expected);
    }
    assert!([Status::Written, Status::Taken, Status::Sent].iter().all(|status| statuses.contains(status)));
}

/// A busy machine can make Redis late, and a write may be made twice.
async fn patiently<T, E: std::fmt::Debug, F: Future<Output = Result<T, E>>>(call: impl Fn() -> F) -> T {
    for _ in 0..5 {
        if let Ok(reply) = call().await {
            return reply;
        }
    }
    call().await.unwrap()
}
