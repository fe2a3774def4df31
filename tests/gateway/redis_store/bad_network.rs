//! Three gateways on default settings, with a relay that delays, stalls or cuts their way to Redis.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tollgate_testkit::Relay;

use crate::support::*;

const LIMITS: &str = "tollgate.workers: 2
tollgate.limits:
  quota: {key: '{query.key}', rate: 300/day, algorithm: fixed-window}
  ledger: {rate: 1/day, burst: 1000000}
  rate: {key: '{query.key}', rate: 20/s, burst: 40}
  slots: {concurrency: 20}\n";

struct Fleet {
    nodes: [Node; 3],
    relay: Relay,
    _servers: (Redis, Upstream),
}

impl Fleet {
    fn start() -> Self {
        Self::with("")
    }

    fn with(settings: &str) -> Self {
        let (redis, upstream) = (Redis::start(), Upstream::start());
        let relay = Relay::to(redis.port());
        let filters =
            [("quota", "Limit=quota"), ("ledger", "Limit=ledger"), ("inside", "'Limit=ledger,rate,slots'")];
        let store = format!("spring.data.redis: {{host: 127.0.0.1, port: {}}}\n", relay.port());
        let nodes =
            [(); 3].map(|()| Node::start(&[LIMITS, settings, &store, &routes(&upstream, &filters)].concat()));
        nodes.iter().for_each(|node| node.await_metric("tollgate_store_nodes 3"));
        Self { nodes, relay, _servers: (redis, upstream) }
    }

    /// Waits until every node has Redis again, and has written all that it decided alone.
    fn await_recovery(&self) {
        for node in &self.nodes {
            node.await_metric("tollgate_store_degraded 0");
            node.await_metric("tollgate_store_unwritten_buckets 0");
        }
    }

    /// What a route's tightest limit has left after one more request.
    fn remaining(&self, node: usize, target: &str) -> usize {
        let header = self.nodes[node].get(target).send().header("ratelimit");
        header.split(';').find_map(|part| part.strip_prefix("r=")?.parse().ok()).unwrap()
    }

    /// One client saturates a quota, and another keeps to three quarters of its rate on one node.
    fn holds_its_limits(&self, weather: impl Fn(&Relay) + Sync) {
        let is_over = AtomicBool::new(false);
        let statuses = at_once(14, |client| {
            let (node, target, count, pause) = match client {
                0 => return repeat_until(&is_over, || weather(&self.relay)),
                1 => (0, "/inside?key=pinned", 100, 66),
                _ => (client % 3, "/quota?key=a", 50, 50),
            };
            let call = |_| {
                let_time_pass(Duration::from_millis(pause));
                self.nodes[node].get(target).status()
            };
            let statuses: Vec<_> = (0..count).map(call).collect();
            is_over.fetch_or(client == 1, Relaxed);
            statuses
        });
        self.relay.delay(None);
        let passes = |statuses: &[u16]| statuses.iter().filter(|&&status| status == 200).count();
        let (inside, quota) = (passes(&statuses[1]), passes(&statuses[2..].concat()));
        assert!(
            (297..=315).contains(&quota) && inside >= 99,
            "{quota} of a quota of 300, {inside} of 100 in the limit"
        );
        assert!(self.nodes[0].log().contains("did not answer within the timeout"));
        self.await_recovery();
        assert_eq!(self.remaining(1, "/ledger"), 1_000_000 - inside - 1);
    }
}

fn repeat_until(is_over: &AtomicBool, step: impl Fn()) -> Vec<u16> {
    while !is_over.load(Relaxed) {
        step();
        let_time_pass(Duration::from_millis(700));
    }
    Vec::new()
}

#[test]
fn limits_hold_under_jitter_around_the_timeout() {
    Fleet::start().holds_its_limits(|relay| relay.delay(Some(80..150)));
}

#[test]
fn limits_hold_through_short_stalls() {
    Fleet::start().holds_its_limits(|relay| {
        relay.stall(true);
        let_time_pass(Duration::from_millis(300));
        relay.stall(false);
    });
}

#[test]
fn each_outage_gives_a_node_its_share_of_what_was_left() {
    // An idle worker reconnects at its next claim, which on a busy machine outlasts the default timeout.
    let fleet = Fleet::with("tollgate.redis.timeout: 10s\n");
    let mut left = fleet.remaining(0, "/quota?key=a");
    for _ in 0..3 {
        fleet.relay.cut(true);
        let passed = fleet.nodes[0].get("/quota?key=a").passes(120);
        assert!((left / 3 - 1..=left / 3 + 1).contains(&passed), "{passed} of {left}");
        fleet.relay.cut(false);
        fleet.await_recovery();
        // For this long after an outage, a node that has spent its share keeps to it.
        let_time_pass(Duration::from_secs(1));
        assert_eq!(fleet.remaining(1, "/quota?key=a"), left - passed - 1);
        left = fleet.remaining(0, "/quota?key=a");
    }
}

#[test]
fn a_client_that_kept_to_its_rate_through_an_outage_owes_nothing() {
    let fleet = Fleet::start();
    fleet.relay.cut(true);
    for node in fleet.nodes.iter().cycle().take(75) {
        assert_eq!(node.get("/inside?key=steady").status(), 200);
        let_time_pass(Duration::from_millis(66));
    }
    fleet.relay.cut(false);
    eventually("Redis is back", PATIENCE, || {
        fleet.nodes.iter().all(|node| node.log().contains("answers again"))
    });
    assert_eq!(fleet.remaining(0, "/ledger"), 1_000_000 - 76);
    assert_eq!(fleet.nodes[0].get("/inside?key=steady").passes(39), 39);
}
