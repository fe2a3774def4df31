//! What reaches Redis: batches, remembered refusals and leases.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tollgate_limit::{Claim, Limit, Outcome, Rate, Store};

use crate::{Fleet, bucket, millis, options, per_day, until};

/// Offers claims on the first node, evenly spaced on the test's clock. Returns the passes and the calls made.
async fn offer(fleet: &Fleet, limit: &Limit, count: usize, gap: Duration) -> (usize, u64) {
    let (claims, calls, mut passed) = ([Claim::new(limit, "key")], fleet.store().status().calls, 0);
    for _ in 0..count {
        passed += usize::from(fleet.store().take(&claims).await.passed());
        fleet.clock.advance(gap);
    }
    (passed, fleet.store().status().calls - calls)
}

async fn seen_elsewhere(fleet: &Fleet, limit: &Limit) -> u64 {
    fleet.nodes[1].peek(limit, "key").await.unwrap().remaining
}

#[tokio::test]
async fn claims_that_are_waiting_share_a_call() {
    let (redis, largest) = (tollgate_testkit::Redis::start(), Arc::new(AtomicUsize::new(0)));
    let seen = largest.clone();
    let options = options(&redis).on_call(move |_, size| _ = seen.fetch_max(size, Ordering::Relaxed));
    let (store, api) = (Store::builder().redis(options).unwrap(), bucket("api", per_day(1), 1));
    let claims: Vec<_> = (0..2000).map(|key| [Claim::new(&api, &key.to_string())]).collect();
    let admissions = join_all(claims.iter().map(|claims| store.take(claims))).await;
    assert!(admissions.iter().all(|admission| admission.passed()));
    assert!(redis.script_calls() < 100, "{} calls", redis.script_calls());
    assert!((20..=256).contains(&largest.load(Ordering::Relaxed)));
}

#[tokio::test]
async fn a_flood_on_a_refused_key_hardly_reaches_redis() {
    let fleet = Fleet::on_redis();
    for (name, burst, passes) in [("drained", 5, 14), ("closed", 0, 0)] {
        let limit = bucket(name, Rate::per_second(10), burst);
        let (passed, calls) = offer(&fleet, &limit, 10_000, Duration::from_micros(100)).await;
        assert_eq!(passed, passes);
        assert!(calls <= 50, "{calls} calls for {name}");
    }
}

#[tokio::test]
async fn a_remembered_refusal_is_tested_against_each_claim() {
    let fleet = Fleet::on_redis();
    let claim = |rate, cost| Claim::new(&bucket("api", rate, 10), "key").cost(cost);
    assert_eq!(fleet.decide(claim(per_day(1), 8)).await.outcome, Outcome::Passed);
    assert_eq!(fleet.decide(claim(per_day(1), 8)).await.outcome, Outcome::Refused);
    assert_eq!(fleet.decide(claim(per_day(1), 2)).await.outcome, Outcome::Passed);
    fleet.clock.advance(millis(100));
    assert_eq!(fleet.decide(claim(per_day(1), 1)).await.outcome, Outcome::Refused);
    assert_eq!(fleet.decide(claim(Rate::per_second(10), 1)).await.outcome, Outcome::Passed);
}

#[tokio::test]
async fn refusals_can_be_forgotten_early() {
    let (fleet, api) = (Fleet::on_redis(), bucket("api", per_day(1), 1));
    assert_eq!(offer(&fleet, &api, 2, Duration::ZERO).await.0, 1);
    fleet.nodes[1].reset(&api, "key").await.unwrap();
    assert_eq!(offer(&fleet, &api, 1, Duration::ZERO).await.0, 0);
    fleet.store().forget_refusals();
    assert_eq!(offer(&fleet, &api, 1, Duration::ZERO).await.0, 1);
}

