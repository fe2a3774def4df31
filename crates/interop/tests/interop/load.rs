//! Steady traffic, none of which may fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tollgate_testkit::eventually;

use crate::servers::PATIENCE;

const CONNECTIONS: usize = 4;
const MAX_REQUESTS_EACH: usize = 100_000;

pub(crate) struct Load {
    state: Arc<State>,
    clients: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    answered: AtomicUsize,
    is_over: AtomicBool,
}

impl Load {
    pub(crate) fn start(port: u16, path: &'static str) -> Self {
        let state = Arc::<State>::default();
        let client = |_| {
            let state = state.clone();
            thread::spawn(move || keep_asking(port, path, &state))
        };
        Self { clients: (0..CONNECTIONS).map(client).collect(), state }
    }

    /// Waits until this many more requests have been answered, and checks that none has ever failed.
    #[track_caller]
    pub(crate) fn run_for(&self, requests: usize) {
        let goal = self.state.answered.load(Relaxed) + requests;
        let has_failed = || self.clients.iter().any(JoinHandle::is_finished);
        eventually("the load is served", PATIENCE, || {
            has_failed() || self.state.answered.load(Relaxed) >= goal
        });
        assert!(!has_failed(), "a request failed");
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.state.is_over.store(true, Relaxed);
        self.clients.drain(..).for_each(|client| _ = client.join());
    }
}

/// On one connection, which must stay open.
fn keep_asking(port: u16, path: &str, state: &State) {
    let mut stream = BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
    stream.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
    for _ in (0..MAX_REQUESTS_EACH).take_while(|_| !state.is_over.load(Relaxed)) {
        stream.get_mut().write_all(format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes()).unwrap();
        let head: Vec<_> =
            (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head.first().map(String::as_str), Some("HTTP/1.1 200 OK"));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        stream.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
        state.answered.fetch_add(1, Relaxed);
        tollgate_testkit::let_time_pass(Duration::from_millis(10));
    }
}
