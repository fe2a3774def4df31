//! Noticing that files have changed.
//!
//! Their metadata is polled. That follows editors' renames and Kubernetes' symlink swaps with no special
//! case, and works on mounts that deliver no events.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const POLL_EVERY: Duration = Duration::from_millis(150);
const MAX_FILES: usize = 4096;

/// Inode, size, and time of the last change.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Default)]
pub(super) struct Files(Vec<(PathBuf, Stamp)>);

fn stamp(path: &PathBuf) -> Stamp {
    std::fs::metadata(path).ok().map(|found| (found.ino(), found.size(), found.ctime(), found.ctime_nsec()))
}

impl Files {
    /// Known files keep their stamps, which were taken before they were read. A new one that has changed
    /// since `read_at` gets none, and so is read again.
    pub(super) fn add(&mut self, paths: &[PathBuf], read_at: SystemTime) {
        let read_at = read_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let is_older = |&(.., seconds, nanoseconds): &(u64, u64, i64, i64)| {
            (seconds, nanoseconds) < (read_at.as_secs().cast_signed(), read_at.subsec_nanos().into())
        };
        for path in paths {
            if self.0.iter().all(|(known, _)| known != path) {
                self.0.push((path.clone(), stamp(path).filter(is_older)));
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_FILES));
    }

    /// Forgets the others, unless they are missing: a deleted file may come back.
    pub(super) fn keep(&mut self, paths: &[PathBuf]) {
        self.0.retain(|(path, stamp)| stamp.is_none() || paths.contains(path));
    }

    /// Returns once some have changed and then stayed the same for one round, as a finished write does.
    pub(super) async fn changed(&mut self) {
        let mut previous = Vec::new();
        loop {
            tokio::time::sleep(POLL_EVERY).await;
            let current: Vec<_> = self.0.iter().map(|(path, _)| (path.clone(), stamp(path))).collect();
            if current != self.0 && current == previous {
                self.0 = current;
                return;
            }
            previous = current;
        }
    }
}
