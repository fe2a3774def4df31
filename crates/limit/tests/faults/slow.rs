//! A Redis that is neither well nor gone, and workers that stall.

use std::time::Duration;

use futures_util::FutureExt;
use tollgate_limit::{Algorithm, Claim, FaultKind, Limit, OnFailure, Outcome, RedisOptions};
use tollgate_testkit::{Redis, Relay, eventually};

use crate::{Load, Node, PATIENCE, PLENTY, RUNTIME, at, logged, quota};

fn through(relay: &Relay) -> RedisOptions {
    RedisOptions::new("127.0.0.1", relay.port())
}

#[test]
fn a_call_whose_reply_is_lost_counts_once() {
    for policy in [OnFailure::Local, OnFailure::Allow, OnFailure::Deny] {
        let redis = Redis::start();
        let relay = Relay::to(redis.port());
        let node = Node::new(through(&relay), policy);
        let load = Load::start(std::slice::from_ref(&node), "key");
        for has_run in [true, false, true] {
            let calls = node.0.status().calls;
            if has_run {
                relay.drop_replies()
            } else {
                relay.stall(true)
            }
            eventually("a call is on its way", PATIENCE, || node.0.status().calls > calls);
            tollgate_testkit::let_time_pass(Duration::from_millis(50));
            relay.cut(true);
            relay.stall(false);
            node.await_fault("cannot be reached");
            relay.cut(false);
            node.await_redis("key");
            load.await_passes();
        }
        let (passed, _) = load.stop();
        assert_eq!((node.charged("key"), node.0.status().doubtful_calls), (passed, 0), "{policy:?}");
    }
}

#[test]
fn refunds_true_costs_and_releases_made_in_an_outage_reach_redis_on_closing() {
    let redis = Redis::start();
    let relay = Relay::to(redis.port());
    let (node, witness) = (Node::strict(through(&relay)), Node::strict(at(&redis)));
    let work = Limit::new("work", Algorithm::Concurrency { slots: 1 }).unwrap();
    let claims = [
        Claim::new(&quota(PLENTY), "refunded"),
        Claim::new(&quota(PLENTY), "settled"),
        Claim::new(&work, ""),
    ];
    let mut receipts = RUNTIME.block_on(node.0.take(&claims)).into_receipts();
    relay.cut(true);
    node.await_fault("cannot be reached");
    receipts.next().unwrap().refund();
    receipts.next().unwrap().settle(5000);
    drop(receipts);
    assert_eq!(node.0.status().unwritten_buckets, 3);
    relay.cut(false);
    RUNTIME.block_on(node.0.close());
    assert_eq!([witness.charged("refunded"), witness.charged("settled")], [0, 5000]);
    assert_eq!(witness.remaining(&work, ""), Some(1));
}

#[test]
fn a_claim_that_is_cancelled_on_its_way_costs_nothing() {
    let redis = Redis::start();
    let node = Node::strict(at(&redis));
    let work = Limit::new("work", Algorithm::Concurrency { slots: 1 }).unwrap();
    let claims = [Claim::new(&quota(PLENTY), "key"), Claim::new(&work, "key")];
    for micros in (0..2000).step_by(20) {
        let mut take = Box::pin(node.0.take(&claims));
        if let Some(admission) = take.as_mut().now_or_never() {
            admission.into_receipts().for_each(|receipt| receipt.refund());
        }
        tollgate_testkit::let_time_pass(Duration::from_micros(micros));
    }
    eventually("nothing stays charged", PATIENCE, || {
        node.charged("key") == 0 && node.remaining(&work, "key") == Some(1)
    });
}