#[tokio::test]
async fn a_hot_key_inside_its_limit_makes_under_one_call_in_a_hundred() {
    let (fleet, api) = (Fleet::on_redis(), bucket("api", Rate::per_second(50_000), 50_000));
    let (passed, calls) = offer(&fleet, &api, 20_000, Duration::from_micros(50)).await;
    println!("{calls} calls for 20,000 claims");
    assert_eq!(passed, 20_000);
    assert!(calls <= 200, "{calls} calls");
}

#[tokio::test]
async fn leased_tokens_are_paid_first_and_returned_when_unused() {
    let (fleet, api) = (Fleet::on_redis(), bucket("api", Rate::per_second(10_000), 10_000));
    let (passed, calls) = offer(&fleet, &api, 100, Duration::ZERO).await;
    assert!(passed == 100 && calls < 50, "{passed} passed in {calls} calls");
    assert!(seen_elsewhere(&fleet, &api).await <= 9900);
    until("the rest is returned", async || seen_elsewhere(&fleet, &api).await == 9900).await;
}

#[tokio::test]
async fn closing_returns_a_lease_at_once() {
    let (fleet, api) = (Fleet::on_redis(), bucket("api", Rate::per_second(10_000), 10_000));
    offer(&fleet, &api, 100, Duration::ZERO).await;
    fleet.store().close().await;
    assert_eq!(fleet.remaining(&api, "key").await, 9900);
}

#[tokio::test]
async fn a_lease_does_not_show_in_the_count_that_a_client_sees() {
    let (fleet, api) = (Fleet::on_redis(), bucket("api", Rate::per_second(10_000), 10_000));
    for spent in 1..=100 {
        assert_eq!(fleet.decide(Claim::new(&api, "key")).await.remaining, 10_000 - spent);
    }
}

#[tokio::test]
async fn quiet_keys_and_buckets_under_half_take_no_lease() {
    let (fleet, api) = (Fleet::on_redis(), bucket("api", Rate::per_second(1000), 1000));
    for _ in 0..10 {
        fleet.clock.advance(millis(20));
        offer(&fleet, &api, 1, Duration::ZERO).await;
        assert_eq!(seen_elsewhere(&fleet, &api).await, 999);
    }
    fleet.nodes[2].take(&[Claim::new(&api, "key").cost(499)]).await.into_receipts().for_each(drop);
    for spent in 1..=50 {
        offer(&fleet, &api, 1, Duration::ZERO).await;
        assert_eq!(seen_elsewhere(&fleet, &api).await, 500 - spent);
    }
    assert_eq!(fleet.passes(&[Claim::new(&api, "key")], 500).await, 450);
}

#[tokio::test]
async fn a_lease_does_not_outlive_a_smaller_burst() {
    let (fleet, rate) = (Fleet::on_redis(), Rate::per_second(10_000));
    offer(&fleet, &bucket("api", rate, 10_000), 50, Duration::ZERO).await;
    let smaller = [Claim::new(&bucket("api", rate, 10), "key")];
    let admissions = join_all((0..30).map(|_| fleet.store().take(&smaller))).await;
    assert!((5..=10).contains(&admissions.iter().filter(|admission| admission.passed()).count()));
}

#[tokio::test]
async fn a_nodes_own_lease_does_not_cost_a_client_part_of_its_burst() {
    let (fleet, claims) =
        (Fleet::on_redis(), [Claim::new(&bucket("api", Rate::per_second(100), 100), "key")]);
    let admissions = join_all((0..120).map(|_| fleet.store().take(&claims))).await;
    assert_eq!(admissions.iter().filter(|admission| admission.passed()).count(), 100);
}

#[tokio::test]
async fn leases_can_be_turned_off() {
    let redis = tollgate_testkit::Redis::start();
    let store = Store::builder().redis(options(&redis).leases(false)).unwrap();
    let claims = [Claim::new(&bucket("api", Rate::per_second(10_000), 10_000), "key")];
    for _ in 0..100 {
        assert!(store.take(&claims).await.passed());
    }
    assert!(redis.script_calls() >= 100);
}
