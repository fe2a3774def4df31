//! Redis as production runs it, set up by Spring's keys.

mod bad_network;
mod outages;
mod topologies;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::support::*;

const QUOTA: usize = 1_000_000;

/// `/few` allows each key 6 requests, `/many` allows `QUOTA`, and `/strict` is `/few` that only Redis may decide.
fn start(upstream: &Upstream, store: &str) -> Tollgate {
    let limits = format!(
        "tollgate.limits:
  few: {{key: '{{query.key}}', rate: 1/day, burst: 6}}
  many: {{key: '{{query.key}}', rate: 1/day, burst: {QUOTA}}}
  strict: {{key: '{{query.key}}', rate: 1/day, burst: 6, on-store-failure: deny}}\n"
    );
    let routes =
        routes(upstream, &[("few", "Limit=few"), ("many", "Limit=many"), ("strict", "Limit=strict")]);
    Tollgate::start(&[&limits, &routes, store].concat())
}

/// Waits until every node has Redis decide this key, and returns how many of ten requests to each pass.
fn passes_when_shared(nodes: &[Tollgate], key: &str) -> usize {
    let decide = |node: &Tollgate| {
        let mut status = 0;
        eventually("Redis decides", PATIENCE, || {
            status = node.get(&format!("/strict?key={key}")).status();
            status != 503
        });
        status
    };
    nodes.iter().cycle().take(10 * nodes.len()).filter(|node| decide(node) == 200).count()
}

/// Runs `fault` while clients call every node, each of which must get 200. Returns how many calls they made.
fn under_load(nodes: &[Tollgate], fault: impl FnOnce(&dyn Fn())) -> usize {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (is_over, calls) = (&AtomicBool::new(false), &AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let _stop = Stop(is_over);
        for node in nodes {
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    assert_eq!(node.get("/many?key=load").status(), 200);
                    calls.fetch_add(1, Relaxed);
                    let_time_pass(Duration::from_millis(5));
                }
            });
        }
        let let_some_pass = || {
            let before = calls.load(Relaxed);
            eventually("the load goes on", PATIENCE, || calls.load(Relaxed) > before + 30);
        };
        let_some_pass();
        fault(&let_some_pass);
        let_some_pass();
    });
    calls.load(Relaxed)
}

/// What the load has been charged so far.
fn charged(node: &Tollgate) -> usize {
    let header = node.get("/many?key=load").send().header("ratelimit");
    QUOTA - 1 - header.split(';').find_map(|part| part.strip_prefix("r=")?.parse::<usize>().ok()).unwrap()
}
