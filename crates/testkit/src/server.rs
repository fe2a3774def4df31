//! One Redis process.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use redis::{Client, Connection, FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{START_TIMEOUT, Signal, eventually, free_port};

/// A Redis server on a free loopback port, which keeps nothing on disk unless it is told to `SAVE`.
#[derive(Debug)]
pub struct Redis {
    port: u16,
    arguments: Vec<String>,
    process: Mutex<Option<Child>>,
    directory: TempDir,
}

impl Redis {
    /// Starts a server and waits until it answers.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// The same with more arguments, such as `["--requirepass", "secret"]`, which queries then log in with.
    pub fn start_with(arguments: &[&str]) -> Self {
        Self::start_configured("save \"\"\nrepl-diskless-sync-delay 0\n", arguments)
    }

    /// A Cluster of one node. Addressed as a lone server, it refuses keys of different slots as cloud proxies do.
    pub fn start_with_every_slot() -> Self {
        let redis = Self::start_with(&["--cluster-enabled", "yes"]);
        let slots: Vec<_> = (0..16_384).collect();
        redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots).exec(&mut redis.connection()).unwrap();
        eventually("the Cluster is formed", START_TIMEOUT, || {
            redis.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
        });
        redis
    }

    pub(crate) fn start_configured(configuration: &str, arguments: &[&str]) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        fs::write(
            directory.path().join("redis.conf"),
            format!("bind 127.0.0.1\nport {port}\n{configuration}"),
        )
        .unwrap();
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let redis = Self { port, arguments, process: Mutex::default(), directory };
        redis.restart();
        redis
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Runs one command on a connection of its own.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        match self.try_query(command) {
            Ok(reply) => reply,
            Err(error) => panic!("{command:?} on port {}: {error}", self.port),
        }
    }

    pub(crate) fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        redis::cmd(command[0]).arg(&command[1..]).query(&mut self.connect()?)
    }

    /// A blocking connection, for binary values and long runs of commands.
    pub fn connection(&self) -> Connection {
        self.connect().expect("Redis accepts a connection")
    }

    fn connect(&self) -> RedisResult<Connection> {
        let mut connection =
            Client::open(("127.0.0.1", self.port))?.get_connection_with_timeout(START_TIMEOUT)?;
        connection.set_read_timeout(Some(START_TIMEOUT))?;
        if let Some(password) = self.arguments.iter().skip_while(|word| *word != "--requirepass").nth(1) {
            redis::cmd("AUTH").arg(password).exec(&mut connection)?;
        }
        Ok(connection)
    }

    /// The `EVAL` and `EVALSHA` commands run since it started.
    pub fn script_calls(&self) -> u64 {
        let statistics: String = self.query(&["INFO", "commandstats"]);
        let calls = statistics.lines().filter_map(|line| {
            let rest =
                line.strip_prefix("cmdstat_eval:calls=").or(line.strip_prefix("cmdstat_evalsha:calls="))?;
            rest.split(',').next()?.parse::<u64>().ok()
        });
        calls.sum()
    }

    /// The keys of database 0, sorted.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.query(&["KEYS", "*"]);
        keys.sort();
        keys
    }

    /// Stops the process where it is. Its connections stay open and unanswered.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Lets a frozen process go on.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        let process = self.process.lock().unwrap();
        crate::signal(process.as_ref().expect("Redis is running"), signal);
    }

    /// Ends the process without warning.
    pub fn kill(&self) {
        if let Some(mut process) = self.process.lock().unwrap_or_else(|poison| poison.into_inner()).take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.process.lock().unwrap().is_some()
    }

    pub(crate) fn is_master(&self) -> bool {
        self.is_running() && self.query::<String>(&["INFO", "replication"]).contains("role:master")
    }

    pub(crate) fn follows_its_master(&self) -> bool {
        self.query::<String>(&["INFO", "replication"]).contains("master_link_status:up")
    }

    /// Waits until a replica has everything written so far.
    pub fn wait_for_replica(&self) {
        let number_after = |label: &str| {
            let info: String = self.query(&["INFO", "replication"]);
            info.split_once(label)?.1.split([',', '\r']).next()?.parse::<u64>().ok()
        };
        let written = number_after("master_repl_offset:");
        eventually("a replica catches up", START_TIMEOUT, || number_after("state=online,offset=") >= written);
    }

    /// Kills the process if it is running, starts another on the same port and waits until it answers.
    pub fn restart(&self) {
        self.kill();
        let program = std::env::var("TOLLGATE_TEST_REDIS").unwrap_or_else(|_| "redis-server".into());
        let log_path = self.directory.path().join("log");
        let log = File::create(&log_path).unwrap();
        let process = Command::new(&program)
            .arg(self.directory.path().join("redis.conf"))
            .args(&self.arguments)
            .current_dir(self.directory.path())
            .stdin(Stdio::null())
            .stderr(log.try_clone().unwrap())
            .stdout(log)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {program} ({error}): install Redis"));
        *self.process.lock().unwrap() = Some(process);
        eventually("Redis answers", START_TIMEOUT, || {
            let exit = self.process.lock().unwrap().as_mut().and_then(|process| process.try_wait().unwrap());
            assert!(exit.is_none(), "{program} stopped:\n{}", fs::read_to_string(&log_path).unwrap());
            self.try_query::<()>(&["PING"]).is_ok()
        });
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
