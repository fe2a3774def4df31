//! One limit at a time.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use jiff::tz::{TimeZone, offset};
use tollgate_limit::{Algorithm, Claim, MAX_TOKENS, Outcome, Rate, Window};

use crate::{Fleet, START, bucket, limit, millis, per_day, until};

on_both_stores!(
    a_race_admits_exactly_the_burst,
    refill_is_continuous,
    a_burst_below_the_rate_still_limits,
    large_quotas_are_counted_to_the_token,
    names_share_buckets_and_keep_them_apart,
    a_retry_at_the_given_time_passes,
    a_queue_spaces_claims_and_turns_the_rest_away,
    a_place_in_the_queue_comes_back_only_from_its_end,
    a_claim_dropped_while_queued_gives_its_place_back,
    a_shaper_has_no_burst,
    a_sliding_window_frees_each_charge_a_period_later,
    a_fixed_window_starts_again_at_local_midnight,
    nobody_jumps_the_queue_of_a_fixed_window,
    changed_numbers_reset_nothing,
    a_bucket_can_be_read_reset_and_topped_up,
);

async fn a_race_admits_exactly_the_burst(fleet: Fleet) {
    let claims = [Claim::new(&bucket("race", per_day(1), 50), "key")];
    let admissions = join_all(fleet.nodes.iter().cycle().take(200).map(|store| store.take(&claims))).await;
    assert_eq!(admissions.iter().filter(|admission| admission.passed()).count(), 50);
}

async fn refill_is_continuous(fleet: Fleet) {
    let claims = [Claim::new(&bucket("api", Rate::per_second(10), 10), "key")];
    for (at, passes) in [(990, 10), (1010, 0), (1090, 1)] {
        fleet.clock.set(START + millis(at));
        assert_eq!(fleet.passes(&claims, 12).await, passes, "at {at} ms");
    }
}

async fn a_burst_below_the_rate_still_limits(fleet: Fleet) {
    let claims = [Claim::new(&bucket("api", Rate::per_second(3), 1), "key")];
    for (at, passes) in [(0, 1), (333, 0), (334, 1)] {
        fleet.clock.set(START + millis(at));
        assert_eq!(fleet.passes(&claims, 10).await, passes, "at {at} ms");
    }
}

async fn large_quotas_are_counted_to_the_token(fleet: Fleet) {
    for (key, quota) in [("large", 10_000_000), ("largest", MAX_TOKENS)] {
        let claim = Claim::new(&bucket("quota", per_day(10_000_000), quota), key);
        assert_eq!(fleet.decide(claim.clone()).await.remaining, quota - 1);
        assert_eq!(fleet.decide(claim.clone()).await.remaining, quota - 2);
        assert_eq!(fleet.decide(claim.cost(u64::MAX)).await.retry_after, None);
    }
}

async fn names_share_buckets_and_keep_them_apart(fleet: Fleet) {
    let claims = |name, key| [Claim::new(&bucket(name, per_day(1), 10), key)];
    assert_eq!(fleet.passes(&claims("a", "b:c"), 6).await, 6);
    assert_eq!(fleet.passes(&claims("a", "b:c"), 6).await, 4);
    for (name, key) in [("other", "b:c"), ("a:b", "c"), ("a", "b%3Ac"), ("a", "")] {
        assert_eq!(fleet.passes(&claims(name, key), 12).await, 10, "{name} {key}");
    }
}

async fn a_retry_at_the_given_time_passes(fleet: Fleet) {
    let claim = Claim::new(&bucket("api", Rate { tokens: 1, period: millis(10_000) }, 1), "key");
    assert_eq!(fleet.decide(claim.clone()).await.reset_after, millis(10_000));
    fleet.clock.advance(millis(3200));
    assert_eq!(fleet.decide(claim.clone()).await.retry_after, Some(millis(6800)));
    fleet.clock.advance(millis(6799));
    assert_eq!(fleet.decide(claim.clone()).await.retry_after, Some(millis(1)));
    fleet.clock.advance(millis(1));
    assert_eq!(fleet.decide(claim).await.outcome, Outcome::Passed);
}

async fn delays(fleet: &Fleet, claim: Claim, times: usize) -> Vec<u128> {
    let decisions = join_all((0..times).map(|_| fleet.decide(claim.clone()))).await;
    let passed = decisions.iter().filter(|decision| decision.outcome == Outcome::Passed);
    passed.map(|decision| decision.delay.as_millis()).collect()
}

async fn a_queue_spaces_claims_and_turns_the_rest_away(fleet: Fleet) {
    let claim = Claim::new(&bucket("api", Rate::per_second(10), 1), "key").max_wait(millis(450));
    assert_eq!(delays(&fleet, claim, 10).await, [0, 100, 200, 300, 400]);
}

