//! Two real nodes against the model, through seeded requests, changes and faults, on each kind of Redis.
//!
//! `TOLLGATE_SEEDS=FIRST..END` picks the seeds. A failure prints its seed and every step.
//!
//! The nodes differ from the model in three cases, which docs/billing.md states and `TOLLGATE_TEST_GAPS=1` generates too:
//! one shard goes back to before a reset, Redis loses a debt, or an allowance changes while a request is open.

mod model;
mod run;
mod stores;

use tollgate_testkit::{Cluster, Sentinels, Twemproxy};

use self::run::Run;
use self::stores::{Fault, Store};

/// Use is whole after each of `faults`, and after `later`, which loses no write of the node that has stopped by then.
fn keeps_the_books(usual_seed: u64, start: fn() -> Store, faults: &[Fault], later: Fault) {
    let seeds = std::env::var("TOLLGATE_SEEDS").unwrap_or(format!("{usual_seed}..{}", usual_seed + 1));
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let (store, mut faults) = (start(), faults.to_vec());
        let mut run = Run::start(&store, seed);
        fastrand::Rng::with_seed(seed).shuffle(&mut faults);
        run.steps(12);
        for fault in faults {
            run.suffer(fault);
            run.steps(6);
        }
        run.reload();
        run.steps(4);
        run.replace_a_node();
        run.suffer(later);
        run.reset_and_go_on(6);
        run.lose_the_stopped_nodes_use();
    }
}

#[test]
fn on_a_lone_redis() {
    let start = || Store::Lone(tollgate_testkit::Redis::start());
    keeps_the_books(0, start, &[Fault::Flush, Fault::Snapshot, Fault::Eviction], Fault::Snapshot);
}

#[test]
fn under_sentinel() {
    let start = || Store::Sentinels(Sentinels::start());
    keeps_the_books(1, start, &[Fault::PlannedFailover, Fault::Flush], Fault::Failover);
}

#[test]
fn on_a_cluster() {
    keeps_the_books(
        2,
        || Store::Cluster(Cluster::start()),
        &[Fault::Flush, Fault::Eviction],
        Fault::Snapshot,
    );
}

#[test]
fn behind_twemproxy() {
    let start = || Store::Proxy(Twemproxy::start());
    keeps_the_books(3, start, &[Fault::Flush, Fault::Snapshot, Fault::Eviction], Fault::Snapshot);
}
