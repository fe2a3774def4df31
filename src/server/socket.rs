//! A client's socket, which tells its connection's activity of its progress and of its end.

use std::io;
use std::net::{Shutdown, TcpListener};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::task::{AbortHandle, spawn_local};

use super::activity::Activity;

/// Finds a client that has vanished, or whose goodbye is stuck behind a body that nobody reads.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));

/// Sets what accepted connections inherit.
pub(super) fn prepare(listener: &TcpListener) -> io::Result<()> {
    let socket = SockRef::from(listener);
    // Or the kernel would hold megabytes for each reader that stalls.
    #[cfg(target_os = "linux")]
    socket.set_tcp_notsent_lowat(128 << 10)?;
    socket.set_tcp_keepalive(&KEEPALIVE)
}

pub(super) struct Socket {
    reader: OwnedReadHalf,
    /// Shared with the task that waits for the client to leave.
    writer: Arc<OwnedWriteHalf>,
    lookout: AbortHandle,
    activity: Arc<Activity>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, activity: Arc<Activity>) -> Self {
        let (reader, writer) = stream.into_split();
        let writer = Arc::new(writer);
        let lookout = spawn_local(await_leaving(writer.clone(), activity.clone())).abort_handle();
        Self { reader, writer, lookout, activity }
    }

    fn stream(&self) -> &TcpStream {
        (*self.writer).as_ref()
    }

    fn poll_send(&self, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream().poll_write_ready(context))?;
            match self.stream().try_write(data) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }
}

/// hyper notices a client's end only by reading up to it, which it cannot while a body waits.
async fn await_leaving(writer: Arc<OwnedWriteHalf>, activity: Arc<Activity>) {
    // Of Tokio's interests, only this one wakes for the end and not for data.
    #[cfg(target_os = "linux")]
    if writer.ready(tokio::io::Interest::PRIORITY).await.is_ok() {
        activity.note_leaving();
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.lookout.abort();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = ready!(Pin::new(&mut self.reader).poll_read(context, buffer));
        self.activity.note_read(buffer.filled().len() - before);
        Poll::Ready(outcome)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        // A response first goes behind the other ready connections. A busy worker then writes a round of
        // responses back to back, which keeps the caches warm and wakes their readers less often.
        let progress = if self.activity.take_turn_to_yield() {
            context.waker().wake_by_ref();
            Poll::Pending
        } else {
            self.poll_send(context, data)
        };
        self.activity.note_write(progress.is_pending());
        progress
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.activity.note_flush() {
            context.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(self.stream()).shutdown(Shutdown::Write))
    }
}
