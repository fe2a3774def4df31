//! What 20,000 claims a second cost a real Redis, on the real clock.

#![allow(clippy::unwrap_used, missing_docs, reason = "a benchmark")]

use std::time::Duration;

use tokio::task::JoinSet;
use tollgate_limit::{Algorithm, Claim, Limit, OnFailure, Rate, RedisOptions, Store};
use tollgate_testkit::Redis;

const CLAIMS_PER_MILLISECOND: u64 = 20;
const CLAIMS: u64 = 100_000;

fn cpu_seconds(redis: &Redis) -> f64 {
    let info: String = redis.query(&["INFO", "cpu"]);
    let seconds = |line: &str| {
        line.strip_prefix("used_cpu_sys:").or(line.strip_prefix("used_cpu_user:"))?.parse::<f64>().ok()
    };
    info.lines().filter_map(seconds).sum()
}

async fn offer(name: &str, keys: u64, rate: Rate, leases: bool) {
    let redis = Redis::start();
    let options = RedisOptions::new("127.0.0.1", redis.port()).timeout(Duration::from_secs(5)).leases(leases);
    let store = Store::builder().on_failure(OnFailure::Deny).redis(options).unwrap();
    let limit = Limit::new("api", Algorithm::TokenBucket { rate, burst: rate.tokens }).unwrap();
    store.peek(&limit, "connected").await.unwrap();

    let (calls, cpu) = (redis.script_calls(), cpu_seconds(&redis));
    let (mut claims, mut ticks) = (JoinSet::new(), tokio::time::interval(Duration::from_millis(1)));
    for number in 0..CLAIMS {
        if number % CLAIMS_PER_MILLISECOND == 0 {
            ticks.tick().await;
        }
        let (store, claim) = (store.clone(), Claim::new(&limit, &(number % keys).to_string()));
        claims.spawn(async move { store.take(&[claim]).await.passed() });
    }
    let passed = claims.join_all().await.into_iter().filter(|&passed| passed).count();
    let (calls, cpu) = (redis.script_calls() - calls, cpu_seconds(&redis) - cpu);
    println!(
        "{name}: {passed} of {CLAIMS} passed; {:.2} calls for 100 claims; {:.2} µs of Redis's CPU a claim",
        100.0 * calls as f64 / CLAIMS as f64,
        1e6 * cpu / CLAIMS as f64,
    );
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    offer("one key inside its limit", 1, Rate::per_second(50_000), true).await;
    offer("the same without leases", 1, Rate::per_second(50_000), false).await;
    offer("one key far over its limit", 1, Rate::per_second(10), true).await;
    offer("10,000 quiet keys", 10_000, Rate::per_minute(60), true).await;
}
