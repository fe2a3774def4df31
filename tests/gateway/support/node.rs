//! A gateway and its admin port.

use std::ops::Deref;

use serde_json::Value;

use super::{Call, PATIENCE, Reply, Tollgate, eventually};

/// A gateway with its admin port on.
pub(crate) struct Node {
    pub(crate) gateway: Tollgate,
    pub(crate) admin_port: u16,
}

impl Node {
    pub(crate) fn start(yaml: &str) -> Self {
        Self::of(Tollgate::start(&format!("tollgate.admin.port: 0\n{yaml}")))
    }

    pub(crate) fn of(gateway: Tollgate) -> Self {
        Self { admin_port: logged_port(&gateway, "the admin port is at"), gateway }
    }

    pub(crate) fn admin(&self, method: &str, target: &str) -> Call {
        Call::new(self.admin_port, method, target)
    }

    pub(crate) fn read(&self, target: &str) -> Value {
        self.admin("GET", target).send().json()
    }

    pub(crate) fn post(&self, target: &str, body: Value) -> Reply {
        self.admin("POST", target).body("application/json", &body.to_string()).send()
    }

    pub(crate) fn put(&self, target: &str, body: Value) -> Reply {
        self.admin("PUT", target).body("application/json", &body.to_string()).send()
    }

    pub(crate) fn metrics(&self) -> String {
        self.admin("GET", "/metrics").send().body
    }

    /// The value of the series that is written so.
    pub(crate) fn metric(&self, series: &str) -> u64 {
        let value = |line: &str| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok();
        self.metrics().lines().find_map(value).expect(series)
    }

    #[track_caller]
    pub(crate) fn await_metric(&self, line: &str) {
        eventually(line, PATIENCE, || self.metrics().lines().any(|found| found == line));
    }
}

impl Deref for Node {
    type Target = Tollgate;

    fn deref(&self) -> &Tollgate {
        &self.gateway
    }
}

/// The port of the URL that follows these words in the log.
pub(crate) fn logged_port(gateway: &Tollgate, words: &str) -> u16 {
    let log = gateway.log();
    let rest = log.split_once(words).expect(words).1.splitn(3, ':').nth(2).unwrap();
    rest.split(|character: char| !character.is_ascii_digit()).next().unwrap().parse().unwrap()
}
