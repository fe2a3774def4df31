//! Nodes that keep use through a faulty store, against one bookkeeper that never fails.
//!
//! The model: a key's bill is the sum of what every node was given for it. The store may differ from that only by use
//! that a node took with it when it died, or that the store lost and no living node could write again. In the second
//! case the sheet must be marked incomplete. The store never holds more than the model.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::{CompactString, format_compact};
use fastrand::Rng;

use super::books::Books;
use super::memory::Memory;
use super::store::{Shard, Subject, Write};
use crate::limit::{Row, Span, Use};

const SECOND: u64 = 1_000_000;
const TICK: u64 = SECOND / 4;
const LIMIT: &str = "q";
const WINDOW: u64 = 40 * SECOND;
const BEGINNING: u64 = 1_800_000_000 * SECOND;

type Bill = BTreeMap<(Span, CompactString), i64>;

#[derive(Clone, Copy)]
struct Faults {
    /// Whether nodes stop, and the store may lose more than a minute.
    exceed_recall: bool,
    /// The rule under test, or else that of a node which forgets whatever the store has confirmed.
    retains: bool,
}

struct Node {
    id: String,
    books: Books,
    cut_off_until: u64,
}

struct World {
    rng: Rng,
    faults: Faults,
    now: u64,
    nodes: Vec<Node>,
    store: Memory,
    snapshots: Vec<(u64, Memory)>,
    /// Writes that got no answer, and that may still arrive.
    delayed: Vec<(String, Write)>,
    model: Bill,
}

impl World {
    fn new_node(&mut self) -> Node {
        let id = self.rng.u64(..).to_string();
        Node { books: Books::new(&id, !self.faults.retains), id, cut_off_until: 0 }
    }

    fn request(&mut self) {
        // A settlement may be for an earlier window.
        let time = self.now - if self.rng.u8(..10) == 0 { self.rng.u64(..WINDOW) } else { 0 };
        let span = Span { start: time / WINDOW * WINDOW, end: (time / WINDOW + 1) * WINDOW };
        let (key, used) = (format_compact!("key{}", self.rng.u8(..5)), self.rng.i64(1..100));
        *self.model.entry((span, key.clone())).or_default() += used;
        let node = self.rng.usize(..self.nodes.len());
        let rows = [(key, Use::of(Row { used, ..Row::default() }))];
        self.nodes[node].books.add((LIMIT, span), rows, 0, |end| end + 100 * WINDOW);
    }

    /// One attempt of one node, in which each call may be lost on its way there or back.
    fn attempt(&mut self, node: usize, loses_one_in: u32) {
        let (Node { id, books, cut_off_until }, now) = (&mut self.nodes[node], self.now);
        books.journal.begin_attempt(now);
        if now < *cut_off_until {
            return;
        }
        while let writes = books.journal.writes(now)
            && !writes.is_empty()
        {
            for write in writes {
                match self.rng.u32(..loses_one_in) {
                    0 => self.delayed.push((id.clone(), write)),
                    1 => _ = self.store.write(id, &write),
                    _ => _ = books.confirm(&write, &self.store.write(id, &write), now),
                }
            }
        }
        if let Some(news) = books.index(LIMIT).news(now, false) {
            let before = self.store.exchange(LIMIT, &news, now);
            if self.rng.u32(..loses_one_in) > 0 {
                books.absorb(LIMIT, &news, before, now);
            }
        }
    }

    /// A flush, an eviction, an old snapshot, or a failover of some of a Cluster's servers.
    fn lose_data(&mut self) {
        let reach = if self.faults.exceed_recall { u64::MAX } else { 35 * SECOND };
        let candidates: Vec<_> = self.snapshots.iter().filter(|(time, _)| self.now - time <= reach).collect();
        let Some((_, old)) = self.rng.choice(candidates) else { return };
        if self.rng.bool() {
            self.store = old.clone();
            return;
        }
        let remainder = self.rng.u8(..3);
        self.store.shards.retain(|shard, _| shard.number % 3 != remainder);
        let own = old.shards.iter().filter(|(shard, _)| shard.number % 3 == remainder);
        self.store.shards.extend(own.map(|(shard, kept)| (shard.clone(), kept.clone())));
    }

