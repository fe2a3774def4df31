//! Redis Cluster. The client library routes and pipelines; redirections are followed here, because they are
//! the only errors after which a call is known not to have run.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, Slot, SlotAddr};
use redis::{Cmd, ErrorKind, RedisError, RedisResult, ServerErrorKind, Value};

use super::dial::Dialler;
use super::options::Address;

const MAX_REDIRECTIONS: usize = 5;
const MAX_DIRECT_CONNECTIONS: usize = 64;

pub(super) struct Cluster {
    connection: ClusterConnection,
    /// Each range's first slot and the number of its master, as they were on connecting.
    ranges: Vec<(u16, u16)>,
    /// To the targets of redirections, which may own no slot yet and so be unknown to the library.
    direct: Mutex<BTreeMap<Address, MultiplexedConnection>>,
}

impl Cluster {
    pub(super) async fn connect(dialler: &Dialler, seeds: &[Address]) -> RedisResult<Self> {
        let mut connection = dialler.cluster_client(seeds)?.get_async_connection().await?;
        let any_node = RoutingInfo::SingleNode(SingleNodeRoutingInfo::Random);
        let slots = connection.route_command(redis::cmd("CLUSTER").arg("SLOTS").take(), any_node).await?;
        let mut masters = Vec::new();
        let mut ranges = Vec::new();
        for range in redis::from_redis_value::<Vec<Vec<Value>>>(slots.extract_error()?)? {
            if let [Value::Int(first), _, master, ..] = range.as_slice() {
                if !masters.contains(master) {
                    masters.push(master.clone());
                }
                ranges.push((
                    *first as u16,
                    masters.iter().take_while(|known| *known != master).count() as u16,
                ));
            }
        }
        ranges.sort_unstable();
        Ok(Self { connection, ranges, direct: Mutex::default() })
    }

    pub(super) fn shard(&self, slot: u16) -> u16 {
        let after = self.ranges.partition_point(|&(first, _)| first <= slot);
        after.checked_sub(1).map_or(0, |index| self.ranges[index].1)
    }

    pub(super) async fn send(
        &self,
        dialler: &Dialler,
        slot: u16,
        command: &Cmd,
    ) -> RedisResult<Vec<Vec<u8>>> {
        let mut result = self.to_owner(slot, command).await;
        for _ in 0..MAX_REDIRECTIONS {
            let Err(error) = &result else { break };
            result = match (error.kind(), target(error)) {
                (ErrorKind::Server(ServerErrorKind::TryAgain), _) => {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                    self.to_owner(slot, command).await
                }
                (_, Some(address)) => self.to_target(dialler, address, command).await,
                _ => break,
            };
        }
        result
    }

    async fn to_owner(&self, slot: u16, command: &Cmd) -> RedisResult<Vec<Vec<u8>>> {
        let slot = Slot::new(slot).ok_or((ErrorKind::Client, "no such slot"))?;
        let owner = SingleNodeRoutingInfo::SpecificNode(Route::with_slot(slot, SlotAddr::Master));
        let reply =
            self.connection.clone().route_command(command.clone(), RoutingInfo::SingleNode(owner)).await?;
        Ok(redis::from_redis_value(reply.extract_error()?)?)
    }

    /// `ASKING` admits the call to a slot that is being imported, and is harmless after `MOVED`.
    async fn to_target(
        &self,
        dialler: &Dialler,
        address: Address,
        command: &Cmd,
    ) -> RedisResult<Vec<Vec<u8>>> {
        let known = self.direct.lock().get(&address).cloned();
        let mut connection = match known {
            Some(connection) => connection,
            None => {
                let connection = dialler.server(&address).await?;
                let mut direct = self.direct.lock();
                if direct.len() >= MAX_DIRECT_CONNECTIONS {
                    direct.clear();
                }
                direct.insert(address, connection.clone());
                connection
            }
        };
        let mut pipeline = redis::pipe();
        pipeline.ignore_errors().cmd("ASKING").add_command(command.clone());
        let (_, reply): (Value, Value) = pipeline.query_async(&mut connection).await?;
        Ok(redis::from_redis_value(reply.extract_error()?)?)
    }
}

fn target(error: &RedisError) -> Option<Address> {
    let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
}
