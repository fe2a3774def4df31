//! Finds the master of a slot and keeps connections to masters, for the limiter's link and for plain commands.
//!
//! The `redis` crate's own Cluster client counts a redirection and a broken connection as the same kind of retry,
//! and its Sentinel client needs more rights than asking for the master. So only its connections are used.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{ErrorKind, RedisError, ServerErrorKind};
use tokio::time::{Instant, timeout};

use super::RedisOptions;
use super::cluster::{SlotMap, redirection};
use super::connection::Connection;
use super::dial::Dialler;
use super::errors::classify;
use super::options::{Address, Topology};
use super::sentinel::SentinelWatch;
use crate::StoreError;
use crate::remote::Fault;

pub(super) const MAX_REDIRECTIONS: usize = 5;
/// Connections to servers that are not in the slot map, such as a new node that is importing its first slot.
const MAX_STRANGERS: usize = 64;
const MAX_DIAL_TARGETS: usize = 1024;
const MAP_REFRESH_INTERVAL: Duration = Duration::from_millis(250);
/// For this long after a failed attempt to connect, callers get its fault at once.
const REDIAL_AFTER: Duration = Duration::from_millis(250);

pub(super) struct Router {
    pub(super) dialler: Arc<Dialler>,
    sentinels: Arc<SentinelWatch>,
    servers: Mutex<Servers>,
    /// Each is locked while its target is dialled, since many callers want the same one at once.
    dials: Mutex<BTreeMap<Target, Arc<tokio::sync::Mutex<LastFailure>>>>,
}

type LastFailure = Option<(Instant, Fault)>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    MasterOfShard(u16),
    Node(Address),
}

#[derive(Default)]
struct Servers {
    /// The master of a Redis that is no Cluster.
    only: Option<Arc<Connection>>,
    map: SlotMap,
    map_asked: Option<Instant>,
    is_map_stale: bool,
    nodes: BTreeMap<Address, Arc<Connection>>,
}

impl Router {
    pub(super) fn new(options: RedisOptions) -> Result<Self, StoreError> {
        let dialler = Dialler::new(options).map_err(|error| StoreError::InvalidOptions(error.to_string()))?;
        let (sentinels, servers, dials) = Default::default();
        Ok(Self { dialler: Arc::new(dialler), sentinels, servers, dials })
    }

    /// The same Redis, with no connection yet.
    pub(super) fn fork(&self) -> Self {
        let (servers, dials) = Default::default();
        Self { dialler: self.dialler.clone(), sentinels: self.sentinels.clone(), servers, dials }
    }

    pub(super) fn is_cluster(&self) -> bool {
        matches!(self.dialler.topology(), Topology::Cluster(_))
    }

    pub(super) fn shard(&self, slot: u16) -> u16 {
        self.servers.lock().map.shard(slot)
    }

    /// The first and the last slot of the shard that has this one.
    pub(super) fn shard_ends(&self, slot: u16) -> [u16; 2] {
        self.servers.lock().map.ends(slot)
    }

    /// The open connection to a slot's master. There is none once Sentinel has chosen another server.
    pub(super) fn current(&self, slot: u16) -> Option<Arc<Connection>> {
        let chosen = self.sentinels.master(&self.dialler);
        let servers = self.servers.lock();
        let connection = if self.is_cluster() {
            servers.nodes.get(servers.map.master(slot)?)
        } else {
            servers.only.as_ref()
        }?;
        let is_master = chosen.is_none_or(|chosen| chosen == connection.address);
        (is_master && !connection.is_closed()).then(|| connection.clone())
    }

    /// Asks where a slot's master is.
    pub(super) async fn find_master(&self, slot: u16) -> Result<Address, Fault> {
        match self.dialler.topology() {
            Topology::Standalone(address) => Ok(address.clone()),
            Topology::Sentinel { master, sentinels } => match self.sentinels.master(&self.dialler) {
                Some(chosen) => Ok(chosen),
                None => self.dialler.ask_sentinels(master, sentinels).await,
            },
            Topology::Cluster(seeds) => {
                self.fetch_map(seeds).await?;
                let master = self.servers.lock().map.master(slot).cloned();
                master.ok_or_else(|| Fault::Refused("no node of the Cluster serves a slot".into()))
            }
        }
    }

    /// Uses this connection to a master from here on. Calls on the one that it replaces go on.
    pub(super) fn install(&self, connection: Arc<Connection>) {
        let mut servers = self.servers.lock();
        if self.is_cluster() {
            servers.nodes.insert(connection.address.clone(), connection);
        } else {
            servers.only = Some(connection);
        }
    }