    fn tick(&mut self) {
        self.now += TICK;
        (0..self.rng.u8(..4)).for_each(|_| self.request());
        let node = self.rng.usize(..self.nodes.len());
        match self.rng.u32(..200) {
            0..=3 => self.nodes[node].cut_off_until = self.now + self.rng.u64(..20 * SECOND),
            4..=13 => self.snapshots.push((self.now, self.store.clone())),
            14 | 15 => {
                self.lose_data();
                // A snapshot of a store that had just gone back would hold nothing of the minute before it.
                self.snapshots.retain(|_| self.faults.exceed_recall);
                self.calm(25 * SECOND);
                self.snapshots.push((self.now, self.store.clone()));
            }
            // The node stops, once the others have had time to hear that it wrote.
            16 if self.faults.exceed_recall => {
                self.calm(22 * SECOND);
                self.nodes[node] = self.new_node();
                self.calm(2 * SECOND);
            }
            17..=40 if !self.delayed.is_empty() => {
                let (writer, write) = self.delayed.swap_remove(self.rng.usize(..self.delayed.len()));
                self.store.write(&writer, &write);
            }
            _ => {}
        }
        (0..self.nodes.len()).for_each(|node| self.attempt(node, 8));
    }

    /// Lets time pass with no new requests and next to no faults.
    fn calm(&mut self, time: u64) {
        for _ in 0..time / SECOND {
            self.now += SECOND;
            (0..self.nodes.len()).for_each(|node| self.attempt(node, u32::MAX));
        }
    }

    fn stored(&self, (span, key): &(Span, CompactString)) -> i64 {
        self.store.row(&Shard::of(LIMIT, *span, key), key).map_or(0, |row| row.used)
    }

    fn incomplete(&self) -> BTreeSet<Span> {
        let marked = self.store.indexes[LIMIT].iter().filter(|(_, [_, _, incomplete])| *incomplete == 1);
        marked.filter_map(|(it, _)| if let Subject::Sheet(span) = it { Some(*span) } else { None }).collect()
    }
}

fn run(seed: u64, faults: Faults) -> World {
    let (store, snapshots) = (Memory::default(), vec![(BEGINNING, Memory::default())]);
    let (nodes, delayed, model) = Default::default();
    let mut world =
        World { rng: Rng::with_seed(seed), faults, now: BEGINNING, nodes, store, snapshots, delayed, model };
    world.nodes = (0..3).map(|_| world.new_node()).collect();
    world.calm(2 * SECOND);
    for _ in 0..400 {
        world.tick();
    }
    world.calm(40 * SECOND);
    for (id, billed) in &world.model {
        assert!(world.stored(id) <= *billed, "seed {seed}: {id:?} is billed too much");
    }
    world
}

fn is_exact(world: &World) -> bool {
    world.model.iter().all(|(id, billed)| world.stored(id) == *billed)
}

#[test]
fn the_bill_is_exact_while_the_store_loses_no_more_than_a_minute() {
    for seed in 0..40 {
        assert!(is_exact(&run(seed, Faults { exceed_recall: false, retains: true })), "seed {seed}");
    }
}

#[test]
fn a_bill_that_has_lost_use_for_good_says_so() {
    let mut short = 0;
    for seed in 0..40 {
        let world = run(seed, Faults { exceed_recall: true, retains: true });
        let incomplete = world.incomplete();
        for (id, _) in world.model.iter().filter(|(id, billed)| world.stored(id) < **billed) {
            assert!(incomplete.contains(&id.0), "seed {seed}: {id:?} is short, and passes for complete");
            short += 1;
        }
    }
    assert!(short > 0);
}

#[test]
fn nodes_that_forget_what_the_store_has_confirmed_fail_the_model() {
    assert!((0..10).any(|seed| !is_exact(&run(seed, Faults { exceed_recall: false, retains: false }))));
}
