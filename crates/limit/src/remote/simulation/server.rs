//! A stand-in for Redis and the network. It decides with the Rust twins of the script.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::claim::Bucket;
use crate::clock::SteadyClock;
use crate::remote::{Call, CallStep, Fault, Reply, Transport, Tuning, lease_of};
use crate::rule::{State, Verb, Verdict};
use crate::{Clock, OnFailure, Store};

const EPOCH: Duration = Duration::from_secs(1_800_000_000);

/// How calls travel.
#[derive(Debug, Clone, Default)]
pub(super) struct Network {
    /// Each way, in milliseconds.
    pub(super) delay: (u64, u64),
    /// The chance that a call runs and its reply never comes.
    pub(super) loss: f64,
    pub(super) down: bool,
    /// Whether each limit is in a slot of its own.
    pub(super) cluster: bool,
}

pub(super) struct Server {
    pub(super) network: Network,
    /// The most operations that were ever on their way at once.
    pub(super) busiest: usize,
    in_flight: usize,
    rng: Rng,
    clock: SteadyClock,
    states: BTreeMap<(String, String), State>,
    /// When each held slot's lease ends, by limit.
    slots: BTreeMap<String, BTreeMap<u64, f64>>,
}

impl Server {
    pub(super) fn new(seed: u64, network: Network) -> Arc<Mutex<Self>> {
        let (rng, clock) = (Rng::with_seed(seed), SteadyClock::starting_at(EPOCH));
        let (states, slots) = Default::default();
        Arc::new(Mutex::new(Self { network, busiest: 0, in_flight: 0, rng, clock, states, slots }))
    }

    fn run(&mut self, call: &Call) -> Reply {
        let now = self.clock.now_micros() as f64;
        let name = |bucket: &Bucket| (bucket.limit.name().to_owned(), bucket.key.to_string());
        let mut states: Vec<_> =
            call.buckets.iter().map(|bucket| self.states.remove(&name(bucket))).collect();
        let mut verdicts = Vec::new();
        for group in call.steps.split_inclusive(|step| step.last) {
            let (before, mut blocked) = ((group.len() > 1).then(|| states.clone()), false);
            for step in group {
                let rule = step.limit.rule();
                let verdict = match step.limit.is_concurrency() {
                    true => self.run_on_slots(step, now),
                    false => {
                        rule.apply(states[step.bucket].get_or_insert_with(|| rule.fresh(now)), step.verb, now)
                    }
                };
                blocked |= verdict.refused && !step.advisory;
                verdicts.push(verdict);
            }
            states = before.filter(|_| blocked).unwrap_or(states);
        }
        for (bucket, state) in call.buckets.iter().zip(&states) {
            self.states.extend(state.clone().map(|state| (name(bucket), state)));
        }
        Reply { now, verdicts, states }
    }

    fn run_on_slots(&mut self, step: &CallStep, now: f64) -> Verdict {
        let (held, slots) =
            (self.slots.entry(step.limit.name().into()).or_default(), step.limit.rule().burst);
        if held.len() < 1000 || step.verb == Verb::Peek {
            held.retain(|_, until| *until > now);
        }
        let refused = matches!(step.verb, Verb::Enter { .. }) && held.len() as f64 >= slots;
        match step.verb {
            Verb::Enter { slot, .. } | Verb::Renew { slot } if !refused => {
                held.insert(slot as u64, now + lease_of(&step.limit));
            }
            Verb::Leave { slot } => _ = held.remove(&(slot as u64)),
            _ => {}
        }
        Verdict { refused, remaining: slots - held.len() as f64, ..Verdict::default() }
    }
}

/// A gateway process: the real store on a simulated wire, with a clock that is up to a minute off.
pub(super) struct Node {
    pub(super) store: Store,
    dead: Arc<AtomicBool>,
}

impl Node {
    pub(super) fn start(server: &Arc<Mutex<Server>>, rng: &mut Rng, policy: OnFailure) -> Self {
        let dead = Arc::new(AtomicBool::new(false));
        let wire = Box::new(Wire { server: server.clone(), dead: dead.clone() });
        let clock = SteadyClock::starting_at(
            EPOCH - Duration::from_mins(1) + Duration::from_millis(rng.u64(..120_000)),
        );
        let builder = Store::builder().clock(clock).on_failure(policy);
        Self { store: builder.assemble(Some((wire, Tuning::default())), [(); 3].map(|()| rng.u64(..))), dead }
    }
}

/// Dropping a node is a crash: nothing more of it reaches the server.
impl Drop for Node {
    fn drop(&mut self) {
        self.dead.store(true, Ordering::Relaxed);
    }
}

struct Wire {
    server: Arc<Mutex<Server>>,
    dead: Arc<AtomicBool>,
}

impl Wire {
    async fn travel(&self) {
        let delay = {
            let server = &mut *self.server.lock();
            server.rng.u64(server.network.delay.0..=server.network.delay.1)
        };
        sleep(Duration::from_millis(delay)).await;
    }
}

impl Transport for Wire {
    fn describe(&self) -> String {
        "simulation".into()
    }

    fn slot(&self, bucket: &Bucket) -> u16 {
        if self.server.lock().network.cluster { bucket.limit.name().bytes().map(u16::from).sum() } else { 0 }
    }

    fn shard(&self, _: u16) -> u16 {
        0
    }

    fn max_flights(&self) -> usize {
        if self.server.lock().network.cluster { 256 } else { 2 }
    }

    fn connect(&self) -> BoxFuture<'_, Result<(), Fault>> {
        Box::pin(async { Ok(()) })
    }

    fn run<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply, Fault>> {
        Box::pin(async move {
            if self.dead.load(Ordering::Relaxed) || self.server.lock().network.down {
                return std::future::pending().await;
            }
            self.server.lock().in_flight += call.steps.len();
            self.travel().await;
            let (reply, lost) = {
                let server = &mut *self.server.lock();
                server.busiest = server.busiest.max(server.in_flight);
                server.in_flight -= call.steps.len();
                (server.run(call), server.rng.f64() < server.network.loss)
            };
            if lost {
                return std::future::pending().await;
            }
            self.travel().await;
            Ok(reply)
        })
    }

    fn probe_key(&self, _: &Bucket) -> String {
        "any".into()
    }
}
