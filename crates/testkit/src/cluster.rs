//! A Redis Cluster.

use std::ops::Range;

use redis::Value;

use crate::{Redis, START_TIMEOUT, eventually};

const SLOTS: usize = 16_384;
const SHARDS: usize = 3;

/// Three masters with a replica each, which fail over within a few seconds. While one shard is down the
/// others go on serving.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Redis>,
}

impl Cluster {
    /// Starts them and waits until a failover could succeed.
    pub fn start() -> Self {
        let configuration = "save \"\"\nrepl-diskless-sync-delay 0\nrepl-ping-replica-period 1\n\
            cluster-enabled yes\ncluster-node-timeout 1500\ncluster-replica-validity-factor 0\n\
            cluster-require-full-coverage no\n";
        let nodes: Vec<_> = (0..2 * SHARDS).map(|_| Redis::start_configured(configuration, &[])).collect();
        let (masters, replicas) = nodes.split_at(SHARDS);
        for (index, master) in masters.iter().enumerate() {
            let slots: Vec<_> = (index * SLOTS / SHARDS..(index + 1) * SLOTS / SHARDS).collect();
            redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots).exec(&mut master.connection()).unwrap();
        }
        for (index, node) in nodes.iter().enumerate() {
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for earlier in &nodes[..index] {
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &earlier.port().to_string()]);
            }
        }
        for (master, replica) in masters.iter().zip(replicas) {
            eventually("a replica knows its master", START_TIMEOUT, || {
                replica.try_query::<()>(&["CLUSTER", "REPLICATE", &id(master)]).is_ok()
            });
        }
        eventually("the Cluster is formed", START_TIMEOUT, || {
            replicas.iter().all(Redis::follows_its_master)
                && nodes.iter().all(|node| {
                    node.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
                        && node.query::<String>(&["CLUSTER", "NODES"]).matches("slave").count() == SHARDS
                })
        });
        Self { nodes }
    }

    /// Every node's port on 127.0.0.1.
    pub fn ports(&self) -> Vec<u16> {
        self.nodes.iter().map(Redis::port).collect()
    }

    /// The masters that are running.
    pub fn masters(&self) -> Vec<&Redis> {
        self.nodes.iter().filter(|node| node.is_master()).collect()
    }

    /// The slot of a Redis key.
    pub fn slot_of(&self, key: &str) -> u16 {
        self.any_node().query(&["CLUSTER", "KEYSLOT", key])
    }

    /// The master that serves a Redis key.
    pub fn master_of(&self, key: &str) -> &Redis {
        self.owner(self.slot_of(key))
    }

    /// Kills the master of a Redis key, once its replica has caught up. It does not wait for the failover.
    pub fn kill_master_of(&self, key: &str) {
        let master = self.master_of(key);
        master.wait_for_replica();
        master.kill();
    }

    /// Moves the slot of a Redis key, with its keys, to another master.
    pub fn reshard(&self, key: &str) {
        self.reshard_with(key, || {});
    }

    /// The same, calling `midway` when the keys have moved and the slot has not, so that clients get `ASK`.
    pub fn reshard_with(&self, key: &str, midway: impl FnOnce()) {
        let (source, masters) = (self.master_of(key), self.masters());
        let target = *masters.iter().find(|master| master.port() != source.port()).expect("a second master");
        let (slot, port) = (self.slot_of(key).to_string(), target.port().to_string());
        target.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source)]);
        source.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target)]);
        for key in source.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1000000"]) {
            source.query::<()>(&["MIGRATE", "127.0.0.1", &port, &key, "0", "30000"]);
        }
        midway();
        for master in [target, source].into_iter().chain(masters) {
            master.query::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &id(target)]);
        }
    }

    fn any_node(&self) -> &Redis {
        self.nodes.iter().find(|node| node.is_running()).expect("a node is running")
    }

    fn owner(&self, slot: u16) -> &Redis {
        let ranges: Vec<Vec<Value>> = self.any_node().query(&["CLUSTER", "SLOTS"]);
        let (_, port) =
            ranges.iter().map(|range| parse(range)).find(|(slots, _)| slots.contains(&slot)).unwrap();
        self.nodes.iter().find(|node| node.port() == port).expect("the owner is one of the nodes")
    }
}

fn id(node: &Redis) -> String {
    node.query(&["CLUSTER", "MYID"])
}

/// An entry of `CLUSTER SLOTS`: the slots and their master's port.
fn parse(range: &[Value]) -> (Range<u16>, u16) {
    if let [Value::Int(first), Value::Int(last), Value::Array(master), ..] = range
        && let [_, Value::Int(port), ..] = master.as_slice()
    {
        return (*first as u16..*last as u16 + 1, *port as u16);
    }
    panic!("unexpected entry in CLUSTER SLOTS: {range:?}");
}
