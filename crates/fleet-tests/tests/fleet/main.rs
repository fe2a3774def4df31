//! Tests against real registries and real clients. `conformance/run-fleet` installs those and runs this.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic fails the test")]

mod clients;
mod config_server;
mod consul;
mod dns;
mod eureka;
mod following;
mod load;
mod nacos;
mod servers;
