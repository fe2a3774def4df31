//! Runs one lane's calls, and tells of each that fails whether it may have run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use redis::{ErrorKind, ServerErrorKind};
use tokio::time::{sleep, timeout};
use tollgate_outbound::Throttle;

use super::RedisOptions;
use super::connection::{Connection, SendError};
use super::errors::{classify, is_reply};
use super::key::{self, Keys};
use super::options::Topology;
use super::probe::probe;
use super::router::{MAX_REDIRECTIONS, Router};
use super::script::Request;
use crate::claim::Bucket;
use crate::remote::{Call, Failure, Fault, LOG_INTERVAL, Reply, Transport};
use crate::{Batching, Clock, StoreError};

const TRY_AGAIN_PAUSE: Duration = Duration::from_millis(5);

pub(crate) struct Link {
    settings: Arc<Settings>,
    router: Router,
    /// What the last connection was found to allow.
    batching: Mutex<Option<Batching>>,
}

/// What all of a store's links share.
struct Settings {
    keys: Keys,
    /// The most that a call could hold, if the server allows it.
    wanted: Batching,
    timeout: Duration,
    /// Set in tests, which tell Redis the time.
    clock: Option<Arc<dyn Clock>>,
    script_loss: Throttle,
}

impl Link {
    pub(crate) fn new(options: RedisOptions, clock: Option<Arc<dyn Clock>>) -> Result<Self, StoreError> {
        let wanted = match options.topology {
            _ if options.per_key => Batching::PerKey,
            Topology::Cluster(_) => Batching::PerShard,
            _ => Batching::PerServer,
        };
        let (keys, timeout) = (Keys::new(&options.prefix), options.tuning.timeout);
        let settings = Settings { keys, wanted, timeout, clock, script_loss: Throttle::every(LOG_INTERVAL) };
        Ok(Self { settings: Arc::new(settings), router: Router::new(options)?, batching: Mutex::default() })
    }

    async fn connect_to(&self, shard: u16) -> Result<Batching, Fault> {
        let Self { settings, router, .. } = self;
        let master = router.find_master(shard).await?;
        let slots = if router.is_cluster() { &router.shard_ends(shard)[..] } else { &[] };
        let mut server = router.dialler.server(&master).await.map_err(|error| classify(&error))?;
        let batching = probe(&mut server, &settings.keys, settings.wanted, slots).await?;
        *self.batching.lock() = Some(batching);
        router.install(Arc::new(Connection::new(master, server)));
        Ok(batching)
    }

    async fn evaluate(
        &self,
        connection: &Connection,
        call: &Call,
        request: &Request<'_>,
        asking: bool,
    ) -> Result<Vec<Vec<u8>>, SendError> {
        let has_run = &connection.has_run[call.batching as usize];
        let had_run = has_run.load(Relaxed);
        let reply = match connection.send(&request.by_hash(), asking).await {
            Err(SendError::Failed(error)) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                // Behind a proxy, each shard has to be sent the script once.
                if had_run && call.batching != Batching::PerKey && self.settings.script_loss.is_due() {
                    tracing::info!(
                        "Redis at {} did not have the script in its cache, so it was sent again; no count is lost",
                        self.describe()
                    );
                }
                connection.send(&request.in_full(), asking).await
            }
            reply => reply,
        }?;
        has_run.store(true, Relaxed);
        Ok(reply)
    }

    async fn run_alone(&self, call: &Call, request: &Request<'_>) -> Result<Vec<Vec<u8>>, Failure> {
        let connection = self.router.current(call.hash_slot).ok_or(Failure::Closed)?;
        self.evaluate(&connection, call, request, false).await.map_err(|error| match error {
            // A proxy answers with an error when it has lost its own connection, and the call may have run.
            SendError::Failed(error) if call.batching == Batching::PerKey => match classify(&error) {
                fault @ Fault::Refused(_) if call.record.is_some() => Failure::InDoubt(fault),
                _ => failure(SendError::Failed(error)),
            },
            error => failure(error),
        })
    }

    /// Only a call for one bucket follows redirections: it cannot be served in part.
    async fn run_in_cluster(&self, call: &Call, request: &Request<'_>) -> Result<Vec<Vec<u8>>, Failure> {
        let owner = || self.router.current(call.hash_slot).ok_or(Failure::Closed);
        let (mut connection, mut asking) = (owner()?, false);
        for _ in 0..MAX_REDIRECTIONS {
            let error = match self.evaluate(&connection, call, request, asking).await {
                Err(SendError::Failed(error)) if is_reply(&error) => error,
                result => return result.map_err(failure),
            };
            let is_try_again = error.kind() == ErrorKind::Server(ServerErrorKind::TryAgain);
            match self.router.redirection(&error, &connection) {
                _ if call.batching == Batching::PerShard => {
                    self.router.mark_map_stale();
                    return Err(Failure::Scattered);
                }
                // While its slot moves, a bucket and its record may be on different servers.
                _ if is_try_again && call.record.is_some() => return Err(Failure::Scattered),
                _ if is_try_again => {
                    sleep(TRY_AGAIN_PAUSE).await;
                    (connection, asking) = (owner()?, false);
                }
                Some(target) => {
                    (connection, asking) = (self.router.node(&target).await.map_err(Failure::NotRun)?, true);
                }
                None => return Err(Failure::NotRun(classify(&error))),
            }
        }
        Err(Failure::NotRun(Fault::Refused("one redirection after another; a slot is moving".into())))
    }
}

fn failure(error: SendError) -> Failure {
    match error {
        SendError::Closed => Failure::Closed,
        SendError::Failed(error) if is_reply(&error) => Failure::NotRun(classify(&error)),
        SendError::Failed(error) => Failure::InDoubt(classify(&error)),
    }
}

impl Transport for Link {
    fn describe(&self) -> String {
        self.router.dialler.topology().to_string()
    }

    fn fork(&self) -> Arc<dyn Transport> {
        Arc::new(Self {
            settings: self.settings.clone(),
            router: self.router.fork(),
            batching: Mutex::default(),
        })
    }

    fn batching(&self) -> Batching {
        self.batching.lock().unwrap_or(self.settings.wanted)
    }

    fn hash_slot(&self, bucket: &Bucket) -> u16 {
        key::slot(&self.settings.keys.of(bucket, true).0)
    }

    fn shard(&self, slot: u16) -> u16 {
        self.router.shard(slot)
    }

    fn connect(&self, shard: u16) -> BoxFuture<'_, Result<Batching, Fault>> {
        let attempt =
            timeout(self.router.dialler.connect_timeout() + self.settings.timeout, self.connect_to(shard));
        Box::pin(async { attempt.await.unwrap_or(Err(Fault::Timeout)) })
    }

    fn is_map_stale(&self) -> bool {
        self.router.is_map_stale()
    }

    fn refresh(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.router.refresh_map())
    }

    fn run<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let Settings { keys, clock, .. } = &*self.settings;
            let request = Request::new(call, keys, clock.as_ref().map(|clock| clock.now_micros()));
            let reply = match self.router.dialler.topology() {
                Topology::Cluster(_) => self.run_in_cluster(call, &request).await?,
                _ => self.run_alone(call, &request).await?,
            };
            let stray = || {
                Failure::InDoubt(Fault::Unreachable("a reply was not for the call that it answered".into()))
            };
            request.read(&reply).ok_or_else(stray)
        })
    }
}
