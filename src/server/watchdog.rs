//! Timeouts for client connections. Requests only raise flags and a sweep reads the clock, since a timer for
//! each request would cost more than its limiter.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::Bounds;
use crate::overload::Seat;

/// A connection past the limit is not worth a full header timeout.
const TURNED_AWAY_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// Close once the requests in flight have ended.
    Finish,
    Abort,
}

/// What one connection is doing. It stays on one thread; the atomics are there because hyper wants `Send`.
pub(super) struct Activity {
    pub(super) seat: Seat,
    requests: AtomicU32,
    /// Each of these three says what has happened since the last sweep.
    has_served: AtomicBool,
    has_read: AtomicBool,
    has_written: AtomicBool,
    awaits_head: AtomicBool,
    is_blocked: AtomicBool,
    /// HTTP/2 has traffic that is no request.
    is_multiplexed: AtomicBool,
    must_finish: AtomicBool,
    must_abort: AtomicBool,
    waker: AtomicWaker,
}

/// Counts a request as in flight until it is dropped.
pub(super) struct Busy(pub(super) Arc<Activity>);

impl Activity {
    pub(super) fn begin(self: &Arc<Self>, is_multiplexed: bool) -> Busy {
        self.requests.store(self.requests.load(Relaxed) + 1, Relaxed);
        self.has_served.store(true, Relaxed);
        self.awaits_head.store(false, Relaxed);
        self.is_multiplexed.store(is_multiplexed, Relaxed);
        Busy(self.clone())
    }

    /// Runs `work` until it ends or must abort. `finish` is called once, if it is asked to.
    pub(super) async fn guard<F: Future>(
        &self,
        work: F,
        finish: impl FnOnce(Pin<&mut F>),
    ) -> Option<F::Output> {
        let (mut work, mut finish, mut is_registered) = (pin!(work), Some(finish), false);
        poll_fn(|context| {
            if self.must_abort.load(Relaxed) {
                return Poll::Ready(None);
            }
            if let Some(finish) = finish.take_if(|_| self.must_finish.load(Relaxed)) {
                finish(work.as_mut());
                is_registered = false;
            }
            // A task's waker never changes, and only an order uses this one up.
            if !std::mem::replace(&mut is_registered, true) {
                self.waker.register(context.waker());
            }
            work.as_mut().poll(context).map(Some)
        })
        .await
    }

    fn order(&self, order: Order) {
        if !if order == Order::Finish { &self.must_finish } else { &self.must_abort }.swap(true, Relaxed) {
            self.waker.wake();
        }
    }

    /// What it is waiting for, and whether that wait has begun anew since the last call.
    fn observe(&self) -> (Wait, bool) {
        let [has_served, has_read, has_written] =
            [&self.has_served, &self.has_read, &self.has_written].map(|flag| flag.swap(false, Relaxed));
        if self.is_blocked.load(Relaxed) {
            (Wait::Reader, has_written)
        } else if self.requests.load(Relaxed) > 0 {
            (Wait::Traffic, has_read || has_written)
        } else if self.awaits_head.load(Relaxed) {
            (Wait::Head, has_served)
        } else {
            (Wait::Request, has_served)
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.requests.store(self.0.requests.load(Relaxed) - 1, Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    Head,
    Traffic,
    Reader,
    Request,
}

#[derive(Default)]
pub(super) struct Watchdog(Vec<(Weak<Activity>, Wait, Instant)>);

impl Watchdog {
    pub(super) fn watch(&mut self, seat: Seat) -> Arc<Activity> {
        let activity = Arc::new(Activity {
            seat,
            requests: 0.into(),
            has_served: false.into(),
            has_read: false.into(),
            has_written: false.into(),
            awaits_head: true.into(),
            is_blocked: false.into(),
            is_multiplexed: false.into(),
            must_finish: false.into(),
            must_abort: false.into(),
            waker: AtomicWaker::new(),
        });
        self.0.push((Arc::downgrade(&activity), Wait::Head, Instant::now()));
        activity
    }

    /// Ends the connections that have waited too long, and says how many are open.
    pub(super) fn sweep(&mut self, bounds: &Bounds) -> usize {
        let now = Instant::now();
        self.0.retain_mut(|(activity, known, since)| {
            let Some(activity) = activity.upgrade() else { return false };
            let (wait, is_new) = activity.observe();
            if is_new || wait != *known {
                (*known, *since) = (wait, now);
            }
            let limit = match wait {
                _ if activity.seat.is_turned_away => TURNED_AWAY_TIMEOUT,
                Wait::Head => bounds.header_timeout,
                Wait::Traffic => bounds.silence_timeout,
                Wait::Reader => bounds.write_timeout,
                Wait::Request => bounds.idle_timeout,
            };
            if now - *since >= limit {
                let is_polite = wait == Wait::Request && now - *since < limit + bounds.header_timeout;
                activity.order(if is_polite { Order::Finish } else { Order::Abort });
            }
            true
        });
        self.0.len()
    }

    pub(super) fn order_all(&self, order: Order) {
        self.0
            .iter()
            .filter_map(|(activity, ..)| activity.upgrade())
            .for_each(|activity| activity.order(order));
    }
}

/// A stream that tells the watchdog of its progress.
pub(super) struct Watched<S>(pub(super) S, pub(super) Arc<Activity>);

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (progress, activity) = (Pin::new(&mut self.0).poll_read(context, buffer), &self.1);
        if progress.is_ready() {
            activity.has_read.store(true, Relaxed);
            if activity.requests.load(Relaxed) == 0 && !activity.is_multiplexed.load(Relaxed) {
                activity.awaits_head.store(true, Relaxed);
            }
        }
        progress
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let progress = Pin::new(&mut self.0).poll_write(context, data);
        self.1.is_blocked.store(progress.is_pending(), Relaxed);
        if progress.is_ready() {
            self.1.has_written.store(true, Relaxed);
        }
        progress
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
