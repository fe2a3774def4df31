//! Shows the upstream's response to the limits that learn from it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};

use futures_util::stream;
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue};
use http_body::Body as _;

use super::Ledger;
use super::fields::auto::class_of;
use super::fields::settle::Reading;
use crate::message::{Body, Request, Response, Stop, split_unquoted};

pub(crate) async fn watch_upstream(
    request: &mut Request,
    ledger: &RefCell<Ledger>,
    send: impl AsyncFnOnce(&mut Request) -> Result<Response, Stop>,
) -> Result<Response, Stop> {
    if ledger.borrow_mut().reads_body() {
        accept_readable_codings(request.headers_mut());
    }
    ledger.borrow_mut().begin_watch(class_of(request.method().as_str(), request.path()));
    let mut outcome = send(request).await;
    let head = outcome.as_ref().ok().map(|response| (response.status(), response.headers()));
    if let (Some(reading), Ok(response)) = (ledger.borrow_mut().watch_response(head), &mut outcome) {
        *response.body_mut() = read_in_passing(std::mem::take(response.body_mut()), reading);
    }
    outcome
}

/// Otherwise a client could hide its use by asking for Brotli.
fn accept_readable_codings(headers: &mut HeaderMap) {
    let is_readable = |offer: &Cow<'_, str>| {
        let coding = offer.split(';').next().unwrap_or_default().trim();
        ["gzip", "deflate"].iter().any(|known| known.eq_ignore_ascii_case(coding))
    };
    let offers = split_unquoted(headers, &ACCEPT_ENCODING).filter(is_readable).collect::<Vec<_>>().join(", ");
    let offers = HeaderValue::try_from(offers).ok().filter(|offers| !offers.is_empty());
    headers.insert(ACCEPT_ENCODING, offers.unwrap_or(HeaderValue::from_static("identity")));
}

fn read_in_passing(mut body: Body, reading: Rc<RefCell<Reading>>) -> Body {
    if let Some(whole) = body.whole() {
        reading.borrow_mut().read(whole, true);
        return body;
    }
    let length = body.length();
    let frames = stream::poll_fn(move |context| {
        let frame = ready!(Pin::new(&mut body).poll_frame(context));
        match frame.as_ref().map(|frame| frame.as_ref().map(|frame| frame.data_ref())) {
            // Nobody asks for more once the stated length has come.
            Some(Ok(Some(data))) => reading.borrow_mut().read(data, body.length() == Some(0)),
            None | Some(Ok(None)) => reading.borrow_mut().read(&[], true),
            Some(Err(_)) => {}
        }
        Poll::Ready(frame)
    });
    Body::stream(frames, length)
}
