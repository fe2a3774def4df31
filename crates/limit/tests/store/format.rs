//! What is kept in Redis. Users' data depends on it: see docs/stored-format.md.

use jiff::tz::TimeZone;
use tollgate_limit::{Algorithm, Claim, Rate, Store, Window};
use tollgate_testkit::Redis;

use crate::{Fleet, bucket, limit, millis, options, per_day, until};

fn bytes(hex: &str) -> Vec<u8> {
    let words = hex.split_whitespace().map(|word| u64::from_str_radix(word, 16).unwrap());
    words.flat_map(u64::to_be_bytes).collect()
}

#[tokio::test]
async fn state_in_format_v1_opens() {
    let fleet = Fleet::on_redis();
    let (rate, zone) = (Rate::per_minute(10), TimeZone::UTC);
    for (key, value, algorithm, remaining) in [
        // 3 whole tokens and a half, 3 s ago.
        (
            "tb",
            "0000000000000840 000000000000e03f 00e5aaa15c941943",
            Algorithm::TokenBucket { rate, burst: 10 },
            4,
        ),
        (
            "lb",
            "0000000000000840 000000000000e03f 00e5aaa15c941943",
            Algorithm::LeakyBucket { rate, burst: 10 },
            4,
        ),
        // 3 counted, 3 s ago.
        (
            "fw",
            "0000000000000840 00e5aaa15c941943",
            Algorithm::FixedWindow { quota: 10, window: Window::Month, zone },
            7,
        ),
        // 3 counted 60 s ago, and 2 more 3 s ago.
        (
            "sw",
            "00e413945c941943 0000000000000840 00e5aaa15c941943 0000000000000040",
            Algorithm::SlidingWindow { rate },
            8,
        ),
    ] {
        let key = format!("tollgate:v1:{key}:api:user%3A7");
        redis::cmd("SET").arg(&key).arg(bytes(value)).exec(&mut fleet.redis().connection()).unwrap();
        assert_eq!(fleet.remaining(&limit("api", algorithm), "user:7").await, remaining, "{key}");
    }
    fleet.redis().query::<()>(&["ZADD", "tollgate:v1:cc:api:k", "1800000008000000", "12345678"]);
    assert_eq!(fleet.remaining(&limit("api", Algorithm::Concurrency { slots: 2 }), "k").await, 1);
}

#[tokio::test]
async fn a_bucket_is_written_in_format_v1() {
    let fleet = Fleet::on_redis();
    fleet.decide(Claim::new(&bucket("api", per_day(1), 4), "alice")).await;
    let stored: Vec<u8> = fleet.redis().query(&["GET", "tollgate:v1:tb:api:alice"]);
    assert_eq!(stored, bytes("0000000000000840 0000000000000000 000062a25c941943"));
}

#[tokio::test]
async fn a_value_that_is_not_a_bucket_reads_as_a_full_one() {
    let fleet = Fleet::on_redis();
    fleet.redis().query::<()>(&["SET", "tollgate:v1:tb:api:text", "hello"]);
    fleet.redis().query::<()>(&["LPUSH", "tollgate:v1:tb:api:list", "hello"]);
    for key in ["text", "list"] {
        assert_eq!(fleet.passes(&[Claim::new(&bucket("api", per_day(1), 2), key)], 4).await, 2);
    }
}

#[tokio::test]
async fn springs_keys_are_read_and_written_as_spring_does() {
    let fleet = Fleet::on_redis();
    for (route, stem) in [("orders", "request_rate_limiter.{orders.a b}"), ("", "request_rate_limiter.{a b}")]
    {
        let (tokens, timestamp) = (format!("{stem}.tokens"), format!("{stem}.timestamp"));
        fleet.redis().query::<()>(&["MSET", &tokens, "3", &timestamp, "1799999998"]);
        fleet.clock.advance(millis(400));
        let spring = limit(route, Algorithm::SpringBucket { per_second: 2, burst: 10 });
        assert_eq!(fleet.decide(Claim::new(&spring, "a b")).await.remaining, 6);
        assert_eq!(fleet.redis().query::<[String; 2]>(&["MGET", &tokens, &timestamp]), ["6", "1800000000"]);
    }
}

#[tokio::test]
async fn prefixes_and_databases_keep_deployments_apart() {
    let redis = Redis::start();
    let claims = [Claim::new(&bucket("api", per_day(1), 1), "key")];
    for options in [options(&redis), options(&redis).prefix("shop"), options(&redis).database(3)] {
        let store = Store::builder().redis(options).unwrap();
        assert_eq!([store.take(&claims).await.passed(), store.take(&claims).await.passed()], [true, false]);
    }
    assert!(redis.keys().contains(&"shop:v1:tb:api:key".to_owned()));
}

#[tokio::test]
async fn a_key_lives_until_its_bucket_would_be_full() {
    let redis = Redis::start();
    let store = Store::builder().redis(options(&redis)).unwrap();
    assert!(store.take(&[Claim::new(&bucket("api", per_day(24), 10), "key").cost(3)]).await.passed());
    let life: u64 = redis.query(&["TTL", "tollgate:v1:tb:api:key"]);
    assert!((3 * 3600 - 60..=3 * 3600).contains(&life), "{life} s");
}

#[tokio::test]
async fn after_silence_no_key_is_left() {
    let (redis, rate) = (Redis::start(), Rate::per_second(4));
    let store = Store::builder().redis(options(&redis)).unwrap();
    for algorithm in [
        Algorithm::TokenBucket { rate, burst: 2 },
        Algorithm::SteppedBucket { rate, burst: 2, anchor: None },
        Algorithm::SpringBucket { per_second: 4, burst: 1 },
        Algorithm::Shaper { rate, queue: 2 },
        Algorithm::SlidingWindow { rate },
        Algorithm::FixedWindow { quota: 2, window: Window::Every(rate.period), zone: TimeZone::UTC },
        Algorithm::Concurrency { slots: 2 },
    ] {
        let claims = [Claim::new(&limit(&format!("{algorithm:?}"), algorithm), "key").max_wait(millis(300))];
        let admissions = futures_util::future::join_all((0..6).map(|_| store.reserve(&claims))).await;
        assert!(admissions[0].passed());
        for key in redis.keys() {
            assert_ne!(redis.query::<i64>(&["PTTL", &key]), -1, "{key} never expires");
        }
    }
    drop(store);
    until("every key has expired", async || redis.keys().is_empty()).await;
}
