//! Plain commands, and how both they and the limiter follow the master.

use tollgate_limit::{CommandError, RedisCommands, RedisOptions, RedisReply};
use tollgate_testkit::{Cluster, Redis, Sentinels, eventually};

use crate::{Node, PATIENCE, PLENTY, RUNTIME, at, loopback, quota};

pub(crate) fn increment(commands: &RedisCommands, key: &str) -> Result<RedisReply, CommandError> {
    RUNTIME.block_on(commands.run("INCR", &[key.as_bytes()]))
}

fn evaluate(commands: &RedisCommands, script: &str) -> Result<RedisReply, CommandError> {
    RUNTIME.block_on(commands.evaluate(script, &["count".into()], &[]))
}

const INCREMENT: &str = "return redis.call('INCR', KEYS[1])";

#[test]
fn an_error_says_whether_the_command_may_have_run() {
    let redis = Redis::start();
    let commands = RedisCommands::new(at(&redis)).unwrap();
    assert!(evaluate(&commands, "redis.call('INCR', KEYS[1]) error('late')").unwrap_err().was_sent());

    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(!increment(&commands, "count").unwrap_err().was_sent());
    assert!(!evaluate(&commands, INCREMENT).unwrap_err().was_sent());
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);

    redis.freeze();
    assert!(increment(&commands, "count").unwrap_err().was_sent());
    redis.thaw();
    eventually("the late command runs", PATIENCE, || redis.query::<u32>(&["GET", "count"]) > 1);
    assert_eq!(increment(&commands, "count").unwrap(), RedisReply::Integer(3));

    redis.kill();
    assert!(!increment(&RedisCommands::new(at(&redis)).unwrap(), "count").unwrap_err().was_sent());
}

#[test]
fn a_connection_to_a_replica_is_dropped_and_dialled_again() {
    let (redis, master) = (Redis::start(), Redis::start());
    let (commands, node) = (RedisCommands::new(at(&redis)).unwrap(), Node::strict(at(&redis)));
    let connection_id = || RUNTIME.block_on(commands.run("CLIENT", &[b"ID"])).unwrap();
    redis.query::<()>(&["REPLICAOF", "127.0.0.1", &master.port().to_string()]);
    eventually("the replica has loaded its data", PATIENCE, || {
        redis.query::<String>(&["INFO", "replication"]).contains("master_link_status:up")
    });
    for write in [
        |commands: &RedisCommands| increment(commands, "count"),
        |commands: &RedisCommands| evaluate(commands, INCREMENT),
    ] {
        let before = connection_id();
        let error = write(&commands).unwrap_err();
        assert!(!error.was_sent() && error.to_string().contains("read-only replica"), "{error}");
        assert_ne!(connection_id(), before);
    }

    let newest: u64 = redis.query(&["CLIENT", "ID"]);
    assert_eq!(node.passes(&quota(3), "key", 1), 0);
    node.await_fault("read-only replica");
    redis.query::<()>(&["REPLICAOF", "NO", "ONE"]);
    node.await_redis("key");
    let clients: String = redis.query(&["CLIENT", "LIST"]);
    let id = |line: &str| line["id=".len()..].split(' ').next().unwrap().parse::<u64>().unwrap();
    assert!(clients.lines().any(|line| line.contains("cmd=eval") && id(line) > newest), "{clients}");
}

#[test]
fn both_clients_leave_a_master_that_sentinel_replaced_while_it_still_takes_writes() {
    let (old, new) = (Redis::start(), Redis::start());
    let sentinel = Redis::start_with(&["--sentinel"]);
    let monitor = |master: &Redis| {
        sentinel.query::<()>(&["SENTINEL", "MONITOR", "main", "127.0.0.1", &master.port().to_string(), "1"]);
    };
    monitor(&old);
    let options = RedisOptions::sentinel("main", loopback(vec![sentinel.port()])).leases(false);
    let (commands, node) = (RedisCommands::new(options.clone()).unwrap(), Node::strict(options));
    increment(&commands, "count").unwrap();

    // Unlike a failover, this never makes the old master a replica, so no error can show the way.
    sentinel.query::<()>(&["SENTINEL", "REMOVE", "main"]);
    monitor(&new);
    await_writes_on(&new, &commands, &node);
}

#[test]
fn both_clients_follow_a_failover_that_was_asked_for() {
    let sentinels = Sentinels::start();
    let options = RedisOptions::sentinel(sentinels.master_name(), loopback(sentinels.ports())).leases(false);
    let (commands, node) = (RedisCommands::new(options.clone()).unwrap(), Node::strict(options));
    increment(&commands, "count").unwrap();
    let old = sentinels.master().port();
    eventually("a failover begins", PATIENCE, || {
        let failover = redis::cmd("SENTINEL").arg("FAILOVER").arg(sentinels.master_name()).take();
        failover.exec(&mut sentinels.sentinel(0).connection()).is_ok()
    });
    eventually("there is a new master", PATIENCE, || sentinels.master().port() != old);
    await_writes_on(sentinels.master(), &commands, &node);
}

fn await_writes_on(master: &Redis, commands: &RedisCommands, node: &Node) {
    eventually("both write to the new master", PATIENCE, || {
        let _ = (increment(commands, "after"), node.passes(&quota(PLENTY), "after", 1));
        master.query::<u32>(&["EXISTS", "after", "tollgate:v1:tb:quota:after"]) == 2
    });
}

#[test]
fn commands_follow_a_slot_that_moves_and_run_once() {
    let cluster = Cluster::start();
    let commands = RedisCommands::new(RedisOptions::cluster(loopback(cluster.ports()))).unwrap();
    assert_eq!(evaluate(&commands, INCREMENT).unwrap(), RedisReply::Integer(1));
    cluster.reshard_with("count", || {
        assert_eq!(increment(&commands, "{count}new").unwrap(), RedisReply::Integer(1));
    });
    assert_eq!(evaluate(&commands, INCREMENT).unwrap(), RedisReply::Integer(2));

    cluster.kill_master_of("count");
    eventually("the new master is found", PATIENCE, || increment(&commands, "count").is_ok());
}
