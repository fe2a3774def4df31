//! The transport to a real Redis: alone, behind Sentinel or as a Cluster.

mod cluster;
mod dial;
mod key;
mod options;
mod script;
#[cfg(test)]
mod twin_tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use redis::aio::MultiplexedConnection;
use redis::{Cmd, ErrorKind, RedisError, RedisResult, ServerErrorKind};
use tokio::time::Instant;

use crate::claim::Bucket;
use crate::remote::{Call, Fault, Reply, Transport};
use crate::{Clock, StoreError};
use cluster::Cluster;
use dial::Dialler;
use key::Keys;
use options::Topology;
pub use options::{RedisOptions, RedisTls};
use script::{Request, Script};

const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Link {
    dialler: Dialler,
    keys: Keys,
    script: Script,
    /// Set in tests, which tell Redis the time.
    clock: Option<Arc<dyn Clock>>,
    connection: RwLock<Result<Arc<Connection>, Fault>>,
    script_loss_logged: Mutex<Option<Instant>>,
}

struct Connection {
    servers: Servers,
    /// The first call carries the whole script, so that a miss after it means a flush.
    script_sent: AtomicBool,
}

enum Servers {
    One(MultiplexedConnection),
    Cluster(Cluster),
}

impl Link {
    pub(crate) fn new(options: RedisOptions, clock: Option<Arc<dyn Clock>>) -> Result<Self, StoreError> {
        Ok(Self {
            keys: Keys::new(&options.prefix, matches!(options.topology, Topology::Cluster(_))),
            dialler: Dialler::new(options).map_err(|error| StoreError::InvalidOptions(error.to_string()))?,
            script: Script::new(),
            clock,
            connection: RwLock::new(Err(Fault::Timeout)),
            script_loss_logged: Mutex::default(),
        })
    }

    fn is_cluster(&self) -> bool {
        matches!(self.dialler.topology(), Topology::Cluster(_))
    }

    async fn evaluate(
        &self,
        connection: &Connection,
        slot: u16,
        request: &Request,
    ) -> RedisResult<Vec<Vec<u8>>> {
        if connection.script_sent.swap(true, Ordering::Relaxed) {
            match self.send(connection, slot, &self.script.by_hash(request)).await {
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    self.log_script_loss()
                }
                result => return result,
            }
        }
        self.send(connection, slot, &self.script.in_full(request)).await
    }

    async fn send(&self, connection: &Connection, slot: u16, command: &Cmd) -> RedisResult<Vec<Vec<u8>>> {
        match &connection.servers {
            Servers::One(server) => command.query_async(&mut server.clone()).await,
            Servers::Cluster(cluster) => cluster.send(&self.dialler, slot, command).await,
        }
    }

    fn log_script_loss(&self) {
        let mut logged = self.script_loss_logged.lock();
        if logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL) {
            *logged = Some(Instant::now());
            let redis = self.describe();
            tracing::info!(
                "Redis at {redis} did not have the script in its cache, so it was sent again; no count is lost"
            );
        }
    }
}

impl Transport for Link {
    fn describe(&self) -> String {
        self.dialler.topology().to_string()
    }

    fn slot(&self, bucket: &Bucket) -> u16 {
        if self.is_cluster() { key::slot(&self.keys.of(bucket).0) } else { 0 }
    }

    fn shard(&self, slot: u16) -> u16 {
        match self.connection.read().as_deref() {
            Ok(Connection { servers: Servers::Cluster(cluster), .. }) => cluster.shard(slot),
            _ => 0,
        }
    }

    /// With few flights a busy node sends larger batches. A Cluster needs more, or one slow shard would
    /// hold up the rest.
    fn max_flights(&self) -> usize {
        if self.is_cluster() { 256 } else { 2 }
    }

    fn connect(&self) -> BoxFuture<'_, Result<(), Fault>> {
        Box::pin(async {
            let servers = match self.dialler.topology() {
                Topology::Cluster(seeds) => {
                    Cluster::connect(&self.dialler, seeds).await.map(Servers::Cluster)
                }
                _ => self.dialler.master().await.map(Servers::One),
            };
            let mut connection = self.connection.write();
            match servers.map_err(|error| classify(&error)) {
                Ok(servers) => *connection = Ok(Arc::new(Connection { servers, script_sent: false.into() })),
                // The shards that still answer keep their connections.
                Err(fault) if self.is_cluster() && connection.is_ok() => return Err(fault),
                Err(fault) => *connection = Err(fault),
            }
            connection.clone().map(drop)
        })
    }

    fn run<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply, Fault>> {
        Box::pin(async move {
            let connection = self.connection.read().clone()?;
            let request = Request::new(call, &self.keys, self.clock.as_ref().map(|clock| clock.now_micros()));
            let reply =
                self.evaluate(&connection, call.slot, &request).await.map_err(|error| classify(&error))?;
            request
                .read(call, &reply)
                .ok_or_else(|| Fault::Refused("something other than the script's reply".into()))
        })
    }

    fn probe_key(&self, bucket: &Bucket) -> String {
        if self.is_cluster() { key::hashed_part(&self.keys.of(bucket).0).to_owned() } else { "any".into() }
    }
}

/// Redis 6 wraps an error from inside a script in its own `ERR`, and the Cluster client wraps one from
/// connecting, so the text is searched as well as the code.
fn classify(error: &RedisError) -> Fault {
    let text = error.to_string();
    // An unknown command is echoed with its arguments, which hold keys.
    let text = text.split(", with args").next().unwrap_or_default().to_owned();
    let says = |code: &str| {
        error.code() == Some(code) || text.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word == code)
    };
    if error.kind() == ErrorKind::AuthenticationFailed
        || says("WRONGPASS")
        || says("NOAUTH")
        || says("AuthenticationFailed")
    {
        Fault::Credentials
    } else if says("NOPERM") || text.contains("ACL failure") || text.contains("The user executing the script")
    {
        Fault::Permission
    } else if says("READONLY") {
        Fault::ReadOnly
    } else if says("OOM") {
        Fault::Full
    } else if error.kind() == ErrorKind::MasterNameNotFoundBySentinel {
        Fault::NoMaster
    } else if error.is_timeout() {
        Fault::Timeout
    } else if error.kind() == ErrorKind::Server(ServerErrorKind::Moved) {
        Fault::Refused("MOVED; it is part of a Cluster, which needs the cluster settings".into())
    } else if error.kind() == ErrorKind::Parse {
        // An error that echoes the script's binary arguments is not text, and ends up here too.
        Fault::Refused("something unreadable; check that it is Redis, with EVAL and EVALSHA enabled".into())
    } else if matches!(error.kind(), ErrorKind::Server(_) | ErrorKind::Extension) {
        Fault::Refused(text)
    } else {
        Fault::Unreachable(text)
    }
}
