//! Sends the same file and the same raw requests to Spring Cloud Gateway and to Tollgate, and compares what
//! the client and the upstream saw. Run it with `conformance/run`; `conformance/README.md` describes the cases.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic fails the test")]

mod case;
mod facts;
mod gateway;
mod suite;
mod upstream;
mod wire;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use gateway::{Gateway, Release};
pub use suite::{Stage, within_one_second};

/// How long a start-up or an answer may take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
