//! Whether the threads and tasks that the node cannot do without are still at work.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Checks are counted and not seconds, so that a pause of the whole process is no hang.
const SILENT_UNTIL_STALLED: u32 = 10;
const SILENT_UNTIL_FAILED: u32 = 20;

const SILENT: u8 = 0;
const BEATING: u8 = 1;
/// It shares a thread with one that beats.
const RUNNING: u8 = 2;
const ENDED: u8 = 3;
const DIED: u8 = 4;

#[derive(Debug, Clone, Default, PartialEq)]
enum Condition {
    #[default]
    Well,
    /// It may yet recover.
    Stalled(String),
    Failed(String),
}

#[derive(Default)]
pub(crate) struct Liveness {
    parts: Mutex<Vec<Part>>,
    condition: watch::Sender<Condition>,
}

struct Part {
    name: String,
    sign: Arc<AtomicU8>,
    silent_checks: u32,
}

/// One part's sign of life. Dropped by a panic, it fails the node.
pub(crate) struct Pulse(Arc<AtomicU8>);

impl Pulse {
    /// At least once a second.
    pub(crate) fn beat(&self) {
        self.0.store(BEATING, Relaxed);
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        self.0.store(if std::thread::panicking() { DIED } else { ENDED }, Relaxed);
    }
}

impl Liveness {
    /// Checks on a thread of its own, since any other may be the one that hangs.
    pub(crate) fn watch(self: &Arc<Self>) -> io::Result<()> {
        let weak = Arc::downgrade(self);
        let watching = move || {
            while weak.upgrade().map(|liveness| liveness.check()).is_some() {
                std::thread::sleep(CHECK_EVERY);
            }
        };
        std::thread::Builder::new().name("tollgate-watch".into()).spawn(watching).map(drop)
    }

    /// It is checked for silence from its first beat on.
    pub(crate) fn pulse(&self, name: impl Into<String>) -> Pulse {
        let sign = Arc::new(AtomicU8::new(RUNNING));
        self.parts.lock().push(Part { name: name.into(), sign: sign.clone(), silent_checks: 0 });
        Pulse(sign)
    }

    /// Has the node fail if this task panics.
    pub(crate) fn essential<F: Future>(
        &self,
        name: &str,
        task: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let pulse = self.pulse(name);
        async move {
            let _pulse = pulse;
            task.await
        }
    }

    /// What is wrong, if anything is.
    pub(crate) fn problem(&self) -> Option<String> {
        match &*self.condition.borrow() {
            Condition::Well => None,
            Condition::Stalled(why) | Condition::Failed(why) => Some(why.clone()),
        }
    }

    /// What is wrong, if only a restart can cure it.
    pub(crate) fn failure(&self) -> Option<String> {
        if let Condition::Failed(why) = &*self.condition.borrow() { Some(why.clone()) } else { None }
    }

    pub(crate) async fn fails(&self) {
        let _ = self.condition.subscribe().wait_for(|now| matches!(now, Condition::Failed(_))).await;
    }

    pub(crate) fn fail(&self, why: String) {
        self.enter(Condition::Failed(why));
    }

    fn check(&self) {
        let mut worst = Condition::Well;
        for Part { name, sign, silent_checks } in self.parts.lock().iter_mut() {
            let seen = sign.compare_exchange(BEATING, SILENT, Relaxed, Relaxed).unwrap_or_else(|other| other);
            *silent_checks = if seen == SILENT { silent_checks.saturating_add(1) } else { 0 };
            match (seen, *silent_checks) {
                (DIED, _) => return self.fail(format!("{name} has died")),
                (_, SILENT_UNTIL_FAILED..) => return self.fail(format!("{name} hangs")),
                (_, SILENT_UNTIL_STALLED..) => worst = Condition::Stalled(format!("{name} hangs")),
                _ => {}
            }
        }
        self.enter(worst);
    }

    fn enter(&self, next: Condition) {
        let has_changed = self.condition.send_if_modified(|now| {
            !matches!(now, Condition::Failed(_)) && std::mem::replace(now, next.clone()) != next
        });
        match next {
            _ if !has_changed => {}
            Condition::Well => tracing::info!("nothing hangs any longer"),
            Condition::Stalled(why) => tracing::error!("{why}, so the liveness probe fails"),
            Condition::Failed(why) => tracing::error!("{why}, so the gateway stops"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_silence_is_forgiven_and_a_long_one_is_final() {
        let liveness = Liveness::default();
        let pulse = liveness.pulse("worker 0");
        let after_silence = |checks| {
            pulse.beat();
            (0..=checks).for_each(|_| liveness.check());
            (liveness.problem().is_some(), liveness.failure().is_some())
        };
        let expected = [(false, false), (true, false), (false, false), (true, true), (true, true)];
        assert_eq!([9, 10, 0, 20, 0].map(after_silence), expected);
    }

    #[tokio::test]
    async fn a_task_may_end_but_not_panic() {
        let liveness = Liveness::default();
        tokio::spawn(liveness.essential("one", async {})).await.unwrap();
        liveness.check();
        assert_eq!(liveness.problem(), None);
        tokio::spawn(liveness.essential("another", async { panic!() })).await.unwrap_err();
        liveness.check();
        assert_eq!(liveness.failure().unwrap(), "another has died");
    }
}
