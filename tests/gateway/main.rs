//! The built binary, against real Redis servers and upstreams on loopback.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic fails the test")]

mod commands;
mod keys;
mod library;
mod proxy;
mod routing;
mod spring_limiter;
mod support;
