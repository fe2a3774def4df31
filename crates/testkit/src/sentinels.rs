//! A master and its replica, watched by Sentinels.

use std::collections::HashMap;

use crate::{Redis, START_TIMEOUT, eventually};

const MASTER_NAME: &str = "main";

/// A master, a replica and three Sentinels that fail over within a few seconds.
#[derive(Debug)]
pub struct Sentinels {
    sentinels: Vec<Redis>,
    servers: [Redis; 2],
}

impl Sentinels {
    /// Starts them and waits until a failover could succeed.
    pub fn start() -> Self {
        let master = Redis::start();
        let port = master.port();
        let replica = Redis::start_with(&["--replicaof", "127.0.0.1", &port.to_string()]);
        eventually("the replica follows its master", START_TIMEOUT, || replica.follows_its_master());
        let configuration = format!(
            "sentinel monitor {MASTER_NAME} 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds {MASTER_NAME} 1000\n\
             sentinel failover-timeout {MASTER_NAME} 2000\n"
        );
        let sentinels: Vec<_> =
            (0..3).map(|_| Redis::start_configured(&configuration, &["--sentinel"])).collect();
        eventually("the Sentinels know each other and the replica", START_TIMEOUT, || {
            sentinels.iter().all(|sentinel| {
                let known: HashMap<String, String> = sentinel.query(&["SENTINEL", "MASTER", MASTER_NAME]);
                known["num-other-sentinels"] == "2" && known["num-slaves"] == "1"
            })
        });
        Self { sentinels, servers: [master, replica] }
    }

    /// The Sentinels' ports on 127.0.0.1.
    pub fn ports(&self) -> Vec<u16> {
        self.sentinels.iter().map(Redis::port).collect()
    }

    /// The name they know the master by.
    pub fn master_name(&self) -> &'static str {
        MASTER_NAME
    }

    /// One of the Sentinels, by its position in [`ports`](Self::ports).
    pub fn sentinel(&self, index: usize) -> &Redis {
        &self.sentinels[index]
    }

    /// The server that the last Sentinel names as the master.
    pub fn master(&self) -> &Redis {
        let (_, port): (String, u16) =
            self.sentinels[2].query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER_NAME]);
        self.servers.iter().find(|server| server.port() == port).expect("the master is one of the two")
    }

    /// Leaves the replica with what it has, so that a failover in the next 10 s loses all later writes.
    pub fn cut_off_replica(&self) {
        let master = self.master();
        let replica = self.servers.iter().find(|server| server.port() != master.port()).unwrap();
        master.wait_for_replica();
        replica.query::<()>(&["CONFIG", "SET", "masterauth", "wrong"]);
        replica.query::<()>(&["CLIENT", "KILL", "TYPE", "master"]);
    }

    /// Asks for a failover, as an operator would. The old master goes on answering.
    pub fn begin_failover(&self) {
        eventually("a Sentinel begins the failover", START_TIMEOUT, || {
            self.sentinels[2].try_query::<()>(&["SENTINEL", "FAILOVER", MASTER_NAME]).is_ok()
        });
    }

    /// Waits until every Sentinel names another master.
    pub fn await_successor_of(&self, old: &Redis) {
        eventually("the Sentinels name a new master", START_TIMEOUT, || {
            self.sentinels.iter().all(|sentinel| {
                let (_, port): (String, u16) =
                    sentinel.query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER_NAME]);
                port != old.port()
            })
        });
    }

    /// Makes an old master follow the new one, which the Sentinels would do some seconds later.
    pub fn demote(&self, old: &Redis) {
        old.query::<()>(&["REPLICAOF", "127.0.0.1", &self.master().port().to_string()]);
        eventually("the old master follows the new", START_TIMEOUT, || old.follows_its_master());
    }

    /// Kills the master, once its replica has caught up. It does not wait for the failover.
    pub fn kill_master(&self) {
        let master = self.master();
        master.wait_for_replica();
        master.kill();
    }
}
