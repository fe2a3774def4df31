//! How the HTTP/1.1 client builds the gateway's messages.

use bytes::Bytes;
use futures_util::Stream;
use http::HeaderMap;
use http_body::Frame;

use crate::message::{Body, BoxError, spare_headers};

/// `Body` is public, so implementing the trait for it would add the trait to the gateway's API.
pub(super) struct Messages;

impl tollgate_http1::Messages for Messages {
    type Body = Body;

    fn whole(body: &Body) -> Option<&Bytes> {
        body.whole()
    }

    fn stream(
        frames: impl Stream<Item = Result<Frame<Bytes>, BoxError>> + 'static,
        length: Option<u64>,
    ) -> Body {
        Body::stream(frames, length)
    }

    fn headers() -> HeaderMap {
        spare_headers()
    }
}
