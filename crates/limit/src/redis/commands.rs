//! Plain commands, on connections that no limit uses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, ErrorKind, ServerErrorKind, Value};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout};

use super::cluster::redirection;
use super::dial::Dialler;
use super::errors::{classify, is_reply};
use super::options::{Address, Topology};
use super::{RedisOptions, key};
use crate::StoreError;
use crate::remote::Fault;

const MAX_IN_FLIGHT: usize = 4096;
const MAX_SERVERS: usize = 1024;
const MAX_REDIRECTIONS: usize = 5;
/// A connection that leaves a command unanswered for this long is given up.
const PATIENCE: Duration = Duration::from_secs(5);
/// For this long after a failed attempt to connect, commands fail at once.
const REDIAL_AFTER: Duration = Duration::from_millis(250);

/// Runs commands on the Redis that [`RedisOptions`] describe: alone, behind Sentinel or a proxy, or as a Cluster.
#[derive(Clone)]
pub struct RedisCommands(Arc<Shared>);

/// What Redis answered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum RedisReply {
    /// No value.
    Nil,
    /// A number.
    Integer(i64),
    /// A string, or a status such as `OK`.
    Bytes(Vec<u8>),
    /// Several replies.
    List(Vec<RedisReply>),
}

/// Why a command has no reply. It may have run all the same.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct CommandError(String);

struct Shared {
    dialler: Dialler,
    in_flight: Arc<Semaphore>,
    /// `None` is whichever server the options lead to.
    servers: parking_lot::Mutex<BTreeMap<Option<Address>, Arc<Mutex<Server>>>>,
    /// The Cluster slots that a redirection has named a server for.
    owners: parking_lot::Mutex<BTreeMap<u16, Address>>,
}

#[derive(Default)]
struct Server {
    open: Option<Arc<(Address, MultiplexedConnection)>>,
    failed: Option<(Instant, Fault)>,
}

impl RedisCommands {
    /// Connects at the first command, on that command's Tokio runtime.
    pub fn new(options: RedisOptions) -> Result<Self, StoreError> {
        let dialler = Dialler::new(options).map_err(|error| StoreError::InvalidOptions(error.to_string()))?;
        let (servers, owners) = Default::default();
        Ok(Self(Arc::new(Shared {
            dialler,
            in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            servers,
            owners,
        })))
    }

    /// Runs a command that does not block. Its first argument is its key. Dropping the future ends only the wait.
    pub async fn run(&self, name: &str, arguments: &[&[u8]]) -> Result<RedisReply, CommandError> {
        let slot = arguments.first().map_or(0, |key| key::slot(&String::from_utf8_lossy(key)));
        self.send(redis::cmd(name).arg(arguments).take(), None, slot).await
    }

    /// Runs a Lua script, whose keys must share a hash tag. Dropping the future ends only the wait.
    pub async fn evaluate(
        &self,
        script: &str,
        keys: &[String],
        arguments: &[String],
    ) -> Result<RedisReply, CommandError> {
        let call = |name: &str, script: &str| {
            redis::cmd(name).arg(script).arg(keys.len()).arg(keys).arg(arguments).take()
        };
        let by_hash = call("EVALSHA", redis::Script::new(script).get_hash());
        self.send(by_hash, Some(call("EVAL", script)), keys.first().map_or(0, |key| key::slot(key))).await
    }

    /// What the store's own keys begin with: the prefix and the format's version.
    pub fn key_prefix(&self) -> String {
        key::stem(self.0.dialler.prefix())
    }

    async fn send(&self, command: Cmd, in_full: Option<Cmd>, slot: u16) -> Result<RedisReply, CommandError> {
        let failed = |why: &dyn ToString| CommandError(why.to_string());
        let permit = self.0.in_flight.clone().try_acquire_owned();
        let permit = permit.map_err(|_| failed(&"too many commands are waiting for it"))?;
        let shared = self.0.clone();
        // In a task, so that a connection that others wait for is made even if this caller leaves.
        let running = tokio::runtime::Handle::try_current().map_err(|why| failed(&why))?.spawn(async move {
            let _permit = permit;
            shared.run(command, in_full, slot).await
        });
        running.await.map_err(|why| failed(&why))?.map(reply).map_err(|fault| failed(&fault))
    }
}

