//! Concurrency limits.

use std::cell::RefCell;

use futures_util::future::join_all;
use tollgate_limit::{Algorithm, Claim, Limit, Store};

use crate::{Fleet, PATIENCE, START, limit, millis, options, until};

on_both_stores!(
    a_dropped_receipt_frees_its_slot,
    a_line_is_served_in_order,
    a_wait_for_a_slot_ends,
    a_slot_freed_on_one_node_reaches_a_line_on_another,
);

fn slots(slots: u64) -> Limit {
    limit("work", Algorithm::Concurrency { slots })
}

async fn a_dropped_receipt_frees_its_slot(fleet: Fleet) {
    let claims = [Claim::new(&slots(2), "key")];
    let (first, second) = (fleet.nodes[0].take(&claims).await, fleet.nodes[1].take(&claims).await);
    assert!(first.passed() && second.passed());
    assert_eq!(fleet.passes(&claims, 3).await, 0);
    drop(first);
    assert!(fleet.store().take(&claims).await.passed());
}

async fn a_line_is_served_in_order(fleet: Fleet) {
    let claims = [Claim::new(&slots(1), "key").max_wait(PATIENCE)];
    let (holder, served) = (fleet.store().take(&claims).await, RefCell::new(Vec::new()));
    let line = join_all((0..8).map(async |number| {
        let admission = fleet.store().take(&claims).await;
        let remaining = fleet.remaining(&slots(2), "key").await;
        served.borrow_mut().push((number, admission.passed(), remaining));
    }));
    let release = async {
        fleet.remaining(&slots(1), "key").await;
        drop(holder);
    };
    tokio::join!(biased; line, release);
    assert_eq!(served.take(), (0..8).map(|number| (number, true, 1)).collect::<Vec<_>>());
}

async fn a_wait_for_a_slot_ends(fleet: Fleet) {
    let claims = [Claim::new(&slots(1), "key").max_wait(millis(60))];
    let (_holder, started) = (fleet.store().take(&claims).await, tokio::time::Instant::now());
    let line = join_all((0..3).map(|_| fleet.store().take(&claims))).await;
    assert!(line.iter().all(|admission| !admission.passed()));
    assert!(started.elapsed() >= millis(60));
}

async fn a_slot_freed_on_one_node_reaches_a_line_on_another(fleet: Fleet) {
    let claims = [Claim::new(&slots(1), "key").max_wait(PATIENCE)];
    let holder = fleet.nodes[0].take(&claims).await;
    let release = async {
        fleet.nodes[1].peek(&slots(1), "key").await.unwrap();
        drop(holder);
    };
    let (waiter, ()) = tokio::join!(biased; fleet.nodes[1].take(&claims), release);
    assert!(waiter.passed());
}

#[tokio::test]
async fn a_dead_nodes_slots_come_back_and_a_live_ones_do_not() {
    let fleet = Fleet::on_redis();
    let claims = [Claim::new(&slots(3), "key")];
    let (builder, options) = (Store::builder().clock(fleet.clock.clone()), options(fleet.redis()));
    let (dying, _live) = (claims.clone(), fleet.store().take(&claims).await);
    let killed = std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let store = builder.redis(options).unwrap();
            std::mem::forget([store.take(&dying).await, store.take(&dying).await]);
        });
    });
    killed.join().unwrap();
    assert_eq!(fleet.remaining(&slots(3), "key").await, 0);

    fleet.clock.advance(millis(5000));
    let ten_seconds_on = (START + millis(10_000)).as_micros().to_string();
    until("the live slot is renewed", async || {
        fleet.redis().query::<u64>(&["ZCOUNT", "tollgate:v1:cc:work:key", &ten_seconds_on, "+inf"]) == 1
    })
    .await;
    fleet.clock.advance(millis(5000));
    assert_eq!(fleet.remaining(&slots(3), "key").await, 2);
}

#[tokio::test]
async fn closing_frees_the_slots_at_once() {
    let fleet = Fleet::on_redis();
    let _held = fleet.nodes[1].take(&[Claim::new(&slots(2), "key")]).await;
    assert_eq!(fleet.remaining(&slots(2), "key").await, 1);
    fleet.nodes[1].close().await;
    assert_eq!(fleet.remaining(&slots(2), "key").await, 2);
}

#[tokio::test]
async fn a_freed_slot_goes_to_the_node_that_has_waited_longest() {
    let fleet = Fleet::on_redis();
    let claims = [Claim::new(&slots(1), "key").max_wait(PATIENCE)];
    let holder = fleet.nodes[0].take(&claims).await;
    let (store, early) = (fleet.nodes[1].clone(), claims.clone());
    let early = tokio::spawn(async move { store.take(&early).await });
    let tickets = || fleet.redis().query::<u64>(&["ZCOUNT", "tollgate:v1:cc:work:key", "-inf", "0"]);
    until("the early claim has a ticket", async || tickets() == 1).await;
    fleet.clock.advance(millis(1));
    drop(holder);
    assert!(!fleet.nodes[0].reserve(&claims).await.passed());
    assert!(early.await.unwrap().passed());
}
