//! Timeouts for client connections. Requests only raise flags and a sweep reads the clock, since a timer for
//! each request would cost more than its limiter.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::activity::{Activity, Order, Wait};
use crate::node::overload::ConnectionPermit;
use crate::routing::table::Bounds;

/// A connection past the limit is not worth a full header timeout.
const TURNED_AWAY_TIMEOUT: Duration = Duration::from_secs(1);
/// Once a client has left, how long the bytes that it sent may go unread.
const LEFT_TIMEOUT: Duration = Duration::from_millis(500);
const REST_AFTER: Duration = Duration::from_millis(500);
/// How long a closing connection outlasts its last request. An HTTP/2 client may never acknowledge `GOAWAY`.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(3);

/// Fewer connections' buffers than this are not worth a call to the system.
const WORTH_RETURNING: usize = 128;

#[derive(Default)]
pub(super) struct Watchdog {
    watched: Vec<(Weak<Activity>, Wait, Instant)>,
    /// The most connections that have held buffers at once since memory was last returned.
    most_awake: usize,
}

impl Watchdog {
    pub(super) fn watch(&mut self, permit: ConnectionPermit) -> Arc<Activity> {
        let activity = Arc::new(Activity::new(permit));
        self.watched.push((Arc::downgrade(&activity), Wait::Head, Instant::now()));
        activity
    }

    /// Ends the connections that have waited too long, and says how many are open.
    pub(super) fn sweep(&mut self, bounds: &Bounds) -> usize {
        let (now, mut awake) = (Instant::now(), 0);
        self.watched.retain_mut(|(activity, known, since)| {
            let Some(activity) = activity.upgrade() else { return false };
            awake += usize::from(!activity.has_order(Order::Rest));
            let (wait, is_new) = activity.observe();
            if is_new || wait != *known {
                (*known, *since) = (wait, now);
            }
            let (limit, order) = match wait {
                _ if activity.permit.is_turned_away() => (TURNED_AWAY_TIMEOUT, Order::Abort),
                Wait::Traffic if activity.has_left() => (LEFT_TIMEOUT, Order::Abort),
                Wait::Traffic => (bounds.silence_timeout, Order::Abort),
                Wait::Reader => (bounds.write_timeout, Order::Abort),
                _ if activity.has_order(Order::Close) => (CLOSING_TIMEOUT, Order::Abort),
                Wait::Head => (bounds.header_timeout, Order::Close),
                Wait::Request => (bounds.idle_timeout, Order::Close),
            };
            if now - *since >= limit {
                activity.order(order);
            } else if wait == Wait::Request && now - *since >= REST_AFTER {
                activity.order(Order::Rest);
            }
            true
        });
        self.return_memory(awake);
        self.watched.len()
    }

    /// The allocator would keep a crowd's buffers for as long as the gateway stays quiet.
    fn return_memory(&mut self, awake: usize) {
        self.most_awake = self.most_awake.max(awake);
        if self.most_awake >= 2 * awake + WORTH_RETURNING {
            self.most_awake = awake;
            mimalloc::collect(true);
        }
    }

    pub(super) fn order_all(&self, order: Order) {
        self.watched
            .iter()
            .filter_map(|(activity, ..)| activity.upgrade())
            .for_each(|activity| activity.order(order));
    }
}
