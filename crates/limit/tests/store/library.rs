//! The limiter, the tower layer and the stream adaptor, on Tokio's paused clock.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::time::Instant;
use tollgate_limit::{
    Algorithm, InvalidLimit, Limit, LimitLayer, Limiter, MAX_TOKENS, Rate, RedisOptions, RedisTls, Refused,
    Store, StoreError,
};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Fleet, bucket, limit, millis, per_day};

on_both_stores!(try_acquire_takes_what_is_there, a_permit_holds_its_slot);

async fn try_acquire_takes_what_is_there(fleet: Fleet) {
    let limiter = Limiter::new(fleet.store().clone(), bucket("api", Rate::per_second(1), 5));
    assert_eq!(limiter.try_acquire("key", 4).await.unwrap().decision().remaining, 1);
    assert_eq!(limiter.try_acquire("key", 4).await.unwrap_err().decision().retry_after, Some(millis(3000)));
    assert_eq!(limiter.try_acquire("key", u64::MAX).await.unwrap_err().decision().retry_after, None);
    assert!(limiter.try_acquire("other", 4).await.is_ok());
}

async fn a_permit_holds_its_slot(fleet: Fleet) {
    let limiter = Limiter::new(fleet.store().clone(), limit("work", Algorithm::Concurrency { slots: 1 }));
    let permit = limiter.try_acquire("key", 1).await.unwrap();
    assert!(limiter.try_acquire("key", 1).await.is_err());
    drop(permit);
    assert!(limiter.try_acquire("key", 1).await.is_ok());
}

fn ten_a_second() -> Limiter {
    Limiter::new(Store::memory(), bucket("api", Rate::per_second(10), 1))
}

#[tokio::test(start_paused = true)]
async fn acquire_waits_its_turn_or_is_refused_at_once() {
    let (limiter, started) = (ten_a_second().max_wait(millis(250)), Instant::now());
    let attempt = async |_| (limiter.acquire("key", 1).await.is_ok(), started.elapsed().as_millis());
    assert_eq!(join_all((0..4).map(attempt)).await, [(true, 0), (true, 100), (true, 200), (false, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_paced_stream_drops_nothing_and_saves_up_nothing_while_idle() {
    for max_wait in [0, 1000] {
        let started = Instant::now();
        let items =
            stream::iter(0..5).then(|item| tokio::time::sleep(millis(if item == 2 { 1000 } else { 0 })));
        let paced = ten_a_second().max_wait(millis(max_wait)).pace("key", items);
        let times: Vec<_> = paced.map(|()| started.elapsed().as_millis()).collect().await;
        assert_eq!(times, [0, 100, 1100, 1200, 1300]);
    }
}

#[derive(Clone)]
struct Stopwatch(Instant);

impl Service<&'static str> for Stopwatch {
    type Response = u128;
    type Error = Infallible;
    type Future = Ready<Result<u128, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: &'static str) -> Self::Future {
        ready(Ok(self.0.elapsed().as_millis()))
    }
}

#[tokio::test(start_paused = true)]
async fn the_layer_paces_calls_by_key_and_fails_the_excess() {
    let layer = LimitLayer::new(ten_a_second().max_wait(millis(150)), |host: &&str| (*host).to_owned());
    let mut service = layer.layer(Stopwatch(Instant::now()));
    let results = join_all(["a", "a", "b", "a"].map(|host| service.call(host))).await;
    let results: Vec<_> =
        results.into_iter().map(|result| result.map_err(|error| error.is::<Refused>())).collect();
    assert_eq!(results, [Ok(0), Ok(100), Ok(0), Err(true)]);
}

#[test]
fn numbers_that_cannot_work_are_rejected() {
    let error = |rate, burst| Limit::new("api", Algorithm::TokenBucket { rate, burst }).unwrap_err();
    assert_eq!(error(per_day(0), 1), InvalidLimit::ZeroRate);
    assert_eq!(error(Rate { tokens: 1, period: millis(0) }, 1), InvalidLimit::Period);
    assert_eq!(error(per_day(1), MAX_TOKENS + 1), InvalidLimit::TooLarge);
}

#[test]
fn options_that_cannot_work_are_rejected_and_show_no_secret() {
    let options = RedisOptions::from_url("redis://user:secret@127.0.0.1:7000/2").unwrap();
    assert_eq!(format!("{options} {options:?}"), "127.0.0.1:7000 RedisOptions(127.0.0.1:7000)");
    assert!(!RedisOptions::from_url("http://:secret@127.0.0.1").unwrap_err().to_string().contains("secret"));
    assert!(RedisOptions::cluster([]).validate().is_err());
    assert!(options.clone().tls(RedisTls::default().identity("not", "PEM")).validate().is_err());
    assert!(options.clone().tls(RedisTls::default().roots("not PEM")).validate().is_err());
    assert_eq!(Store::builder().redis(options).unwrap_err(), StoreError::NoRuntime);
}
