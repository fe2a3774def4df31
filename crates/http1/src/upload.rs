//! Framing a request's body.

use std::future::poll_fn;
use std::io::Write;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use http_body::Body as _;
use tokio::task::{JoinHandle, spawn_local};

use crate::{Connection, Error, Messages};

/// The most of a body that waits in the connection's buffer.
const BUFFERED: usize = 16 << 10;

/// A request's body on its way out.
pub struct Upload<M: Messages> {
    /// `None` once all of it is framed.
    source: Option<Box<Source<M>>>,
    state: State,
    has_sent: bool,
}

#[derive(PartialEq)]
enum State {
    Sending,
    Complete,
    Failed,
}

struct Source<M: Messages> {
    body: M::Body,
    /// What did not fit in the buffer.
    held: Bytes,
    /// `None` if it goes in chunks.
    left: Option<u64>,
    trailers: Vec<HeaderName>,
}

impl<M: Messages> Upload<M> {
    /// The head must already state the body's length, or that it is chunked. Only these `trailers` are passed on.
    pub fn new(connection: &Connection, body: M::Body, trailers: impl FnOnce() -> Vec<HeaderName>) -> Self {
        let source = match (body.size_hint().exact(), M::whole(&body)) {
            (Some(0), _) => None,
            (Some(_), Some(data)) if data.len() <= BUFFERED => {
                connection.unsent().extend_from_slice(data);
                None
            }
            (left, _) => Some(Box::new(Source { body, held: Bytes::new(), left, trailers: trailers() })),
        };
        Self { source, state: State::Sending, has_sent: false }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.state == State::Complete
    }

    pub(crate) fn poll(
        &mut self,
        connection: &Connection,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if self.state != State::Sending {
            return Poll::Ready(Ok(()));
        }
        let result = ready!(self.poll_rest(connection, context));
        self.state = if result.is_ok() { State::Complete } else { State::Failed };
        Poll::Ready(result)
    }

    fn poll_rest(&mut self, connection: &Connection, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            let progress = match &mut self.source {
                Some(source) => source.poll_fill(&mut connection.unsent(), context)?,
                None => Poll::Ready(true),
            };
            if progress == Poll::Ready(true) {
                self.source = None;
            }
            let sent = ready!(connection.poll_send(&mut self.has_sent, context));
            sent.map_err(if self.has_sent { Error::Connection } else { Error::Unsent })?;
            if ready!(progress) {
                return Poll::Ready(Ok(()));
            }
        }
    }

    /// An upstream may answer before it has read the body. The rest then goes on in a task, whatever the reader of
    /// the response does.
    pub(crate) fn finish_apart(
        mut self,
        connection: &Rc<Connection>,
    ) -> Option<JoinHandle<Result<(), Error>>> {
        let connection = (self.state == State::Sending).then(|| connection.clone())?;
        Some(spawn_local(poll_fn(move |context| self.poll(&connection, context))))
    }
}

impl<M: Messages> Source<M> {
    /// True at the body's end, and false when the buffer is full.
    fn poll_fill(&mut self, buffer: &mut Vec<u8>, context: &mut Context<'_>) -> Poll<Result<bool, Error>> {
        while buffer.len() < BUFFERED {
            if !self.held.is_empty() {
                let piece = self.held.split_to(self.held.len().min(BUFFERED - buffer.len()));
                self.frame(&piece, buffer);
                continue;
            } else if self.left == Some(0) {
                return Poll::Ready(Ok(true));
            }
            let frame =
                ready!(Pin::new(&mut self.body).poll_frame(context)).transpose().map_err(Error::Body)?;
            match (frame.map(|frame| frame.into_data()), &mut self.left) {
                (Some(Ok(data)), None) => self.held = data,
                (Some(Ok(data)), Some(left)) if data.len() as u64 <= *left => {
                    (*left, self.held) = (*left - data.len() as u64, data);
                }
                (_, Some(_)) => {
                    return Poll::Ready(Err(Error::Body("it is not of its stated length".into())));
                }
                (end, None) => {
                    self.end(
                        &end.and_then(|frame| frame.err()?.into_trailers().ok()).unwrap_or_default(),
                        buffer,
                    );
                    return Poll::Ready(Ok(true));
                }
            }
        }
        Poll::Ready(Ok(false))
    }

    fn frame(&self, data: &[u8], buffer: &mut Vec<u8>) {
        if self.left.is_some() {
            return buffer.extend_from_slice(data);
        }
        let _ = write!(buffer, "{:x}\r\n", data.len());
        buffer.extend_from_slice(data);
        buffer.extend_from_slice(b"\r\n");
    }

    fn end(&self, trailers: &HeaderMap, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(b"0\r\n");
        for (name, value) in trailers.iter().filter(|(name, _)| self.trailers.contains(name)) {
            buffer.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        buffer.extend_from_slice(b"\r\n");
    }
}
