//! Each kind of Redis, and the ways in which it loses data.

use std::time::Duration;

use fastrand::Rng;
use tollgate_testkit::{Cluster, Sentinels, Twemproxy};

use crate::support::*;

pub(super) enum Store {
    Lone(Redis),
    Sentinels(Sentinels),
    Cluster(Cluster),
    Proxy(Twemproxy),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// Of one server.
    Flush,
    FlushEverything,
    /// About half of all keys go. A shard of use that lost only its notes would make the export incomplete, so they go
    /// only with its totals.
    Eviction,
    /// One server restarts from an older snapshot.
    Snapshot,
    /// Sentinel promotes a replica that has missed writes, while the old master goes on answering.
    PlannedFailover,
    /// The same, because the master has died.
    Failover,
}

impl Store {
    pub(super) fn yaml(&self) -> String {
        let nodes =
            |ports: Vec<u16>| Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}"))).join(",");
        let keys = match self {
            Self::Lone(redis) => format!("host: 127.0.0.1, port: {}", redis.port()),
            Self::Proxy(proxy) => format!("host: 127.0.0.1, port: {}", proxy.port()),
            Self::Cluster(cluster) => format!("cluster.nodes: '{}'", nodes(cluster.ports())),
            Self::Sentinels(it) => {
                format!("sentinel: {{master: {}, nodes: '{}'}}", it.master_name(), nodes(it.ports()))
            }
        };
        format!("spring.data.redis: {{{keys}}}\ntollgate.redis.timeout: 10s\n")
    }

    fn masters(&self) -> Vec<&Redis> {
        match self {
            Self::Lone(redis) => vec![redis],
            Self::Sentinels(sentinels) => vec![sentinels.master()],
            Self::Cluster(cluster) => cluster.masters(),
            Self::Proxy(proxy) => proxy.servers().iter().collect(),
        }
    }

    fn sentinels(&self) -> &Sentinels {
        let Self::Sentinels(sentinels) = self else { panic!("only Sentinel fails over here") };
        sentinels
    }

    /// Marks the moment that the store will go back to.
    pub(super) fn prepare(&self, fault: Fault) {
        match fault {
            Fault::Snapshot => self.masters().iter().for_each(|master| master.query::<()>(&["SAVE"])),
            Fault::PlannedFailover | Fault::Failover => self.sentinels().cut_off_replica(),
            Fault::Flush | Fault::FlushEverything | Fault::Eviction => {}
        }
    }

    /// Calls `midway` at the worst moment, and returns when the store serves again.
    pub(super) fn strike(&self, fault: Fault, rng: &mut Rng, midway: impl FnOnce()) {
        let masters = self.masters();
        let victim = masters[rng.usize(..masters.len())];
        match fault {
            Fault::Flush => victim.query(&["FLUSHALL"]),
            Fault::FlushEverything => masters.iter().for_each(|master| master.query::<()>(&["FLUSHALL"])),
            Fault::Eviction => {
                for master in masters {
                    for key in master.keys().iter().filter(|key| !key.ends_with(":writers")) {
                        match rng.u8(..4) {
                            1 if key.contains(":use:") => {
                                master.query(&["DEL", key, &format!("{key}:writers")])
                            }
                            0 | 1 => master.query(&["DEL", key]),
                            _ => {}
                        }
                    }
                }
            }
            Fault::Snapshot | Fault::Failover => victim.kill(),
            Fault::PlannedFailover => self.sentinels().begin_failover(),
        }
        midway();
        if fault == Fault::Snapshot {
            victim.restart();
        } else if matches!(fault, Fault::PlannedFailover | Fault::Failover) {
            self.sentinels().await_successor_of(victim);
        }
        if fault == Fault::PlannedFailover {
            // Until then the nodes would agree with the model on the old master.
            let mut calls = None;
            eventually_every(Duration::from_millis(500), "the nodes leave the old master", PATIENCE, || {
                calls.replace(victim.script_calls()) == calls
            });
            self.sentinels().demote(victim);
        }
    }
}
