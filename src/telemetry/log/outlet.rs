//! Lines on their way to standard error. A thread of their own writes them, so that nobody else waits or fails.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Lines beyond it are dropped and counted.
const MAX_WAITING: usize = 1 << 20;
const LAST_WAIT: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: Vec::new(), is_writing: false });
static CHANGED: Condvar = Condvar::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);

struct Queue {
    waiting: Vec<u8>,
    is_writing: bool,
}

/// Takes whole lines, and never fails.
pub(super) struct Outlet;

impl Write for Outlet {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        static STARTED: Once = Once::new();
        STARTED.call_once(|| drop(std::thread::Builder::new().name("tollgate-log".into()).spawn(write_out)));
        let mut queue = QUEUE.lock();
        if queue.waiting.len() < MAX_WAITING {
            queue.waiting.extend_from_slice(lines);
            CHANGED.notify_all();
        } else {
            count_as_dropped(lines);
        }
        Ok(lines.len())
    }

    /// Waits for the lines so far, unless standard error is stuck.
    fn flush(&mut self) -> io::Result<()> {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.waiting.is_empty();
        CHANGED.wait_while_for(&mut QUEUE.lock(), is_busy, LAST_WAIT);
        Ok(())
    }
}

pub(crate) fn dropped_lines() -> u64 {
    DROPPED.load(Relaxed)
}

fn count_as_dropped(lines: &[u8]) {
    DROPPED.fetch_add(memchr::memchr_iter(b'\n', lines).count() as u64, Relaxed);
}

fn write_out() {
    // A copy of the descriptor, so that a stuck write holds no lock that another writer needs.
    let mut file = io::stderr().as_fd().try_clone_to_owned().map(File::from);
    let mut reported = 0;
    loop {
        let (lines, mut is_whole) = (take_waiting(), true);
        // One by one, since a pipe keeps only short writes apart from other programs'.
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            if !file.as_mut().is_ok_and(|file| file.write_all(line).is_ok()) {
                count_as_dropped(line);
                is_whole = false;
            }
        }
        let dropped = dropped_lines();
        if is_whole && dropped > reported {
            tracing::error!(
                "{} log lines were lost, since standard error did not take them",
                dropped - reported
            );
            reported = dropped;
        }
    }
}

fn take_waiting() -> Vec<u8> {
    let mut queue = QUEUE.lock();
    queue.is_writing = false;
    CHANGED.notify_all();
    CHANGED.wait_while(&mut queue, |queue| queue.waiting.is_empty());
    queue.is_writing = true;
    std::mem::take(&mut queue.waiting)
}
