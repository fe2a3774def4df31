//! Nodes, operators and a store that fails in every way, compared with one bookkeeper who makes no mistakes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use compact_str::CompactString;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::record::HOUR;
use super::*;

const SECOND: u64 = 1_000_000;
const NODES: usize = 3;
const KEYS: [&str; 4] = ["", "a", "b\"", "用"];

/// A kind, a key, and for a grant or a purchase its order. Then the order that made the entry, and its end.
type Entries = BTreeMap<(Kind, &'static str, i64), (i64, Option<u64>)>;

/// The model. It hears of each change once, when the operator is told that it is made.
#[derive(Default)]
struct Bookkeeper(Entries);

impl Bookkeeper {
    fn in_force(&self, now: u64) -> Entries {
        self.0.clone().into_iter().filter(|(_, (_, until))| until.is_none_or(|until| until > now)).collect()
    }

    fn set(&mut self, kind: Kind, order: &Order) {
        let tag = if kind.is_override() { 0 } else { order.number };
        self.0.insert((kind, order.key, tag), (order.number, order.until));
    }

    /// The block or else the terms, and any ban.
    fn to_lift(&self, key: &'static str, now: u64) -> Vec<Kind> {
        let has = |kind: &Kind| self.in_force(now).contains_key(&(*kind, key, 0));
        let first = [Kind::Limit, Kind::Block, Kind::Key].into_iter().find(has);
        first.into_iter().chain(Some(Kind::Ban).filter(has)).collect()
    }

    fn lift(&mut self, key: &'static str, kinds: &[Kind]) {
        kinds.iter().for_each(|kind| _ = self.0.remove(&(*kind, key, 0)));
    }
}

/// What an operator wants. Its number is its idempotency key, and its entry's amount.
#[derive(Clone, Copy)]
struct Order {
    number: i64,
    key: &'static str,
    /// `None` is an undo.
    kind: Option<Kind>,
    until: Option<u64>,
}

impl Order {
    async fn send(self, node: Rc<Node>) -> Result<Outcome, ChangeError> {
        let terms = match self.kind {
            Some(Kind::Block | Kind::Ban) => Arc::new(crate::limit::Terms::blocked()),
            _ => Arc::default(),
        };
        let (entry, keys) =
            (Entry { until: self.until, amount: self.number, terms, ..Entry::default() }, [self.key.into()]);
        let action = match self.kind {
            None => Action::Undo(None),
            Some(Kind::Grant) => Action::Grant(entry, u64::MAX),
            Some(Kind::Purchase) => Action::Purchase(entry),
            Some(Kind::Ban) => Action::Ban(&keys, entry),
            Some(_) => Action::Set(entry),
        };
        let idempotency = Idempotency::new(&self.number.to_be_bytes(), "order", "");
        let change =
            Change { limit: "api", key: self.key, action, idempotency: Some(&idempotency), note: None };
        node.overrides.change(&*node, &change).await
    }

    /// What it does depends on what it finds.
    fn is_conditional(&self) -> bool {
        matches!(self.kind, None | Some(Kind::Ban))
    }
}

#[derive(Default)]
struct Server {
    map: RefCell<MemoryMap>,
    now: Cell<u64>,
}

struct Node {
    overrides: Overrides,
    server: Rc<Server>,
    is_cut_off: Cell<bool>,
    loses_next_reply: Cell<bool>,
    has_found_loss: Cell<bool>,
}

/// Lets anything else happen first.
async fn pause() {
    let mut has_paused = false;
    poll_fn(|_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = Box::pin(future);
    (0..10_000).find_map(|_| future.as_mut().now_or_never()).expect("it ends")
}

impl MapStore for Node {
    async fn exchange(&self, request: &Request) -> Result<Reply, Fault> {
        let fault = |may_have_run| Fault { why: Unavailable("it is simulated".into()), may_have_run };
        pause().await;
        if self.is_cut_off.get() {
            return Err(fault(request.read.is_multiple_of(2)));
        }
        let reply = self.server.map.borrow_mut().exchange(request, self.server.now.get());
        pause().await;
        self.has_found_loss.set(self.has_found_loss.get() || reply.status == Status::Behind);
        if request.write.is_some() && self.loses_next_reply.take() { Err(fault(true)) } else { Ok(reply) }
    }
}

impl Node {
    async fn follow_once(self: Rc<Self>) {
        if self.overrides.catch_up(&*self).await.is_ok() {
            let _ = self.overrides.write_back(&*self).await;
        }
    }

    fn in_force(&self) -> Entries {
        let book = &mut self.overrides.lock().book;
        book.advance(self.server.now.get());
        let describe = |(Record { id, .. }, entry): (&Record, &Entry)| {
            let key = KEYS.into_iter().find(|key| id.key == *key).unwrap();
            (
                (id.kind, key, if id.kind.is_override() { 0 } else { entry.amount }),
                (entry.amount, entry.until),
            )
        };
        let entries: Entries = book.range(Bound::Unbounded, |_| true).map(describe).collect();
        assert_eq!(entries.len(), book.range(Bound::Unbounded, |_| true).count(), "an order acted twice");
        entries
    }
}

/// An order that its operator sends again, to any node, until it is answered.
struct Pending {
    order: Order,
    /// What an undo should lift, if the store had lost nothing when it was first sent.
    expected: Option<Vec<Kind>>,
    attempt: Option<(usize, LocalBoxFuture<'static, Result<Outcome, ChangeError>>)>,
}

struct World {
    random: fastrand::Rng,
    server: Rc<Server>,
    nodes: Vec<Rc<Node>>,
    followers: [Option<LocalBoxFuture<'static, ()>>; NODES],
    pending: Vec<Pending>,
    answered: Vec<Order>,
    /// Snapshots and lagging replicas, with the times that they go back to.
    copies: Vec<(u64, MemoryMap)>,
    /// The time of the copy that the store has gone back to, until the nodes agree again.
    restored: Option<u64>,
    model: Bookkeeper,
    count: i64,
    /// Whether the store has lost nothing since the nodes last agreed.
    is_whole: bool,
    /// The rule that this must tell from the right one: a node takes the store's word for what it lacks.
    trusts_the_store: bool,
}

impl World {
    fn run(seed: u64, trusts_the_store: bool) -> Result<(), String> {
        let (nodes, followers, pending, answered, copies, model, count) = Default::default();
        let (random, server) = (fastrand::Rng::with_seed(seed), Rc::<Server>::default());
        server.now.set(1_800_000_000 * SECOND);
        let mut world = Self {
            random,
            server,
            nodes,
            followers,
            pending,
            answered,
            copies,
            model,
            count,
            restored: None,
            is_whole: true,
            trusts_the_store,
        };
        world.nodes = (0..NODES).map(|_| world.start_node()).collect();
        for _ in 0..6 {
            (0..600).try_for_each(|_| world.step())?;
            world.settle()?;
            world.repeat_orders()?;
            world.let_time_pass();
        }
        world.settle()
    }

    fn now(&self) -> u64 {
        self.server.now.get()
    }

    fn start_node(&mut self) -> Rc<Node> {
        let name: CompactString = (0..6).map(|_| self.random.alphanumeric()).collect();
        let (is_cut_off, loses_next_reply, has_found_loss) = Default::default();
        let (overrides, server) = (Overrides::new(&name), self.server.clone());
        Rc::new(Node { overrides, server, is_cut_off, loses_next_reply, has_found_loss })
    }

    fn step(&mut self) -> Result<(), String> {
        self.server.now.set(self.now() + self.random.u64(1..30_000));
        let node = self.random.usize(..NODES);
        match self.random.u32(..200) {
            0..12 => self.place_order(),
            12..14 => self.nodes[node].is_cut_off.set(true),
            14..19 => self.nodes[node].is_cut_off.set(false),
            19..24 => self.nodes[node].loses_next_reply.set(true),
            24..28 => {
                self.copies.push((self.restored.unwrap_or(self.now()), self.server.map.borrow().clone()))
            }
            28..33 => self.lose_data(),
            33..35 if !self.knows_alone(node) => self.restart(node),
            35..120 => return self.advance_order(),
            _ => {
                let start = || self.nodes[node].clone().follow_once().boxed_local();
                self.followers[node].get_or_insert_with(start);
                self.followers[node].take_if(|follower| follower.now_or_never().is_some());
            }
        }
        if self.trusts_the_store && self.nodes[node].has_found_loss.get() {
            self.restart(node);
        }
        Ok(())
    }

    fn place_order(&mut self) {
        let key = KEYS[self.random.usize(..KEYS.len())];
        let kinds: &[_] = match key {
            "" => &[None, Some(Kind::Limit)],
            _ => &[
                None,
                None,
                Some(Kind::Key),
                Some(Kind::Block),
                Some(Kind::Ban),
                Some(Kind::Grant),
                Some(Kind::Purchase),
            ],
        };
        let kind = kinds[self.random.usize(..kinds.len())];
        let life = match kind {
            Some(Kind::Ban) => Some(8 * SECOND),
            Some(Kind::Grant) => None,
            _ => [None, None, Some(SECOND), Some(9 * SECOND), Some(30 * HOUR)][self.random.usize(..5)],
        };
        if self.pending.iter().all(|pending| pending.order.key != key) {
            self.count += 1;
            let order = Order { number: self.count, key, kind, until: life.map(|life| self.now() + life) };
            let expected = self.is_whole.then(|| self.model.to_lift(key, self.now()));
            self.pending.push(Pending { order, expected, attempt: None });
        }
    }

    fn advance_order(&mut self) -> Result<(), String> {
        let Some(position) = self.random.choice(0..self.pending.len()) else { return Ok(()) };
        let (pending, node) = (&mut self.pending[position], self.random.usize(..NODES));
        let start = || (node, pending.order.send(self.nodes[node].clone()).boxed_local());
        let (node, attempt) = pending.attempt.get_or_insert_with(start);
        let (node, Some(answer)) = (*node, attempt.now_or_never()) else { return Ok(()) };
        pending.attempt = None;
        let Ok(outcome) = answer else { return Ok(()) };
        let Pending { order, expected, .. } = self.pending.swap_remove(position);
        let is_in_force = |kind| {
            self.nodes[node].in_force().get(&(kind, order.key, 0)).is_some_and(|it| it.0 == order.number)
        };
        match order.kind {
            Some(Kind::Ban) if !is_in_force(Kind::Ban) => {}
            Some(kind) => self.model.set(kind, &order),
            None if expected.is_some_and(|it| {
                it == self.model.to_lift(order.key, self.now()) && it != outcome.lifted
            }) =>
            {
                return Err(format!("order {} lifted {:?}", order.number, outcome.lifted));
            }
            None => self.model.lift(order.key, &outcome.lifted),
        }
        self.answered.push(order);
        Ok(())
    }

    /// A flush or an eviction, or a return to a snapshot or a replica that has missed writes.
    fn lose_data(&mut self) {
        // If the first attempt at such an order were lost from view, a second could rightly do something else.
        if self.pending.iter().all(|pending| !pending.order.is_conditional()) {
            let copy = match self.random.u32(..3) {
                0 => None,
                1 => self.copies.last(),
                _ => self.random.choice(&self.copies),
            };
            *self.server.map.borrow_mut() = copy.map(|(_, map)| map.clone()).unwrap_or_default();
            (self.is_whole, self.restored) = (false, copy.map(|(time, _)| *time));
        }
    }

    /// A change stands only while a node that has seen it lives.
    fn knows_alone(&self, node: usize) -> bool {
        let others = || self.nodes.iter().enumerate().filter(|(at, _)| *at != node).map(|(_, it)| it);
        self.nodes[node].overrides.lock().book.records().any(|own| {
            others().all(|other| {
                other.overrides.lock().book.record(&own.id).is_none_or(|it| it.compare(own).is_lt())
            })
        })
    }

    fn restart(&mut self, node: usize) {
        (self.nodes[node], self.followers[node]) = (self.start_node(), None);
        self.pending.iter_mut().for_each(|pending| _ = pending.attempt.take_if(|(at, _)| *at == node));
    }

    /// Ends the faults, and gives the nodes four of their rounds, which take 0.8 s. A new node must agree too.
    fn settle(&mut self) -> Result<(), String> {
        self.followers = Default::default();
        self.nodes.iter().for_each(|node| _ = (node.is_cut_off.take(), node.loses_next_reply.take()));
        while !self.pending.is_empty() {
            self.server.now.set(self.now() + 1);
            self.advance_order()?;
        }
        self.server.now.set(self.now() + 800_000);
        (0..4).flat_map(|_| &self.nodes).for_each(|node| finish(node.clone().follow_once()));
        let (newcomer, expected) = (self.start_node(), self.model.in_force(self.now()));
        finish(newcomer.overrides.catch_up(&*newcomer)).unwrap();
        if newcomer.overrides.lock().repairs().is_some() {
            return Err("the store keeps records that nobody needs".into());
        }
        (self.is_whole, self.restored) = (true, None);
        match self
            .nodes
            .iter()
            .chain([&newcomer])
            .map(|node| node.in_force())
            .find(|found| *found != expected)
        {
            Some(found) => Err(format!("a node has {found:?}, not {expected:?}")),
            None => Ok(()),
        }
    }

    fn repeat_orders(&mut self) -> Result<(), String> {
        for order in std::mem::take(&mut self.answered) {
            let answer = finish(order.send(self.nodes[self.random.usize(..NODES)].clone()));
            if !answer.is_ok_and(|outcome| outcome.is_repeat) {
                return Err(format!("order {} was not known as a repeat", order.number));
            }
        }
        Ok(())
    }

    /// An undo is remembered for 7 days, so an older snapshot is beyond the promise.
    fn let_time_pass(&mut self) {
        let now = self.now() + [0, 2 * HOUR, 25 * HOUR, 100 * HOUR][self.random.usize(..4)];
        self.server.now.set(now);
        self.copies.retain(|(time, _)| now - time < 160 * HOUR);
    }
}

#[test]
fn every_node_ends_up_with_what_one_bookkeeper_would_hold() {
    let seeds = std::env::var("SEEDS").map_or(40, |count| count.parse().unwrap());
    for seed in 0..seeds {
        assert_eq!(World::run(seed, false), Ok(()), "seed {seed}");
    }
}

#[test]
fn nodes_that_take_the_stores_word_for_an_absence_lose_changes() {
    let failures = (0..10).filter(|seed| World::run(*seed, true).is_err()).count();
    assert!(failures >= 8, "only {failures} of 10 runs failed");
}
