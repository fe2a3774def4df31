//! A keyed decision in memory, beside the `governor` crate's with its default store and clock.

#![allow(clippy::unwrap_used, missing_docs, reason = "a benchmark")]

use std::hint::black_box;
use std::num::NonZeroU32;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use governor::{Quota, RateLimiter};
use tollgate_limit::{Algorithm, Limit, Limiter, Rate, Store};

fn keyed(criterion: &mut Criterion) {
    // With one token a minute, buckets stay in use, and either never run out or are empty at once.
    for (name, count, burst) in [
        ("1 key, passing", 1, 200_000_000),
        ("1 key, refused", 1, 1),
        ("10,000 keys, passing", 10_000, 200_000_000),
        ("1,000,000 keys, passing", 1_000_000, 200_000_000),
    ] {
        let mut keys: Vec<String> = (0..count).map(|number| format!("user-{number:011}")).collect();
        let limit =
            Limit::new("api", Algorithm::TokenBucket { rate: Rate::per_minute(1), burst: burst.into() });
        let ours = Limiter::new(Store::memory(), limit.unwrap());
        let ours = |key: &String| {
            let attempt = pin!(ours.try_acquire(key, 1));
            matches!(attempt.poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(Ok(_)))
        };
        let quota = Quota::per_minute(NonZeroU32::MIN).allow_burst(NonZeroU32::new(burst).unwrap());
        let theirs = RateLimiter::keyed(quota);
        let theirs = |key: &String| theirs.check_key(key).is_ok();
        assert!(keys.iter().all(|key| ours(key) && theirs(key)));
        // Clients do not come back in the order in which they first came.
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        let keys: Vec<String> = keys.to_vec();

        let mut group = criterion.benchmark_group(name);
        group.warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(3));
        let mut turns = keys.iter().cycle();
        group.bench_function("tollgate", |bencher| bencher.iter(|| ours(black_box(turns.next().unwrap()))));
        group.bench_function("governor", |bencher| bencher.iter(|| theirs(black_box(turns.next().unwrap()))));
        group.finish();
    }
}

criterion_group!(benches, keyed);
criterion_main!(benches);
