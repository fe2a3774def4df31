//! The search against a simulated service: so many workers behind one queue, and clients that arrive at random.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use fastrand::Rng;

use super::search::Search;

type Work = fn(f64, &mut Rng) -> (u64, f64);

const SEEDS: Range<u64> = 0..5;

/// Each is a function of the time, in seconds.
struct Scenario {
    nodes: usize,
    seconds: f64,
    workers: fn(f64) -> usize,
    per_second: fn(f64) -> f64,
    /// A request's class, and how long a worker needs for it.
    work: Work,
}

struct Job {
    node: usize,
    class: u64,
    work: f64,
    sent: f64,
    in_flight: u64,
}

#[derive(Default)]
struct Outcome {
    /// When each was sent, its work and its latency.
    served: Vec<(f64, f64, f64)>,
    refused: Vec<f64>,
}

/// 20 workers and 20 ms: 1,000 requests a second, of which it is sent three times as many.
const OVERLOAD: Scenario = Scenario {
    nodes: 1,
    seconds: 40.0,
    workers: |_| 20,
    per_second: |_| 3000.0,
    work: |_, rng| (0, 0.018 + 0.004 * rng.f64()),
};

fn exponential(rng: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - rng.f64()).ln()
}

fn percentile(mut all: Vec<f64>, percent: usize) -> f64 {
    all.sort_by(f64::total_cmp);
    all[all.len() * percent / 100]
}

impl Scenario {
    fn run(&self, seed: u64) -> Outcome {
        let (rng, mut outcome) = (&mut Rng::with_seed(seed), Outcome::default());
        let mut nodes: Vec<_> = (0..self.nodes).map(|_| (Search::new((2.0, 1000.0)), 0)).collect();
        let (mut queue, mut running) = (VecDeque::<Job>::new(), BTreeMap::<u64, Job>::new());
        let (mut now, mut arrival) = (0.0, 0.0);
        while now < self.seconds {
            match running.first_entry().filter(|first| f64::from_bits(*first.key()) < arrival) {
                Some(first) => {
                    let (end, job) = first.remove_entry();
                    now = f64::from_bits(end);
                    let (search, in_flight) = &mut nodes[job.node];
                    *in_flight -= 1;
                    search.record(job.class, now - job.sent, true, job.in_flight, now);
                    outcome.served.push((job.sent, job.work, now - job.sent));
                }
                None => {
                    now = arrival;
                    arrival += exponential(rng, 1.0 / (self.per_second)(now));
                    let (node, (class, work)) = (rng.usize(..self.nodes), (self.work)(now, rng));
                    let (search, in_flight) = &mut nodes[node];
                    if *in_flight < search.slots() {
                        *in_flight += 1;
                        queue.push_back(Job { node, class, work, sent: now, in_flight: *in_flight });
                    } else {
                        outcome.refused.push(now);
                    }
                }
            }
            while running.len() < (self.workers)(now)
                && let Some(job) = queue.pop_front()
            {
                running.insert((now + job.work).to_bits(), job);
            }
        }
        outcome
    }

    /// In each span, at least 85% of the workers' time is used, and p99 is under three times that of the work.
    /// Several nodes take each other's queue for the service's own latency at first, so some runs reach six times.
    fn assert_holds(&self, spans: &[Range<f64>]) {
        let outcomes: Vec<_> = SEEDS.map(|seed| self.run(seed)).collect();
        for span in spans {
            let offered = (span.end - span.start) * (self.workers)(span.start) as f64;
            let mut slowdowns = Vec::new();
            for outcome in &outcomes {
                let served = || outcome.served.iter().filter(|job| span.contains(&job.0));
                let used = served().map(|job| job.1).sum::<f64>() / offered;
                assert!(used >= 0.85, "{span:?}: {used} used");
                let [work, latency] =
                    [served().map(|job| job.1).collect(), served().map(|job| job.2).collect()];
                slowdowns.push(percentile(latency, 99) / percentile(work, 99));
            }
            let (usual, worst) = (percentile(slowdowns.clone(), 50), percentile(slowdowns, 99));
            let most = if self.nodes == 1 { 3.0 } else { 6.0 };
            assert!(usual < 3.0 && worst < most, "{span:?}: p99 is {usual} times, and at worst {worst}");
        }
    }

