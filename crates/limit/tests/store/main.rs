//! One suite for both stores, on a clock that the tests move, and what only the Redis store does.

#![allow(clippy::unwrap_used, reason = "a panic fails the test")]

/// Runs each `async fn(Fleet)` of the module on both stores.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod in_memory {
            $(#[tokio::test] async fn $test() { super::$test(crate::Fleet::in_memory()).await })*
        }
        mod on_redis {
            $(#[tokio::test] async fn $test() { super::$test(crate::Fleet::on_redis()).await })*
        }
    };
}

mod adaptive;
mod algorithms;
mod calls;
mod format;
mod groups;
mod library;
mod slots;

use std::time::Duration;

use tollgate_limit::{Algorithm, Claim, Decision, Limit, ManualClock, Rate, RedisOptions, Store};
use tollgate_testkit::Redis;

/// 2027-01-15T08:00:00Z.
const START: Duration = Duration::from_secs(1_800_000_000);
const PATIENCE: Duration = Duration::from_secs(30);

/// Three nodes that share their buckets.
struct Fleet {
    nodes: [Store; 3],
    clock: ManualClock,
    redis: Option<Redis>,
}

impl Fleet {
    fn in_memory() -> Self {
        let clock = ManualClock::at(START);
        let store = Store::builder().clock(clock.clone()).memory();
        Self { nodes: [(); 3].map(|()| store.clone()), clock, redis: None }
    }

    fn on_redis() -> Self {
        let (clock, redis) = (ManualClock::at(START), Redis::start());
        let nodes = [(); 3].map(|()| Store::builder().clock(clock.clone()).redis(options(&redis)).unwrap());
        Self { nodes, clock, redis: Some(redis) }
    }

    fn store(&self) -> &Store {
        &self.nodes[0]
    }

    fn redis(&self) -> &Redis {
        self.redis.as_ref().unwrap()
    }

    async fn decide(&self, claim: Claim) -> Decision {
        *self.store().reserve(&[claim]).await.receipts()[0].decision()
    }

    /// Makes the claims so many times, one after another and on each node in turn.
    async fn passes(&self, claims: &[Claim], times: usize) -> usize {
        let mut passed = 0;
        for store in self.nodes.iter().cycle().take(times) {
            passed += usize::from(store.reserve(claims).await.passed());
        }
        passed
    }

    /// It is asked behind the first node's refunds, so it also waits for those.
    async fn remaining(&self, limit: &Limit, key: &str) -> u64 {
        self.store().peek(limit, key).await.unwrap().remaining
    }
}

fn options(redis: &Redis) -> RedisOptions {
    RedisOptions::new("127.0.0.1", redis.port()).timeout(PATIENCE).connect_timeout(PATIENCE)
}

fn limit(name: &str, algorithm: Algorithm) -> Limit {
    Limit::new(name, algorithm).unwrap()
}

fn bucket(name: &str, rate: Rate, burst: u64) -> Limit {
    limit(name, Algorithm::TokenBucket { rate, burst })
}

fn per_day(tokens: u64) -> Rate {
    Rate { tokens, period: Duration::from_hours(24) }
}

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Polls without blocking the store's tasks, which run on this thread.
async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    while !check().await {
        assert!(tokio::time::Instant::now() < deadline, "never: {what}");
        tokio::time::sleep(millis(10)).await;
    }
}
