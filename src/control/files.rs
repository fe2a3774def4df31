//! Noticing that files have changed.
//!
//! Their metadata is polled. That follows editors' renames and Kubernetes' symlink swaps with no special
//! case, and works on mounts that deliver no events.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

const POLL_EVERY: Duration = Duration::from_millis(150);

/// Inode, size, and time of the last change.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Default)]
pub(super) struct Files(Vec<(PathBuf, Stamp)>);

fn stamp(path: &PathBuf) -> Stamp {
    std::fs::metadata(path).ok().map(|found| (found.ino(), found.size(), found.ctime(), found.ctime_nsec()))
}

impl Files {
    /// Known files keep their stamps, which were taken before they were read.
    pub(super) fn follow(&mut self, paths: &[PathBuf], only_these: bool) {
        self.0.retain(|(path, _)| !only_these || paths.contains(path));
        for path in paths {
            if self.0.iter().all(|(known, _)| known != path) {
                self.0.push((path.clone(), stamp(path)));
            }
        }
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
