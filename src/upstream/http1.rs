//! One HTTP/1.1 exchange with an upstream, run by the task of the request that it is for.
//!
//! A connection goes back to its pool only when both messages have ended cleanly, with no byte left over.

mod connection;
mod decoder;
mod download;
mod head;
#[cfg(test)]
mod tests;
mod upload;

use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::{Method, StatusCode};

pub(super) use self::connection::Connection;
pub(crate) use self::connection::{Stream, Upgraded};
pub(crate) use self::decoder::{Decoder, Piece};
use self::download::Download;
use self::head::Head;
pub(crate) use self::head::{HeadParser, Malformed};
pub(super) use self::upload::Upload;
use super::names::NameSet;
use crate::message::{BoxError, Response};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    /// Not one byte left this process.
    #[error("{0}")]
    Unsent(io::Error),
    #[error("the request's body failed: {0}")]
    Body(BoxError),
    #[error("{0}")]
    Connection(#[from] io::Error),
    #[error("{0}")]
    Malformed(#[from] Malformed),
}

/// Sends what [`Connection::write_head`] has written, then the body, and reads the response's head. `release` is given
/// the connection if it is fit for another exchange.
pub(super) fn exchange(
    connection: Rc<Connection>,
    upload: Upload,
    method: &Method,
    hop_by_hop: &NameSet,
    release: impl FnOnce(Rc<Connection>) + Unpin + 'static,
) -> impl Future<Output = Result<Response, Error>> {
    let (mut parser, mut parts) =
        (HeadParser::new(method == Method::HEAD), Some((connection, upload, release)));
    poll_fn(move |context| {
        let Some((connection, upload, _)) = &mut parts else { return Poll::Pending };
        let head = ready!(poll_head(connection, upload, &mut parser, hop_by_hop, context))?;
        let Some((connection, upload, release)) = parts.take() else { return Poll::Pending };
        Poll::Ready(respond(head, connection, upload, release))
    })
}

fn poll_head(
    connection: &Connection,
    upload: &mut Upload,
    parser: &mut HeadParser,
    hop_by_hop: &NameSet,
    context: &mut Context<'_>,
) -> Poll<Result<Head, Error>> {
    match upload.poll(connection, context) {
        // An upstream that stops reading may have said why.
        Poll::Ready(Ok(()) | Err(Error::Connection(_))) | Poll::Pending => {}
        Poll::Ready(Err(error)) => return Poll::Ready(Err(error)),
    }
    loop {
        if let Some(head) = parser.parse(&mut connection.received(), |name| hop_by_hop.contains(name))? {
            return Poll::Ready(Ok(head));
        }
        if ready!(connection.poll_receive(context))? == 0 {
            let closed = io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection");
            return Poll::Ready(Err(closed.into()));
        }
    }
}

fn respond(
    Head { mut response, decoder, keeps_alive }: Head,
    connection: Rc<Connection>,
    upload: Upload,
    release: impl FnOnce(Rc<Connection>) + Unpin + 'static,
) -> Result<Response, Error> {
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let upgraded = Rc::into_inner(connection).filter(|_| upload.is_complete()).map(Connection::upgrade);
        response.extensions_mut().insert(upgraded.ok_or(Malformed("it switched protocols in mid-request"))?);
        return Ok(response);
    }
    let release = (keeps_alive && upload.is_complete()).then_some(release);
    let uploading = upload.finish_apart(&connection);
    *response.body_mut() = Download::new(connection, decoder, release, uploading).into_body();
    Ok(response)
}
