//! A request's body on its way from the client.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http::Version;
use http::header::EXPECT;
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};

use super::activity::{Busy, UnreadBody};
use super::connection::Client;
use crate::message::{Body, BoxError, Failure, Request};
use crate::routing::table::Table;
use crate::upstream::is_grpc;

/// A body must average 500 bytes a second, so that a trickle cannot hold a request open.
const EARNED_PER_BYTE: Duration = Duration::from_millis(2);

struct Upload {
    body: Body,
    /// How much longer the body may take. Only time spent waiting for the client counts.
    time_left: Duration,
    max_time_left: Duration,
    /// A body may outlast its response, and keeps the connection busy until then.
    busy: Busy,
    unread: Option<UnreadBody>,
}

pub(super) fn watch_body(request: &mut Request, client: &Client, table: &Table) {
    let is_multiplexed = request.version() == Version::HTTP_2;
    // Asking for the body would tell a client that expects it to continue. In HTTP/2 trailers may yet follow.
    let may_be_held = request.body().length().is_some_and(|length| length <= table.bounds.budget.each as u64);
    if may_be_held && !is_multiplexed && !request.headers().contains_key(EXPECT) {
        request.body_mut().take_in_if_ready();
    }
    // A gRPC stream may be silent for as long as it likes.
    if request.body().whole().is_none() && !is_grpc(request) {
        let (length, time_left) = (request.body().length(), table.bounds.body_timeout);
        let upload = Upload {
            body: std::mem::take(request.body_mut()),
            time_left,
            max_time_left: time_left,
            busy: client.activity.begin(is_multiplexed),
            unread: (!is_multiplexed).then(|| client.activity.note_unread_body()),
        };
        *request.body_mut() = Body::stream(stream::try_unfold(upload, Upload::next), length);
    }
}

impl Upload {
    async fn next(mut self) -> Result<Option<(Frame<Bytes>, Self)>, BoxError> {
        if self.unread.take().is_some() && self.busy.0.has_left() {
            return Err("the client has left".into());
        }
        let started = Instant::now();
        let frame = timeout(self.time_left, self.body.frame())
            .await
            .map_err(|_| Failure::BodyTimeout)?
            .transpose()?;
        let bytes = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        let earned = EARNED_PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX);
        self.time_left = (self.time_left.saturating_sub(started.elapsed()) + earned).min(self.max_time_left);
        Ok(frame.map(|frame| (frame, self)))
    }
}
