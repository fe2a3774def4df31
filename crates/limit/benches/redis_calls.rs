//! What a steady flow of claims costs a real Redis, on the real clock.

#![allow(clippy::unwrap_used, missing_docs, reason = "a benchmark")]

use std::time::Duration;

use tokio::task::JoinSet;
use tollgate_limit::{Algorithm, Claim, Limit, OnFailure, Rate, RedisOptions, Store};
use tollgate_testkit::{Cluster, Redis};

const MILLISECONDS: u64 = 5_000;

struct Traffic {
    claims_per_millisecond: u64,
    keys: u64,
    limit: Rate,
}

fn cpu_seconds(redis: &Redis) -> f64 {
    let info: String = redis.query(&["INFO", "cpu"]);
    let seconds = |line: &str| {
        line.strip_prefix("used_cpu_sys:").or(line.strip_prefix("used_cpu_user:"))?.parse::<f64>().ok()
    };
    info.lines().filter_map(seconds).sum()
}

/// Script calls and CPU seconds so far.
fn usage(servers: &[&Redis]) -> (u64, f64) {
    let calls = servers.iter().map(|redis| redis.script_calls()).sum();
    (calls, servers.iter().map(|redis| cpu_seconds(redis)).sum())
}

async fn offer_to_one(name: &str, traffic: Traffic, leases: bool) {
    let redis = Redis::start();
    offer(name, &[&redis], RedisOptions::new("127.0.0.1", redis.port()).leases(leases), traffic).await;
}

async fn offer(name: &str, servers: &[&Redis], options: RedisOptions, traffic: Traffic) {
    let Traffic { claims_per_millisecond, keys, limit: rate } = traffic;
    let options = options.timeout(Duration::from_secs(5));
    let store = Store::builder().on_failure(OnFailure::Deny).redis(options).unwrap();
    let limit = Limit::new("api", Algorithm::TokenBucket { rate, burst: rate.tokens }).unwrap();
    store.peek(&limit, "connected").await.unwrap();

    let before = usage(servers);
    let total = claims_per_millisecond * MILLISECONDS;
    let (mut claims, mut ticks) = (JoinSet::new(), tokio::time::interval(Duration::from_millis(1)));
    for number in 0..total {
        if number % claims_per_millisecond == 0 {
            ticks.tick().await;
        }
        let (store, claim) = (store.clone(), Claim::new(&limit, &(number % keys).to_string()));
        claims.spawn(async move { store.take(&[claim]).await.passed() });
    }
    let passed = claims.join_all().await.into_iter().filter(|&passed| passed).count();
    assert_eq!(store.status().degraded_claims, 0, "{name}: this machine cannot keep up");
    let after = usage(servers);
    let (calls, cpu) = (after.0 - before.0, after.1 - before.1);
    println!(
        "{name}: {passed} of {total} passed; {:.2} calls for 100 claims; {:.2} µs of Redis's CPU a claim",
        100.0 * calls as f64 / total as f64,
        1e6 * cpu / total as f64,
    );
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let hot = |limit| Traffic { claims_per_millisecond: 20, keys: 1, limit: Rate::per_second(limit) };
    offer_to_one("one key inside its limit", hot(50_000), true).await;
    offer_to_one("the same without leases", hot(50_000), false).await;
    offer_to_one("one key far over its limit", hot(10), true).await;

    let quiet = |claims_per_millisecond| Traffic {
        claims_per_millisecond,
        keys: 10_000,
        limit: Rate::per_minute(60),
    };
    offer_to_one("10,000 quiet keys", quiet(20), true).await;

    // Slower, since nearly every claim is a call, and six servers share the machine.
    let cluster = Cluster::start();
    let options = RedisOptions::cluster(cluster.ports().into_iter().map(|port| ("127.0.0.1".into(), port)));
    offer("the same in a Cluster, 5,000 a second", &cluster.masters(), options, quiet(5)).await;
}
