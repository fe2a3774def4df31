//! A simulated node, and its connections to the server.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use super::server::{EPOCH, Server};
use crate::claim::Bucket;
use crate::clock::SteadyClock;
use crate::remote::{Call, Failure, Fault, Reply, Transport, Tuning};
use crate::{Batching, OnFailure, Store};

/// A gateway process: the real store on a simulated wire, with a clock that is up to a minute off.
pub(super) struct Node {
    pub(super) store: Store,
    process: Arc<Process>,
}

struct Process {
    is_dead: AtomicBool,
    paused_until: Mutex<Instant>,
}

impl Node {
    pub(super) fn start(server: &Arc<Mutex<Server>>, rng: &mut Rng, policy: OnFailure) -> Self {
        let process =
            Arc::new(Process { is_dead: AtomicBool::new(false), paused_until: Mutex::new(Instant::now()) });
        let wire = Arc::new(Wire {
            server: server.clone(),
            process: process.clone(),
            connection: Mutex::default(),
            has_lost_a_call: AtomicBool::new(false),
        });
        let clock = SteadyClock::starting_at(
            EPOCH - Duration::from_mins(1) + Duration::from_millis(rng.u64(..120_000)),
        );
        let builder = Store::builder().clock(clock).on_failure(policy);
        Self {
            store: builder.assemble(Some((wire, Tuning::default())), [(); 3].map(|()| rng.u64(..))),
            process,
        }
    }

    /// None of the store's tasks runs meanwhile, as under SIGSTOP.
    pub(super) fn pause(&self, duration: Duration) {
        *self.process.paused_until.lock() = Instant::now() + duration;
    }

    pub(super) fn is_paused(&self) -> bool {
        Instant::now() < *self.process.paused_until.lock()
    }
}

/// Dropping a node is a crash: nothing more of it reaches the server.
impl Drop for Node {
    fn drop(&mut self) {
        self.process.is_dead.store(true, Ordering::Relaxed);
    }
}

/// A call, when it reaches the server, and where its outcome goes.
type Packet = (Call, Instant, oneshot::Sender<Result<Reply, Failure>>);

struct Wire {
    server: Arc<Mutex<Server>>,
    process: Arc<Process>,
    connection: Mutex<Option<mpsc::UnboundedSender<Packet>>>,
    /// TCP delivers nothing past a gap.
    has_lost_a_call: AtomicBool,
}

async fn thawed(server: &Mutex<Server>) {
    while server.lock().network.frozen {
        sleep(Duration::from_millis(1)).await;
    }
}

/// Delivers in order both ways, as TCP does.
async fn carry(server: Arc<Mutex<Server>>, mut packets: mpsc::UnboundedReceiver<Packet>) {
    let mut returns = Instant::now();
    while let Some((call, arrives, outcome)) = packets.recv().await {
        sleep_until(arrives).await;
        thawed(&server).await;
        let server = &mut *server.lock();
        server.land(call.steps.len());
        if server.rng.f64() < server.network.resets {
            if server.rng.bool() {
                server.run(&call);
            }
            return;
        }
        let (reply, is_lost) = (server.run(&call), server.rng.f64() < server.network.loss);
        returns = returns.max(Instant::now() + server.delay());
        tokio::spawn(async move {
            let mut outcome = outcome;
            if is_lost {
                return outcome.closed().await;
            }
            sleep_until(returns).await;
            let _ = outcome.send(Ok(reply));
        });
    }
}

impl Wire {
    fn is_cut(&self) -> bool {
        self.process.is_dead.load(Ordering::Relaxed) || self.server.lock().network.down
    }
}

impl Transport for Wire {
    fn describe(&self) -> String {
        "simulation".into()
    }

    fn fork(&self) -> Arc<dyn Transport> {
        Arc::new(Self {
            server: self.server.clone(),
            process: self.process.clone(),
            connection: Mutex::default(),
            has_lost_a_call: AtomicBool::new(false),
        })
    }

    fn batching(&self) -> Batching {
        self.server.lock().network.batching
    }

    fn hash_slot(&self, bucket: &Bucket) -> u16 {
        bucket.limit.name().bytes().map(u16::from).sum()
    }

    fn shard(&self, _: u16) -> u16 {
        0
    }

    fn connect(&self, _: u16) -> BoxFuture<'_, Result<Batching, Fault>> {
        Box::pin(async {
            if self.is_cut() {
                sleep(Duration::from_secs(2)).await;
                return Err(Fault::Timeout);
            }
            let delay = self.server.lock().delay();
            sleep(2 * delay).await;
            thawed(&self.server).await;
            let (connection, packets) = mpsc::unbounded_channel();
            tokio::spawn(carry(self.server.clone(), packets));
            *self.connection.lock() = Some(connection);
            self.has_lost_a_call.store(false, Ordering::Relaxed);
            Ok(self.batching())
        })
    }

    fn is_map_stale(&self) -> bool {
        false
    }

    fn refresh(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    fn run<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            if self.is_cut() || self.has_lost_a_call.load(Ordering::Relaxed) {
                self.has_lost_a_call.store(true, Ordering::Relaxed);
                return std::future::pending().await;
            }
            let (outcome, known) = oneshot::channel();
            let arrives = Instant::now() + self.server.lock().take_off(call.steps.len());
            let connection = self.connection.lock().clone().ok_or(Failure::Closed)?;
            connection.send((call.clone(), arrives, outcome)).map_err(|_| Failure::Closed)?;
            known.await.unwrap_or(Err(Failure::InDoubt(Fault::Unreachable("reset".into()))))
        })
    }

    fn spawn(&self, mut task: BoxFuture<'static, ()>) -> tokio::task::JoinHandle<()> {
        let process = self.process.clone();
        tokio::spawn(async move {
            let mut pause = pin!(sleep(Duration::ZERO));
            std::future::poll_fn(|context| {
                let until = *process.paused_until.lock();
                if Instant::now() < until {
                    pause.as_mut().reset(until);
                    std::task::ready!(pause.as_mut().poll(context));
                }
                task.as_mut().poll(context)
            })
            .await;
        })
    }
}
