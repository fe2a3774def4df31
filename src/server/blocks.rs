//! Ending a stream or a WebSocket when one of the keys that it was admitted under is blocked.

use std::future::pending;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use compact_str::CompactString;
use futures_util::stream;
use http_body::Body as _;
use tokio::time::sleep;

use super::worker::Worker;
use crate::limit::{Ledger, Policy};
use crate::message::Body;

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A body of a stated length up to this is no stream, and is spared the timer.
const LONGEST_PLAIN_BODY: u64 = 1 << 20;

pub(super) struct BlockWatch {
    worker: Rc<Worker>,
    keys: Vec<(Arc<Policy>, CompactString)>,
}

impl BlockWatch {
    pub(super) fn new(worker: &Rc<Worker>, ledger: &Ledger) -> Self {
        let keys = ledger.charges.iter().filter(|charge| !charge.is_blocked());
        let keys = keys.filter_map(|charge| Some((charge.policy.clone(), charge.key()?.into())));
        Self { worker: worker.clone(), keys: keys.collect() }
    }

    pub(super) fn is_needed(body: &Body, ledger: &Ledger) -> bool {
        !ledger.charges.is_empty()
            && body.whole().is_none()
            && body.length().is_none_or(|length| length > LONGEST_PLAIN_BODY)
    }

    pub(super) async fn until_blocked(self) {
        if self.keys.is_empty() {
            return pending().await;
        }
        loop {
            sleep(CHECK_EVERY).await;
            // A reload makes new limits, so they are found by name.
            let table = self.worker.table();
            let is_blocked = |(policy, key): &(Arc<Policy>, CompactString)| {
                table.limits.iter().any(|limit| limit.policy.name == policy.name && limit.is_blocked(key))
            };
            if self.keys.iter().any(is_blocked) {
                return;
            }
        }
    }

    /// The body ends with an error, so that the client cannot take it for whole.
    pub(super) fn cut(self, mut body: Body) -> Body {
        let (length, mut watch) = (body.length(), Some(Box::pin(self.until_blocked())));
        let frames = stream::poll_fn(move |context| {
            let Some(blocked) = &mut watch else { return Poll::Ready(None) };
            if blocked.as_mut().poll(context).is_pending() {
                return Pin::new(&mut body).poll_frame(context);
            }
            watch = None;
            Poll::Ready(Some(Err("its key is blocked".into())))
        });
        Body::stream(frames, length)
    }
}
