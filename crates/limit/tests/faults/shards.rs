//! Many shards behind one address.

use futures_util::future::join_all;
use tollgate_limit::{Algorithm, Batching, Claim, Limit, OnFailure, Rate, RedisOptions};
use tollgate_testkit::{Redis, Twemproxy};

use crate::{Load, Node, PLENTY, RUNTIME, at, quota};

fn every_kind_of_limit_is_exact(options: RedisOptions) {
    let nodes = [(); 2].map(|()| Node::strict(options.clone()));
    let algorithms = [
        quota(5).algorithm().clone(),
        Algorithm::SlidingWindow { rate: Rate { tokens: 5, period: std::time::Duration::from_hours(1) } },
        Algorithm::Concurrency { slots: 5 },
    ];
    let limits = algorithms.map(|algorithm| Limit::new("user", algorithm).unwrap());
    let fair = Limit::new("fair", quota(5).algorithm().clone()).unwrap().fair().unwrap();
    for (number, limit) in limits.into_iter().chain([fair]).enumerate() {
        let all = format!("all-{number}");
        let claims = |user| [Claim::new(&quota(PLENTY), &all), Claim::new(&limit, &format!("用户{{{user}"))];
        let claims: Vec<_> = (0..400).map(|request| claims(request % 40)).collect();
        let takes = claims.iter().enumerate().map(|(request, claims)| nodes[request / 200].0.take(claims));
        let admissions = RUNTIME.block_on(join_all(takes));
        assert_eq!(admissions.iter().filter(|admission| admission.passed()).count(), 200);
        nodes[1].charged(&all);
        assert_eq!(nodes[0].charged(&all), 200, "a refusal gives the other charge back");
    }
    let spring = Limit::new("route", Algorithm::SpringBucket { per_second: 1, burst: 1000 }).unwrap();
    let passes =
        |node: &Node| RUNTIME.block_on(node.0.take(&[Claim::new(&spring, "key").cost(900)])).passed();
    assert_eq!(nodes.each_ref().map(passes), [true, false]);
    let status = nodes[0].0.status();
    assert_eq!((status.batching, status.degraded_claims), (Some(Batching::PerKey), 0));
}

#[test]
fn a_proxy_that_runs_a_script_on_its_first_keys_shard_is_detected() {
    let proxy = Twemproxy::start();
    every_kind_of_limit_is_exact(RedisOptions::new("127.0.0.1", proxy.port()));
    assert!(proxy.servers().iter().all(|server| server.keys().concat().contains(":user:")));
}

#[test]
fn a_server_that_refuses_keys_of_different_slots_is_detected() {
    let redis = Redis::start_with_every_slot();
    every_kind_of_limit_is_exact(at(&redis));
}

#[test]
fn what_passed_while_a_proxys_shards_were_frozen_is_written_back() {
    let proxy = Twemproxy::start();
    let node = Node::new(RedisOptions::new("127.0.0.1", proxy.port()), OnFailure::Local);
    let load = Load::start(std::slice::from_ref(&node), "key");
    proxy.servers().iter().for_each(Redis::freeze);
    load.await_passes();
    proxy.servers().iter().for_each(Redis::thaw);
    load.await_passes();
    let (passed, failed) = load.stop();
    assert_eq!((node.charged("key"), failed), (passed, 0));
}
