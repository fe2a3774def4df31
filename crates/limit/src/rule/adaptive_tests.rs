//! Fair shares and warm-up, on seeded random arrivals.

use std::time::Duration;

use fastrand::Rng;

use super::shares::MAX_LEADS;
use super::{SECOND, State, Verb};
use crate::{Algorithm, Limit, Rate};

const START: f64 = 1_800_000_000.0 * SECOND;

struct Subject {
    limit: Limit,
    state: State,
    now: f64,
    rng: Rng,
}

fn bucket(tokens: u64, burst: u64) -> Limit {
    Limit::new("test", Algorithm::TokenBucket { rate: Rate::per_second(tokens), burst }).unwrap()
}

impl Subject {
    fn new(limit: Limit, seed: u64) -> Self {
        Self { state: limit.rule().fresh(START), limit, now: START, rng: Rng::with_seed(seed) }
    }

    fn take(&mut self, tenant: usize, cost: f64) -> bool {
        let is_fair = self.limit.rule().tenant > 0.0;
        let limit = if is_fair { self.limit.for_tenant(&tenant.to_string()) } else { self.limit.clone() };
        !limit.rule().apply(&mut self.state, Verb::Take { cost, max_wait: 0.0, lease: 0.0 }, self.now).refused
    }

    /// Each tenant asks for so many tokens a second, in claims of its cost. Gives what each asked for and got.
    fn run(&mut self, seconds: f64, tenants: &[(f64, f64)]) -> Vec<(f64, f64)> {
        let mut totals = vec![(0.0, 0.0); tenants.len()];
        let (end, claims) = (self.now + seconds * SECOND, tenants.iter().map(|it| it.0 / it.1).sum::<f64>());
        loop {
            self.now += (-(1.0 - self.rng.f64()).ln() / claims * SECOND).round();
            if self.now >= end {
                self.now = end;
                return totals;
            }
            let mut pick = self.rng.f64() * claims;
            let is_picked = |&(rate, cost): &(f64, f64)| {
                pick -= rate / cost;
                pick < 0.0
            };
            let tenant = tenants.iter().position(is_picked).unwrap_or(0);
            let cost = tenants[tenant].1;
            totals[tenant].0 += cost;
            totals[tenant].1 += cost * f64::from(self.take(tenant, cost));
        }
    }
}

/// The share at which max-min fairness caps each tenant.
fn water_level(rate: f64, demands: &[f64]) -> f64 {
    let served = |level: f64| demands.iter().map(|demand| demand.min(level)).sum::<f64>();
    (0..=1000)
        .map(|step| rate * f64::from(step) / 1000.0)
        .take_while(|&level| served(level) <= rate)
        .last()
        .unwrap()
}

#[test]
fn shares_are_max_min_fair_and_the_cap_holds() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (rate, seconds) = (f64::from(rng.u32(100..400)), 40.0);
        let loud = (0..rng.usize(1..6)).map(|_| (rate * (1.0 + 3.0 * rng.f64()), f64::from(rng.u8(1..4))));
        let mut tenants: Vec<_> = loud.collect();
        tenants.extend((0..rng.usize(1..6)).map(|_| (rate * (0.01 + 0.03 * rng.f64()), 1.0)));
        let mut subject = Subject::new(bucket(rate as u64, rate as u64).fair().unwrap(), seed);
        let first = subject.run(2.0, &tenants);
        let totals = subject.run(seconds, &tenants);

        let sum = |totals: &[(f64, f64)]| totals.iter().map(|it| it.1).sum::<f64>();
        assert!(sum(&first) + sum(&totals) <= rate * (1.0 + 2.0 + seconds), "seed {seed}");
        assert!(sum(&totals) >= 0.99 * rate * seconds, "seed {seed}: {totals:?}");
        let level = water_level(rate * seconds, &totals.iter().map(|it| it.0).collect::<Vec<_>>());
        for &(asked, got) in &totals {
            assert!((got / asked.min(level) - 1.0).abs() < 0.03, "seed {seed}: {totals:?} at {level}");
        }
    }
}

#[test]
fn a_lone_tenant_has_it_all_and_makes_room_for_a_second() {
    let mut subject = Subject::new(bucket(100, 100).fair().unwrap(), 0);
    assert_eq!((0..200).filter(|_| subject.take(0, 1.0)).count(), 100);
    assert!(subject.run(10.0, &[(400.0, 1.0)])[0].1 >= 999.0);
    subject.run(2.0, &[(400.0, 1.0), (4.0, 1.0)]);
    let (asked, got) = subject.run(200.0, &[(400.0, 1.0), (0.2, 1.0)])[1];
    assert!(asked > 20.0 && got == asked, "{got} of {asked}");
}

#[test]
fn a_million_tenants_leave_a_small_state_and_shut_out_a_loud_one() {
    let mut subject = Subject::new(bucket(100_000, 100_000).fair().unwrap(), 0);
    let mut most = 0;
    for tenant in 1..1_000_000 {
        subject.now += 20.0;
        assert!(subject.take(tenant, 1.0));
        (tenant % 10 == 0).then(|| subject.take(0, 100.0));
        let State::Adaptive(state) = &subject.state else { unreachable!() };
        most = most.max(state.shares.leads.len());
    }
    assert!(most <= MAX_LEADS);
}

#[test]
fn the_rate_climbs_from_a_third_and_falls_back_when_idle() {
    let mut subject = Subject::new(bucket(300, 300).warming(Duration::from_secs(60)).unwrap(), 0);
    for _ in 0..2 {
        assert_eq!((0..300).filter(|_| subject.take(0, 1.0)).count(), 6);
        for second in 0..70 {
            let expected = (100.0 + 200.0 * (f64::from(second) + 0.5) / 60.0).min(300.0);
            let got = subject.run(1.0, &[(2000.0, 1.0)])[0].1;
            assert!((got - expected).abs() <= 4.0, "{got} in second {second}");
        }
        subject.run(100.0, &[(60.0, 1.0)]);
        assert!((0..300).filter(|_| subject.take(0, 1.0)).count() >= 298, "light use keeps it warm");
        subject.now += 61.0 * SECOND;
    }
}

#[test]
fn a_cold_bucket_still_admits_a_large_cost() {
    let mut subject = Subject::new(bucket(300, 300).warming(Duration::from_secs(600)).unwrap(), 0);
    assert!(subject.take(0, 200.0) && !subject.take(0, 200.0));
    subject.now += 2.0 * SECOND;
    assert!(subject.take(0, 200.0));
}
