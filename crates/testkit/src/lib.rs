//! Starts real servers on loopback for Tollgate's tests, and stops them when they are dropped.
//!
//! Everything here blocks, and panics when it fails. `TOLLGATE_TEST_REDIS` names the server to run;
//! `redis-server` unless set.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic fails the test")]

mod certificates;
mod cluster;
mod proxy;
mod relay;
mod sentinels;
mod server;

use std::net::{TcpListener, UdpSocket};
use std::process::Child;
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use certificates::Certificates;
pub use cluster::Cluster;
pub use proxy::Twemproxy;
pub use relay::Relay;
pub use rustix::process::Signal;
pub use sentinels::Sentinels;
pub use server::Redis;

/// How long a server may take to get ready on a busy machine.
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// A loopback port that nothing listens on, and that no other test is given while this process lives.
pub fn free_port() -> u16 {
    // A UDP socket of the same number marks a port as taken for other test processes too.
    static TAKEN: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    // Below the kernel's range for outgoing connections, even with the 10,000 that a Cluster's bus adds.
    let (first, count) = (10_000, 10_000);
    let start = std::process::id().wrapping_mul(211);
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    for offset in 0..count {
        let port = (first + start.wrapping_add(offset) % count) as u16;
        if let Ok(marker) = UdpSocket::bind(("127.0.0.1", port))
            && is_free(port)
            && is_free(port + 10_000)
        {
            TAKEN.lock().unwrap().push(marker);
            return port;
        }
    }
    panic!("no free port on loopback");
}

/// Sends a signal to a process that the test has started.
pub fn signal(process: &Child, signal: Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(process), signal).unwrap();
}

/// Polls until `check` holds, and panics if it does not within the time.
#[track_caller]
pub fn eventually(what: &str, within: Duration, check: impl FnMut() -> bool) {
    eventually_every(Duration::from_millis(10), what, within, check);
}

/// As [`eventually`], for a check that is costly, or that would disturb what it looks at if it came more often.
#[track_caller]
pub fn eventually_every(interval: Duration, what: &str, within: Duration, mut check: impl FnMut() -> bool) {
    let deadline = Instant::now() + within;
    while !check() {
        assert!(Instant::now() < deadline, "not within {within:?}: {what}");
        std::thread::sleep(interval);
    }
}

/// For a test whose input is real time: a slow peer, an idle connection or a client's pace.
///
/// It never stands for something that should have happened by then. Wait for that with [`eventually`].
pub fn let_time_pass(time: Duration) {
    std::thread::sleep(time);
}

/// For the thread of a peer that keeps its connection and never goes on.
pub fn hang() -> ! {
    loop {
        std::thread::park();
    }
}
