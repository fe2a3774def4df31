//! Lines on their way to the file. Workers only append to buffers of their own, which a thread empties.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tollgate_outbound::Throttle;

use crate::telemetry::stats::PerThread;

/// The most bytes that wait for each worker. Lines beyond that are dropped and counted.
const MAX_WAITING: usize = 8 << 20;
const WRITE_EVERY: Duration = Duration::from_millis(50);
const LAST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Spool {
    waiting: PerThread<Vec<u8>>,
    outlet: Mutex<Outlet>,
    pub(super) dropped: AtomicU64,
    complaints: Throttle,
}

enum Outlet {
    StandardOutput,
    File(PathBuf, File),
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

impl Outlet {
    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let Self::File(path, file) = self else { return io::stdout().write_all(lines) };
        // After a rotation the name is another file's, or nobody's.
        if fs::metadata(&path).map(|named| named.ino()).ok() != Some(file.metadata()?.ino()) {
            *file = append_to(path)?;
        }
        file.write_all(lines)
    }
}

impl Spool {
    /// `None` is standard output.
    pub(super) fn open(path: Option<&Path>) -> io::Result<Arc<Self>> {
        let outlet = match path {
            Some(path) => Outlet::File(path.into(), append_to(path)?),
            None => Outlet::StandardOutput,
        };
        let spool = Arc::new(Self {
            waiting: PerThread::default(),
            outlet: Mutex::new(outlet),
            dropped: AtomicU64::new(0),
            complaints: Throttle::new(),
        });
        let weak = Arc::downgrade(&spool);
        std::thread::Builder::new().name("tollgate-access".into()).spawn(move || {
            while weak.upgrade().map(|spool| spool.empty_into(&mut spool.outlet.lock())).is_some() {
                std::thread::sleep(WRITE_EVERY);
            }
        })?;
        Ok(spool)
    }

    pub(super) fn add(&self, line: &[u8]) {
        self.waiting.update(|waiting| match waiting.len() + line.len() <= MAX_WAITING {
            true => waiting.extend_from_slice(line),
            false => _ = self.dropped.fetch_add(1, Relaxed),
        });
    }

    fn empty_into(&self, outlet: &mut Outlet) {
        let mut batches = Vec::new();
        self.waiting.visit(|waiting| batches.push(std::mem::take(waiting)));
        for lines in batches.iter().filter(|lines| !lines.is_empty()) {
            let Err(why) = outlet.write(lines) else { continue };
            self.dropped.fetch_add(lines.iter().filter(|byte| **byte == b'\n').count() as u64, Relaxed);
            if self.complaints.is_due() {
                tracing::error!("cannot write the access log: {why}");
            }
        }
    }

    /// Writes the last lines, unless the outlet is stuck.
    pub(super) fn close(self: Arc<Self>) {
        let (running, finished) = std::sync::mpsc::sync_channel::<()>(0);
        let _ = std::thread::Builder::new().spawn(move || {
            self.empty_into(&mut self.outlet.lock());
            drop(running);
        });
        let _ = finished.recv_timeout(LAST_WAIT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_outlet_costs_lines_and_never_a_wait() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::open(Some(&folder.path().join("log"))).unwrap();
        let stuck = spool.outlet.lock();
        (0..10).for_each(|_| spool.add(&[b'x'; MAX_WAITING / 8]));
        assert_eq!(spool.dropped.load(Relaxed), 2);
        drop(stuck);
        spool.close();
    }
}