    /// A connection to a slot's master, which is found and dialled if need be.
    pub(super) async fn master(&self, slot: u16) -> Result<Arc<Connection>, Fault> {
        let dial = async {
            let master = self.find_master(slot).await?;
            if let Some(open) = self.current(slot) {
                return Ok(open);
            }
            self.dial(master).await.inspect(|connection| self.install(connection.clone()))
        };
        self.known_or_dialled(Target::MasterOfShard(self.shard(slot)), || self.current(slot), dial).await
    }

    /// A connection to the server that a redirection named.
    pub(super) async fn node(&self, address: &Address) -> Result<Arc<Connection>, Fault> {
        let known = || self.servers.lock().nodes.get(address).filter(|known| !known.is_closed()).cloned();
        let dial = async {
            let connection = self.dial(address.clone()).await?;
            let mut servers = self.servers.lock();
            servers.nodes.retain(|_, known| !known.is_closed());
            if servers.nodes.len() < servers.map.nodes().len() + MAX_STRANGERS {
                servers.nodes.insert(address.clone(), connection.clone());
            }
            Ok(connection)
        };
        self.known_or_dialled(Target::Node(address.clone()), known, dial).await
    }

    async fn dial(&self, address: Address) -> Result<Arc<Connection>, Fault> {
        let server = self.dialler.server(&address).await.map_err(|error| classify(&error))?;
        Ok(Arc::new(Connection::new(address, server)))
    }

    async fn known_or_dialled(
        &self,
        target: Target,
        known: impl Fn() -> Option<Arc<Connection>>,
        dial: impl Future<Output = Result<Arc<Connection>, Fault>>,
    ) -> Result<Arc<Connection>, Fault> {
        if let Some(open) = known() {
            return Ok(open);
        }
        let turn = {
            let mut dials = self.dials.lock();
            if dials.len() > MAX_DIAL_TARGETS {
                dials.clear();
            }
            dials.entry(target).or_default().clone()
        };
        let mut last_failure = turn.lock().await;
        if let Some(open) = known() {
            return Ok(open);
        }
        if let Some((_, fault)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < REDIAL_AFTER) {
            return Err(fault.clone());
        }
        let dialled = timeout(2 * self.dialler.connect_timeout(), dial).await.unwrap_or(Err(Fault::Timeout));
        *last_failure = dialled.as_ref().err().map(|fault| (Instant::now(), fault.clone()));
        dialled
    }

    /// Where a `MOVED` or an `ASK` points. A `MOVED` also shows that the slot map is stale.
    pub(super) fn redirection(&self, error: &RedisError, from: &Connection) -> Option<Address> {
        if error.kind() == ErrorKind::Server(ServerErrorKind::Moved) {
            self.mark_map_stale();
        }
        redirection(error, &from.address)
    }

    pub(super) fn mark_map_stale(&self) {
        self.servers.lock().is_map_stale = true;
    }

    /// Whether slots have moved, and it is not too soon to ask where.
    pub(super) fn is_map_stale(&self) -> bool {
        let servers = self.servers.lock();
        servers.is_map_stale && servers.map_asked.is_none_or(|at| at.elapsed() >= MAP_REFRESH_INTERVAL)
    }

    /// If this fails, the old map stays, and the next redirection marks it again.
    pub(super) async fn refresh_map(&self) {
        self.servers.lock().is_map_stale = false;
        if let Topology::Cluster(seeds) = self.dialler.topology() {
            let _ = timeout(self.dialler.connect_timeout(), self.fetch_map(seeds)).await;
        }
    }

    async fn fetch_map(&self, seeds: &[Address]) -> Result<(), Fault> {
        let mut nodes = seeds.to_vec();
        {
            let mut servers = self.servers.lock();
            let is_recent = servers.map_asked.is_some_and(|at| at.elapsed() < MAP_REFRESH_INTERVAL);
            if is_recent && !servers.nodes.is_empty() {
                return Ok(());
            }
            servers.map_asked = Some(Instant::now());
            nodes.extend(servers.map.nodes().iter().filter(|node| !seeds.contains(node)).cloned());
        }
        let ask = |node: Address| async move {
            let mut connection = self.dialler.server(&node).await.map_err(|error| classify(&error))?;
            SlotMap::fetch(&mut connection, &node).await.map_err(|error| classify(&error))
        };
        let map = self.dialler.first_answer(&nodes, ask).await?;
        let servers = &mut *self.servers.lock();
        servers.nodes.retain(|address, _| map.nodes().contains(address));
        servers.map = map;
        Ok(())
    }
}
