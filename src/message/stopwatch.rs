//! The time that a request spends on its upstream. Waiting in a limit's queue, or for the client, is not that.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use futures_util::stream;
use http_body::Body as _;
use tokio::time::{Instant, timeout};

use super::Body;

/// How often a time limit that has nearly run out looks at a stopwatch that is paused.
const WHILE_PAUSED: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Stopwatch {
    earlier: Cell<Duration>,
    /// `None` while it is paused.
    running_since: Cell<Option<Instant>>,
    pauses: Cell<u32>,
    is_timing_out: Cell<bool>,
}

/// Lasts until it is dropped.
pub(crate) struct Pause(Rc<Stopwatch>);

impl Stopwatch {
    pub(crate) fn start() -> Rc<Self> {
        Rc::new(Self { running_since: Some(Instant::now()).into(), ..Self::default() })
    }

    pub(crate) fn read(&self) -> Duration {
        self.earlier.get() + self.running_since.get().map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(crate) fn pause(self: &Rc<Self>) -> Pause {
        self.earlier.set(self.read());
        self.running_since.set(None);
        self.pauses.update(|pauses| pauses + 1);
        Pause(self.clone())
    }

    /// `None` if the stopwatch has run for `limit` first.
    pub(crate) async fn limit<F: Future>(&self, limit: Duration, work: F) -> Option<F::Output> {
        let (end, mut work) = (self.read().saturating_add(limit), pin!(Some(work)));
        while let Some(left) = end.checked_sub(self.read()) {
            let wait = if self.pauses.get() > 0 { left.max(WHILE_PAUSED) } else { left };
            if let Ok(output) = timeout(wait, work.as_mut().as_pin_mut()?).await {
                return Some(output);
            }
        }
        self.is_timing_out.set(true);
        work.set(None);
        self.is_timing_out.set(false);
        None
    }

    /// Tells work that is being dropped a time limit from a client that has left.
    pub(crate) fn is_timing_out(&self) -> bool {
        self.is_timing_out.get()
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.pauses.update(|pauses| pauses - 1);
        if self.0.pauses.get() == 0 {
            self.0.running_since.set(Some(Instant::now()));
        }
    }
}

impl Body {
    /// Pauses the stopwatch whenever its reader has to wait.
    pub(crate) fn pausing(mut self, stopwatch: Rc<Stopwatch>) -> Self {
        let (length, mut pause) = (self.length(), None);
        let frames = stream::poll_fn(move |context| {
            let progress = Pin::new(&mut self).poll_frame(context);
            drop(std::mem::replace(&mut pause, progress.is_pending().then(|| stopwatch.pause())));
            progress
        });
        Self::stream(frames, length)
    }
}