async fn a_place_in_the_queue_comes_back_only_from_its_end(fleet: Fleet) {
    let claims = [Claim::new(&bucket("api", Rate::per_second(10), 1), "key").max_wait(millis(1000))];
    let mut queue = Vec::new();
    for _ in 0..4 {
        queue.extend(fleet.store().reserve(&claims).await.into_receipts());
    }
    queue.remove(1).refund();
    queue.remove(2).refund();
    assert_eq!(delays(&fleet, claims[0].clone(), 2).await, [300, 400]);
}

async fn a_claim_dropped_while_queued_gives_its_place_back(fleet: Fleet) {
    let (api, hour) = (bucket("api", per_day(24), 1), Duration::from_hours(1));
    let claims = [Claim::new(&api, "key").max_wait(2 * hour)];
    let debt = async || fleet.store().peek(&api, "key").await.unwrap().reset_after;
    assert!(fleet.store().take(&claims).await.passed());
    let mut queued = Box::pin(fleet.store().take(&claims));
    assert!((&mut queued).now_or_never().is_none());
    until("it is queued", async || debt().await == 2 * hour).await;
    assert!((&mut queued).now_or_never().is_none());
    drop(queued);
    assert_eq!(debt().await, hour);
}

async fn a_shaper_has_no_burst(fleet: Fleet) {
    let shaper = limit("out", Algorithm::Shaper { rate: Rate::per_second(10), queue: 3 });
    assert_eq!(
        delays(&fleet, Claim::new(&shaper, "key").max_wait(millis(9000)), 9).await,
        [0, 100, 200, 300]
    );
}

async fn a_sliding_window_frees_each_charge_a_period_later(fleet: Fleet) {
    let claims = [Claim::new(&limit("api", Algorithm::SlidingWindow { rate: Rate::per_minute(5) }), "key")];
    for (at, offered, passes) in [(0, 2, 2), (50_000, 9, 3), (59_999, 9, 0), (60_000, 9, 2), (110_000, 9, 3)]
    {
        fleet.clock.set(START + millis(at));
        assert_eq!(fleet.passes(&claims, offered).await, passes, "at {at} ms");
    }
}

async fn a_fixed_window_starts_again_at_local_midnight(fleet: Fleet) {
    let (window, zone) = (Window::Every(Duration::from_hours(24)), TimeZone::fixed(offset(8)));
    let claims = [Claim::new(&limit("daily", Algorithm::FixedWindow { quota: 3, window, zone }), "key")];
    assert_eq!(fleet.passes(&claims, 5).await, 3);
    assert_eq!(fleet.decide(claims[0].clone()).await.retry_after, Some(Duration::from_hours(8)));
    fleet.clock.advance(Duration::from_hours(8));
    assert_eq!(fleet.passes(&claims, 5).await, 3);
}

async fn nobody_jumps_the_queue_of_a_fixed_window(fleet: Fleet) {
    let (window, zone) = (Window::Every(millis(1000)), TimeZone::UTC);
    let claim = Claim::new(&limit("api", Algorithm::FixedWindow { quota: 2, window, zone }), "key");
    assert_eq!(delays(&fleet, claim.clone().max_wait(millis(1000)), 3).await, [0, 0, 1000]);
    assert_eq!(fleet.decide(claim).await.retry_after, Some(millis(1000)));
}

async fn changed_numbers_reset_nothing(fleet: Fleet) {
    let claims = |burst, key| [Claim::new(&bucket("api", per_day(burst), burst), key)];
    assert_eq!(fleet.passes(&claims(2, "free"), 12).await, 2);
    assert_eq!(fleet.passes(&claims(10, "gold"), 12).await, 10);
    assert_eq!(fleet.passes(&claims(100, "key"), 1).await, 1);
    assert_eq!(fleet.passes(&claims(10, "key"), 20).await, 10);
    assert_eq!(fleet.passes(&claims(100, "key"), 20).await, 0);
}

async fn a_bucket_can_be_read_reset_and_topped_up(fleet: Fleet) {
    let api = bucket("api", per_day(1), 5);
    let claims = [Claim::new(&api, "key")];
    assert_eq!(fleet.passes(&claims, 2).await, 2);
    assert_eq!([fleet.remaining(&api, "key").await, fleet.remaining(&api, "key").await], [3, 3]);
    assert_eq!(fleet.passes(&claims, 9).await, 3);

    assert_eq!(fleet.store().reset(&api, "key").await.unwrap().remaining, 5);
    fleet.clock.advance(millis(250));
    assert_eq!(fleet.passes(&claims, 3).await, 3);

    assert_eq!(fleet.store().grant(&api, "key", 1).await.unwrap().remaining, 3);
    assert_eq!(fleet.store().grant(&api, "key", u64::MAX).await.unwrap().remaining, 5);
}