#[test]
fn a_worker_that_stalls_holds_up_no_other_and_blames_nobody() {
    let redis = Redis::start();
    let node = Node::strict(at(&redis));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let worker = runtime.block_on(async { node.0.for_worker().unwrap() });
    let claims = [Claim::new(&quota(PLENTY), "key")];
    assert!(runtime.block_on(worker.take(&claims)).passed());
    let load = Load::start(std::slice::from_ref(&node), "key");
    let stall = async {
        tokio::task::yield_now().await;
        tollgate_testkit::let_time_pass(crate::TIMEOUT + Duration::from_millis(500));
    };
    let (admission, ()) = runtime.block_on(async { tokio::join!(worker.take(&claims), stall) });
    let (passed, failed) = load.stop();
    assert!(admission.passed() && passed > 200);
    assert_eq!((node.charged("key"), failed, node.0.status().failed_calls), (passed + 2, 0, 0));

    drop(runtime);
    assert_eq!(Node(worker).outcome(claims[0].clone()), Outcome::Passed, "a store outlives its worker");
}

#[test]
fn a_full_queue_is_logged_and_counted() {
    let redis = Redis::start();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let node = Node::strict(at(&redis));
    let worker = runtime.block_on(async { node.0.for_worker().unwrap() });
    let claims = [Claim::new(&quota(PLENTY), "key")];
    let mut takes: Vec<_> = (0..65_540).map(|_| Box::pin(worker.take(&claims))).collect();
    assert_eq!(takes.iter_mut().filter_map(|take| take.now_or_never()).count(), 4);
    assert_eq!(node.0.status().overflowed_claims, 4);
    assert_eq!(logged(redis.port(), "the queue to it is full").len(), 1);
}

#[test]
fn the_logs_last_word_agrees_with_the_state_while_redis_flaps() {
    let redis = Redis::start();
    let relay = Relay::to(redis.port());
    let node = Node::strict(through(&relay));
    let last_word = || logged(relay.port(), "").pop().unwrap_or_default();
    for _ in 0..2 {
        relay.cut(true);
        node.await_fault("cannot be reached");
        assert!(
            last_word().contains("is not in use")
                && node.0.status().fault_kind == Some(FaultKind::Unreachable)
        );
        relay.cut(false);
        eventually("the recovery is logged", PATIENCE, || last_word().contains("limits are shared"));
        assert_eq!(node.0.status().fault, None);
    }
}

#[test]
fn a_claim_whose_connection_breaks_under_it_is_charged_once_and_its_slot_is_freed() {
    for per_key in [false, true] {
        let redis = Redis::start();
        let relay = Relay::to(redis.port());
        let (node, witness) =
            (Node::new(through(&relay).per_key(per_key), OnFailure::Local), Node::strict(at(&redis)));
        let work = Limit::new("work", Algorithm::Concurrency { slots: 1 }).unwrap();
        node.await_redis("key");
        for claim in [Claim::new(&quota(PLENTY), "key"), Claim::new(&work, "key")] {
            let state = || (witness.charged("key"), witness.remaining(&work, "key"));
            let (before, store) = (state(), node.0.clone());
            relay.drop_replies();
            let take = RUNTIME.spawn(async move { store.take(&[claim]).await.passed() });
            eventually("Redis has run it", PATIENCE, || state() != before);
            relay.cut(true);
            assert!(RUNTIME.block_on(take).unwrap());
            relay.cut(false);
            node.await_redis("key");
            assert_eq!((node.charged("key"), node.remaining(&work, "key")), (1, Some(1)), "{per_key}");
        }
    }
}

#[test]
fn a_redis_that_is_busy_with_anothers_script_loses_no_journal() {
    let redis = Redis::start_with(&["--lua-time-limit", "2500"]);
    let node = Node::new(at(&redis), OnFailure::Local);
    let load = Load::start(std::slice::from_ref(&node), "key");
    let spin = "local start = redis.call('TIME')[1] while redis.call('TIME')[1] - start < 4 do end";
    redis.query::<()>(&["EVAL", spin, "0"]);
    load.await_passes();
    let (passed, _) = load.stop();
    assert_eq!((node.charged("key"), node.0.status().dropped_writes), (passed, 0));
}
