//! The Redis store under load while real servers fail, counting what it admits.

#![allow(clippy::unwrap_used, reason = "a panic fails the test")]

mod access;
mod cluster;
mod commands;
mod outages;
mod sentinel;
mod shards;
mod slow;
mod tls;

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tollgate_limit::{Algorithm, Claim, Limit, OnFailure, Outcome, Rate, RedisOptions, Store};
use tollgate_testkit::{Redis, eventually};

const PATIENCE: Duration = Duration::from_secs(60);
/// For tests that wait it out, yet long enough that a busy machine does not pass for a frozen Redis.
const TIMEOUT: Duration = Duration::from_secs(2);
/// A burst that no test's load gets through.
const PLENTY: u64 = 1_000_000;

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// Runs the stores, while each test's own thread blocks.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tracing_subscriber::fmt().with_writer(|| Log).init();
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
});

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The log lines about the Redis on this port that contain `text`.
fn logged(port: u16, text: &str) -> Vec<String> {
    let (log, address) = (String::from_utf8(LOG.lock().clone()).unwrap(), format!("127.0.0.1:{port}"));
    log.lines().filter(|line| line.contains(&address) && line.contains(text)).map(Into::into).collect()
}

fn at(redis: &Redis) -> RedisOptions {
    RedisOptions::new("127.0.0.1", redis.port())
}

fn loopback(ports: Vec<u16>) -> impl Iterator<Item = (String, u16)> {
    ports.into_iter().map(|port| ("127.0.0.1".into(), port))
}

/// Its refill is too slow to count.
fn quota(burst: u64) -> Limit {
    let rate = Rate { tokens: 1, period: Duration::from_hours(24) };
    Limit::new("quota", Algorithm::TokenBucket { rate, burst }).unwrap()
}

#[derive(Clone)]
struct Node(Store);

impl Node {
    fn new(options: RedisOptions, policy: OnFailure) -> Self {
        let _inside = RUNTIME.enter();
        Self(Store::builder().on_failure(policy).redis(options.timeout(TIMEOUT)).unwrap())
    }

    /// A node that has reached Redis, and admits only what Redis paid for.
    fn strict(options: RedisOptions) -> Self {
        let node = Self::new(options, OnFailure::Deny);
        node.await_redis("key");
        node
    }

    fn outcome(&self, claim: Claim) -> Outcome {
        RUNTIME.block_on(self.0.take(&[claim])).receipts()[0].decision().outcome
    }

    fn passes(&self, limit: &Limit, key: &str, times: usize) -> usize {
        (0..times).filter(|_| self.outcome(Claim::new(limit, key)) == Outcome::Passed).count()
    }

    fn remaining(&self, limit: &Limit, key: &str) -> Option<u64> {
        RUNTIME.block_on(self.0.peek(limit, key)).ok().map(|decision| decision.remaining)
    }

    /// What Redis has charged to a key of the load.
    fn charged(&self, key: &str) -> u64 {
        self.await_redis(key);
        eventually("the journal is written", PATIENCE, || self.0.status().unwritten_buckets == 0);
        PLENTY - self.remaining(&quota(PLENTY), key).unwrap()
    }

    #[track_caller]
    fn await_redis(&self, key: &str) {
        eventually("the node uses Redis", PATIENCE, || self.remaining(&quota(PLENTY), key).is_some());
    }

    #[track_caller]
    fn await_fault(&self, text: &str) {
        eventually(&format!("the fault says {text:?}"), PATIENCE / 2, || {
            self.0.status().fault.is_some_and(|fault| fault.contains(text))
        });
    }
}

/// Clients that claim from one key of `quota(PLENTY)` every few milliseconds.
struct Load {
    counts: Arc<Counts>,
    clients: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Counts {
    passed: AtomicU64,
    failed: AtomicU64,
    stop: std::sync::atomic::AtomicBool,
}

const CLIENTS_PER_NODE: u64 = 4;

impl Load {
    fn start(nodes: &[Node], key: &str) -> Self {
        let counts = Arc::new(Counts::default());
        let client = |node: &Node| {
            let (store, counts, claims) = (node.0.clone(), counts.clone(), [Claim::new(&quota(PLENTY), key)]);
            RUNTIME.spawn(async move {
                while !counts.stop.load(Ordering::Relaxed) {
                    let count =
                        if store.take(&claims).await.passed() { &counts.passed } else { &counts.failed };
                    count.fetch_add(1, Ordering::Relaxed);
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            })
        };
        let clients = (0..CLIENTS_PER_NODE).flat_map(|_| nodes.iter().map(client)).collect();
        let load = Self { counts, clients };
        load.await_passes();
        load
    }

    fn passed(&self) -> u64 {
        self.counts.passed.load(Ordering::Relaxed)
    }

    #[track_caller]
    fn await_more(&self, what: &str, count: &AtomicU64) {
        let before = count.load(Ordering::Relaxed);
        eventually(what, PATIENCE, || count.load(Ordering::Relaxed) >= before + 50);
    }

    #[track_caller]
    fn await_passes(&self) {
        self.await_more("claims pass", &self.counts.passed);
    }

    #[track_caller]
    fn await_failures(&self) {
        self.await_more("claims fail", &self.counts.failed);
    }

    /// Returns the claims that passed and those that did not.
    fn stop(mut self) -> (u64, u64) {
        self.counts.stop.store(true, Ordering::Relaxed);
        self.clients.drain(..).for_each(|client| RUNTIME.block_on(client).unwrap());
        (self.passed(), self.counts.failed.load(Ordering::Relaxed))
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.clients.iter().for_each(JoinHandle::abort);
    }
}
