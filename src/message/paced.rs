//! A body that is slowed to a rate in bytes.

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::BodyExt;

use super::{Body, BoxError, Failure};
use crate::limit::Pacer;

impl Body {
    pub(crate) fn paced(self, pacers: Vec<Pacer>) -> Self {
        if pacers.is_empty() || http_body::Body::is_end_stream(&self) {
            return self;
        }
        let length = self.length();
        let pieces =
            stream::try_unfold((pacers, self, Bytes::new()), |(pacers, mut body, mut held)| async move {
                while held.is_empty() {
                    match body.frame().await.transpose()?.map(Frame::into_data) {
                        Some(Ok(data)) => held = data,
                        Some(Err(trailers)) => return Ok(Some((trailers, (pacers, body, held)))),
                        None => return Ok::<_, BoxError>(None),
                    }
                }
                let piece =
                    held.split_to(Pacer::admit(&pacers, held.len()).await.ok_or(Failure::Overloaded)?);
                Ok(Some((Frame::data(piece), (pacers, body, held))))
            });
        Self::stream(pieces, length)
    }
}
