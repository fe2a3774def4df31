//! Redis Cluster.

use tollgate_limit::{Algorithm, Batching, Claim, Limit, OnFailure, Outcome, RedisOptions};
use tollgate_testkit::Cluster;

use crate::{Load, Node, PLENTY, RUNTIME, at, loopback, quota};

fn options(cluster: &Cluster) -> RedisOptions {
    RedisOptions::cluster(loopback(cluster.ports()))
}

fn stored(key: &str) -> String {
    format!("tollgate:v1:tb:quota:{key}")
}

/// A key whose bucket is on another shard than that of `key`.
fn elsewhere(cluster: &Cluster, key: &str) -> String {
    let port = |key: &str| cluster.master_of(&stored(key)).port();
    (0..).map(|number| format!("other-{number}")).find(|other| port(other) != port(key)).unwrap()
}

#[test]
fn buckets_spread_over_all_shards_whatever_their_keys() {
    let cluster = Cluster::start();
    let node = Node::strict(options(&cluster).prefix("{app}").database(2));
    for number in 0..150 {
        assert_eq!(node.passes(&quota(1), &format!("{{same}}{number}"), 2), 1);
    }
    assert!(cluster.masters().iter().all(|master| master.keys().len() >= 30));

    let warming = quota(9).warming(std::time::Duration::from_hours(1)).unwrap();
    assert!((0..20).all(|number| node.passes(&warming, &format!("{{cold}}{number}"), 2) == 1));

    for (route, key) in [("route", "a}{b"), ("", "plain"), ("", ""), ("", "}x")] {
        let spring = Limit::new(route, Algorithm::SpringBucket { per_second: 1, burst: 1000 }).unwrap();
        let claim = Claim::new(&spring, key).cost(1000);
        assert_eq!([node.outcome(claim.clone()), node.outcome(claim)], [Outcome::Passed, Outcome::Refused]);
    }

    let claims = [Claim::new(&quota(PLENTY), "wide"), Claim::new(&quota(3), "narrow")];
    let admissions = RUNTIME.block_on(futures_util::future::join_all((0..20).map(|_| node.0.take(&claims))));
    assert_eq!(admissions.iter().filter(|admission| admission.passed()).count(), 3);
    assert_eq!(node.charged("wide"), 3, "a charge in another slot is given back");

    let lone = Node::new(at(cluster.masters()[0]), OnFailure::Deny);
    (0..20).for_each(|key| _ = lone.outcome(Claim::new(&quota(1), &key.to_string())));
    assert!(!crate::logged(cluster.ports()[0], "needs the cluster settings").is_empty());
}

#[test]
fn resharding_loses_no_claim_and_no_count() {
    let cluster = Cluster::start();
    let node = Node::strict(options(&cluster));
    let load = Load::start(std::slice::from_ref(&node), "key");
    for _ in 0..3 {
        cluster.reshard_with(&stored("key"), || load.await_passes());
        load.await_passes();
    }
    let (passed, failed) = load.stop();
    assert_eq!((node.charged("key"), failed), (passed, 0));
}

#[test]
fn waiting_claims_share_one_call_for_each_shard_and_stay_exact_while_slots_move() {
    let cluster = Cluster::start();
    let node = Node::strict(options(&cluster));
    let keys: Vec<_> = (0..64).map(|number| format!("user-{number}")).collect();
    let claims: Vec<_> = keys.iter().map(|key| [Claim::new(&quota(PLENTY), key)]).collect();
    let round = || {
        let admissions =
            RUNTIME.block_on(futures_util::future::join_all(claims.iter().map(|it| node.0.take(it))));
        assert!(admissions.iter().all(|admission| admission.passed()));
    };
    round();
    let before = node.0.status().calls;
    (0..20).for_each(|_| round());
    let status = node.0.status();
    assert!(
        status.batching == Some(Batching::PerShard) && status.calls - before <= 20 * 64 / 4,
        "{status:?}"
    );
    for key in &keys[..10] {
        cluster.reshard_with(&stored(key), round);
        round();
    }
    assert!(keys.iter().all(|key| node.charged(key) == 41));
}

#[test]
fn a_node_connects_to_a_shard_whose_lowest_slot_is_moving() {
    let cluster = Cluster::start();
    // This key is in slot 0.
    cluster.reshard_with("3560", || {
        let node = Node::new(options(&cluster), OnFailure::Deny);
        assert!((0..30).all(|key| node.passes(&quota(1), &key.to_string(), 1) == 1));
    });
    assert_eq!(cluster.slot_of("3560"), 0);
}

/// Takes a master away under load. Its buckets must come back on its replica, and the others never notice.
fn fails_over(harm: impl Fn(&Cluster, &str)) {
    let cluster = Cluster::start();
    let (strict, lenient) = (Node::strict(options(&cluster)), Node::new(options(&cluster), OnFailure::Local));
    let (strict_only, other) = (std::slice::from_ref(&strict), elsewhere(&cluster, "key"));
    let (paid, unharmed) = (Load::start(strict_only, "key"), Load::start(strict_only, &other));
    let served = Load::start(std::slice::from_ref(&lenient), "key");

    let replicated = paid.passed();
    harm(&cluster, &stored("key"));
    paid.await_failures();
    let before_recovery = paid.passed();
    paid.await_passes();
    lenient.await_redis("key");

    let (passed, _) = paid.stop();
    assert_eq!(served.stop().1, 0);
    assert!(strict.charged("key") + (before_recovery - replicated) >= passed);
    let (passed, failed) = unharmed.stop();
    assert_eq!((strict.charged(&other), failed), (passed, 0));
    assert_eq!(strict.passes(&quota(3), "key", 2) + lenient.passes(&quota(3), "key", 9), 3);
}

#[test]
fn a_killed_master_affects_only_its_own_buckets() {
    fails_over(Cluster::kill_master_of);
}

#[test]
fn a_frozen_master_affects_only_its_own_buckets() {
    fails_over(|cluster, key| {
        cluster.master_of(key).wait_for_replica();
        cluster.master_of(key).freeze();
    });
}
