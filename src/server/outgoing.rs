//! A response's body on its way to the client.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tollgate_limit::Receipt;

use super::activity::Busy;
use crate::limit::Ledger;
use crate::message::{Body, BoxError, PIECE};
use crate::node::overload::InFlight;
use crate::routing::access_log::Line;
use crate::telemetry::trace::Timeline;

/// What a request holds until its response has been sent.
pub(super) struct Hold {
    pub(super) busy: Busy,
    pub(super) _in_flight: InFlight,
    pub(super) line: Option<Box<Line>>,
    pub(super) _timeline: Option<Rc<Timeline>>,
    pub(super) _slots: Vec<Receipt>,
    /// If its limits have yet to see the end of the body.
    pub(super) ledger: Option<Box<Ledger>>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(ledger) = &mut self.ledger {
            ledger.finish();
            self.line.iter_mut().for_each(|line| line.correct_costs(ledger));
        }
    }
}

pub(super) struct Outgoing {
    body: Body,
    hold: Option<Hold>,
    /// What hyper has been given since the last wait for a flush.
    unflushed: usize,
}

impl Outgoing {
    pub(super) fn new(body: Body, hold: Option<Hold>) -> Self {
        Self { body, hold, unflushed: 0 }
    }

    pub(super) fn discard(&mut self) {
        self.body = Body::default();
    }
}

impl http_body::Body for Outgoing {
    type Data = Bytes;
    type Error = BoxError;

    /// Over HTTP/1.1 hyper would copy several pieces ahead of a reader that stalls. The flush wakes this task.
    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { body, hold, unflushed } = &mut *self;
        let activity = hold.as_ref().map(|hold| &hold.busy.0).filter(|activity| !activity.is_multiplexed());
        if activity.is_some_and(|activity| activity.awaits_flush()) {
            return Poll::Pending;
        }
        let frame = ready!(Pin::new(body).poll_frame(context));
        if let (Some(activity), Some(Ok(frame))) = (activity, &frame) {
            *unflushed += frame.data_ref().map_or(0, Bytes::len);
            if *unflushed >= PIECE / 8 {
                *unflushed = 0;
                activity.await_flush();
            }
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