    fn assert_refuses_nothing_after(&self, second: f64) {
        for seed in SEEDS {
            let last = self.run(seed).refused.last().copied();
            assert!(last.is_none_or(|last| last < second), "seed {seed}: one was refused at {last:?}");
        }
    }
}

#[test]
fn an_overloaded_service_is_kept_busy_and_quick() {
    OVERLOAD.assert_holds(&[4.0..10.0, 10.0..40.0]);
    Scenario { nodes: 3, ..OVERLOAD }.assert_holds(&[10.0..20.0, 20.0..40.0]);
    Scenario { workers: |_| 4, per_second: |_| 600.0, ..OVERLOAD }.assert_holds(&[10.0..20.0, 20.0..40.0]);
    Scenario { workers: |_| 200, per_second: |_| 30_000.0, seconds: 12.0, ..OVERLOAD }
        .assert_holds(&[4.0..8.0, 8.0..12.0]);
}

#[test]
fn uneven_work_is_no_obstacle() {
    let spans = [6.0..20.0, 20.0..40.0];
    Scenario { work: |_, rng| (0, exponential(rng, 0.02)), ..OVERLOAD }.assert_holds(&spans);
    Scenario { work: |_, rng| if rng.u8(..10) == 0 { (1, 0.155) } else { (0, 0.005) }, ..OVERLOAD }
        .assert_holds(&spans);
    Scenario { work: |_, rng| (0, if rng.u8(..10) == 0 { 0.155 } else { 0.005 }), ..OVERLOAD }
        .assert_holds(&spans);
}

#[test]
fn a_capacity_that_halves_and_returns_is_followed() {
    for (nodes, spans) in
        [(1, [4.0..15.0, 17.0..30.0, 32.0..40.0]), (3, [10.0..15.0, 22.0..30.0, 36.0..40.0])]
    {
        Scenario { nodes, workers: |now| if (15.0..30.0).contains(&now) { 10 } else { 20 }, ..OVERLOAD }
            .assert_holds(&spans);
        let work = |now: f64, rng: &mut Rng| {
            (0, (0.018 + 0.004 * rng.f64()) * if (15.0..30.0).contains(&now) { 2.0 } else { 1.0 })
        };
        Scenario { nodes, work, ..OVERLOAD }.assert_holds(&spans);
    }
}

#[test]
fn load_that_creeps_up_does_not_drag_the_baseline_along() {
    Scenario { per_second: |now| 500.0 + 10.0 * now, seconds: 120.0, ..OVERLOAD }
        .assert_holds(&[70.0..90.0, 90.0..120.0]);
}

#[test]
fn light_load_is_never_refused_whatever_its_mix() {
    let mixes: [Work; 6] = [
        OVERLOAD.work,
        |_, rng| (0, exponential(rng, 0.05)),
        |_, rng| (0, if rng.u8(..20) == 0 { 0.001 } else { 0.1 }),
        |_, rng| (0, if rng.u8(..5) == 0 { 0.5 } else { 0.002 }),
        |_, rng| if rng.bool() { (1, 0.5) } else { (0, 0.002) },
        |now, _| if now % 10.0 > 5.0 { (1, 0.5) } else { (0, 0.002) },
    ];
    for work in mixes {
        Scenario { workers: |_| 400, per_second: |_| 300.0, seconds: 120.0, work, nodes: 1 }
            .assert_refuses_nothing_after(0.0);
    }
    let pauses = |now: f64| if now % 5.0 > 4.7 { 0 } else { 100 };
    Scenario { workers: pauses, per_second: |_| 300.0, ..OVERLOAD }.assert_refuses_nothing_after(0.0);
}

#[test]
fn refusals_end_with_their_cause() {
    Scenario { per_second: |now| if now < 10.0 { 3000.0 } else { 400.0 }, ..OVERLOAD }
        .assert_refuses_nothing_after(11.0);
    // A service that has become slower looks overloaded until a cut has shown that it is not.
    let work = |now: f64, _: &mut Rng| (0, if now < 10.0 { 0.02 } else { 0.1 });
    Scenario { workers: |_| 400, per_second: |_| 400.0, work, ..OVERLOAD }.assert_refuses_nothing_after(12.5);
}
