//! The transport to a real Redis: alone, behind Sentinel or a proxy, or as a Cluster.

mod cluster;
mod commands;
mod connection;
mod dial;
mod errors;
mod key;
mod link;
mod options;
mod probe;
mod router;
mod script;
mod sentinel;
#[cfg(test)]
mod twin_tests;

pub use commands::{CommandError, RedisCommands, RedisReply};
pub(crate) use link::Link;
pub use options::{RedisOptions, RedisTls};
