//! The built binary, against real Redis servers and upstreams on loopback.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic fails the test")]

mod admin;
mod beside;
mod chaos;
mod commands;
mod filters;
mod fleet;
mod import;
mod keys;
mod layers;
mod library;
mod limits;
mod proxy;
mod routing;
mod spring_limiter;
mod stores;
mod support;