impl Shared {
    /// `in_full` replaces a call by hash of a script that the server does not have.
    async fn run(&self, mut command: Cmd, mut in_full: Option<Cmd>, slot: u16) -> Result<Value, Fault> {
        let (mut target, mut asking) = (self.owners.lock().get(&slot).cloned(), false);
        for _ in 0..MAX_REDIRECTIONS {
            let server = self.server(&target);
            let open = self.connection(&server, &target).await.inspect_err(|_| self.forget(&target))?;
            let (mut pipeline, mut connection) = (redis::pipe(), open.1.clone());
            asking.then(|| pipeline.cmd("ASKING").ignore());
            pipeline.ignore_errors().add_command(command.clone());
            let mut sending = Box::pin(timeout(PATIENCE, pipeline.query_async::<(Value,)>(&mut connection)));
            // Only a connection that had ended before fails without waiting, and then nothing was sent.
            let (outcome, is_unsent) = match futures_util::FutureExt::now_or_never(&mut sending) {
                Some(outcome) => (outcome, true),
                None => (sending.await, false),
            };
            let error = match outcome.map(|outcome| outcome.and_then(|(value,)| value.extract_error())) {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => Some(error),
                Err(_) => None,
            };
            let reply = error.as_ref().filter(|error| {
                is_reply(error) && error.kind() != ErrorKind::Server(ServerErrorKind::ReadOnly)
            });
            if let Some(error) = reply {
                let lacks_script = error.kind() == ErrorKind::Server(ServerErrorKind::NoScript);
                if let Some(in_full) = in_full.take_if(|_| lacks_script) {
                    command = in_full;
                    continue;
                }
                let owner = redirection(error, &open.0).ok_or_else(|| classify(error))?;
                asking = error.kind() == ErrorKind::Server(ServerErrorKind::Ask);
                self.owners.lock().extend((!asking).then(|| (slot, owner.clone())));
                target = Some(owner);
                continue;
            }
            server.lock().await.open.take_if(|current| Arc::ptr_eq(current, &open));
            if !is_unsent {
                self.forget(&target);
                return Err(error.as_ref().map_or(Fault::Timeout, classify));
            }
        }
        Err(Fault::Refused("one redirection or broken connection after another".into()))
    }

    fn server(&self, target: &Option<Address>) -> Arc<Mutex<Server>> {
        let mut servers = self.servers.lock();
        if servers.len() > MAX_SERVERS {
            servers.clear();
        }
        servers.entry(target.clone()).or_default().clone()
    }

    /// Another node may have taken its slots over.
    fn forget(&self, target: &Option<Address>) {
        self.owners.lock().retain(|_, owner| Some(&*owner) != target.as_ref());
    }

    async fn connection(
        &self,
        server: &Mutex<Server>,
        target: &Option<Address>,
    ) -> Result<Arc<(Address, MultiplexedConnection)>, Fault> {
        let mut server = server.lock().await;
        match &*server {
            Server { open: Some(open), .. } => return Ok(open.clone()),
            Server { failed: Some((at, fault)), .. } if at.elapsed() < REDIAL_AFTER => {
                return Err(fault.clone());
            }
            _ => {}
        }
        let dialled = timeout(2 * self.dialler.connect_timeout(), self.dial(target)).await;
        let dialled = dialled.unwrap_or(Err(Fault::Timeout)).map(Arc::new);
        *server = Server {
            open: dialled.clone().ok(),
            failed: dialled.clone().err().map(|fault| (Instant::now(), fault)),
        };
        dialled
    }

    async fn dial(&self, target: &Option<Address>) -> Result<(Address, MultiplexedConnection), Fault> {
        let open = |address: Address| async move {
            let connection = self.dialler.server(&address).await.map_err(|error| classify(&error))?;
            Ok((address, connection))
        };
        match (target, self.dialler.topology()) {
            (Some(address), _) | (None, Topology::Standalone(address)) => open(address.clone()).await,
            (None, Topology::Sentinel { master, sentinels }) => {
                open(self.dialler.ask_sentinels(master, sentinels).await?).await
            }
            (None, Topology::Cluster(seeds)) => self.dialler.first_answer(seeds, open).await,
        }
    }
}

fn reply(value: Value) -> RedisReply {
    match value {
        Value::Int(number) => RedisReply::Integer(number),
        Value::BulkString(bytes) => RedisReply::Bytes(bytes),
        Value::SimpleString(text) => RedisReply::Bytes(text.into()),
        Value::Okay => RedisReply::Bytes("OK".into()),
        Value::Array(items) => RedisReply::List(items.into_iter().map(reply).collect()),
        _ => RedisReply::Nil,
    }
}

impl std::fmt::Debug for RedisCommands {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "RedisCommands({})", self.0.dialler.topology())
    }
}
