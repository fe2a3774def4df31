//! Several limits at once, and charges corrected afterwards.

use jiff::tz::TimeZone;
use tollgate_limit::{Algorithm, Claim, Limit, Outcome, Rate, Receipt, Window};

use crate::{Fleet, bucket, limit, millis, per_day};

on_both_stores!(
    each_limit_uses_its_own_numbers_and_key,
    a_refusal_costs_nothing_on_any_other_kind_of_limit,
    one_bucket_claimed_twice_is_charged_twice_or_not_at_all,
    an_advisory_limit_only_reports,
    only_failed_logins_stay_charged,
    a_true_cost_replaces_the_estimate,
    a_cost_settled_above_the_estimate_leaves_a_debt,
    a_refund_restores_every_kind_of_limit,
    a_late_refund_adds_nothing_to_a_new_window,
);

/// Ten a minute, in every way that counts them.
fn every_kind() -> [Limit; 6] {
    let rate = Rate::per_minute(10);
    [
        Algorithm::TokenBucket { rate, burst: 10 },
        Algorithm::LeakyBucket { rate, burst: 10 },
        Algorithm::SpringBucket { per_second: 1, burst: 10 },
        Algorithm::SlidingWindow { rate },
        Algorithm::FixedWindow { quota: 10, window: Window::Every(rate.period), zone: TimeZone::UTC },
        Algorithm::Concurrency { slots: 10 },
    ]
    .map(|algorithm| limit("wide", algorithm))
}

async fn charge(fleet: &Fleet, claim: Claim) -> Option<Receipt> {
    let admission = fleet.store().take(&[claim]).await;
    admission.passed().then(|| admission.into_receipts().next().unwrap())
}

async fn each_limit_uses_its_own_numbers_and_key(fleet: Fleet) {
    let (user, organisation) = (bucket("user", per_day(5), 5), bucket("organisation", per_day(10), 10));
    let claims = |name| [Claim::new(&organisation, "acme"), Claim::new(&user, name)];
    assert_eq!(fleet.passes(&claims("a"), 8).await, 5);
    assert_eq!(fleet.passes(&claims("b"), 5).await, 5);
    assert_eq!(fleet.passes(&claims("c"), 5).await, 0);
    assert_eq!(fleet.remaining(&user, "c").await, 5);
}

async fn a_refusal_costs_nothing_on_any_other_kind_of_limit(fleet: Fleet) {
    let mut claims = every_kind().map(|limit| Claim::new(&limit, "key")).to_vec();
    claims.insert(3, Claim::new(&bucket("narrow", per_day(1), 2), "key"));
    let held = [fleet.store().take(&claims).await, fleet.store().take(&claims).await];
    assert!(held.iter().all(|admission| admission.passed()));
    assert_eq!(fleet.passes(&claims, 6).await, 0);
    for limit in every_kind() {
        assert_eq!(fleet.remaining(&limit, "key").await, 8, "{:?}", limit.algorithm());
    }
    let refusal = fleet.store().take(&claims).await;
    for (index, receipt) in refusal.receipts().iter().enumerate() {
        assert_eq!(
            receipt.decision().outcome,
            if index == 3 { Outcome::Refused } else { Outcome::Unchecked }
        );
    }
    refusal.into_receipts().for_each(Receipt::refund);
    assert_eq!(fleet.remaining(&every_kind()[0], "key").await, 8);
}

async fn one_bucket_claimed_twice_is_charged_twice_or_not_at_all(fleet: Fleet) {
    let api = bucket("api", per_day(1), 5);
    assert_eq!(fleet.passes(&[Claim::new(&api, "key"), Claim::new(&api, "key")], 5).await, 2);
    assert_eq!(fleet.remaining(&api, "key").await, 1);
}

async fn an_advisory_limit_only_reports(fleet: Fleet) {
    let (live, trial) = (bucket("live", per_day(1), 10), bucket("trial", per_day(1), 5));
    let claims = [Claim::new(&trial, "key").advisory(), Claim::new(&live, "key")];
    let mut seen = Vec::new();
    for _ in 0..12 {
        let admission = fleet.store().take(&claims).await;
        seen.push((admission.passed(), admission.receipts()[0].decision().outcome));
    }
    assert_eq!(seen[..5], [(true, Outcome::Passed); 5]);
    assert_eq!(seen[5..10], [(true, Outcome::Refused); 5]);
    assert_eq!(seen[10..], [(false, Outcome::Unchecked); 2]);
}

async fn only_failed_logins_stay_charged(fleet: Fleet) {
    let attempt = Claim::new(&bucket("logins", Rate::per_minute(10), 10), "key");
    for _ in 0..100 {
        charge(&fleet, attempt.clone()).await.unwrap().settle(0);
    }
    assert_eq!(fleet.remaining(&bucket("logins", Rate::per_minute(10), 10), "key").await, 10);
    assert_eq!(fleet.passes(&[attempt], 11).await, 10);
}

async fn a_true_cost_replaces_the_estimate(fleet: Fleet) {
    let budget = bucket("budget", per_day(1000), 1000);
    let mut receipts = Vec::new();
    for _ in 0..5 {
        receipts.extend(charge(&fleet, Claim::new(&budget, "key").cost(400)).await);
    }
    assert_eq!(receipts.len(), 2);
    receipts.into_iter().for_each(|receipt| receipt.settle(100));
    assert_eq!(fleet.decide(Claim::new(&budget, "key").cost(400)).await.remaining, 400);
}

async fn a_cost_settled_above_the_estimate_leaves_a_debt(fleet: Fleet) {
    let claim = Claim::new(&bucket("budget", Rate::per_second(10), 10), "key");
    charge(&fleet, claim.clone()).await.unwrap().settle(29);
    assert_eq!(fleet.decide(claim).await.retry_after, Some(millis(2000)));
}

async fn a_refund_restores_every_kind_of_limit(fleet: Fleet) {
    for limit in every_kind() {
        let _kept = charge(&fleet, Claim::new(&limit, "key")).await.unwrap();
        charge(&fleet, Claim::new(&limit, "key").cost(9)).await.unwrap().refund();
        assert_eq!(fleet.remaining(&limit, "key").await, 9, "{:?}", limit.algorithm());
    }
}

async fn a_late_refund_adds_nothing_to_a_new_window(fleet: Fleet) {
    for limit in &every_kind()[3..5] {
        let old = charge(&fleet, Claim::new(limit, "key").cost(5)).await.unwrap();
        fleet.clock.advance(millis(60_000));
        charge(&fleet, Claim::new(limit, "key").cost(10)).await.unwrap();
        old.refund();
        assert_eq!(fleet.remaining(limit, "key").await, 0, "{:?}", limit.algorithm());
    }
}
