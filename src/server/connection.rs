//! One client connection: TLS, then HTTP/1.1 or HTTP/2.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::watchdog::{Activity, Watched};
use super::worker::Worker;
use super::{Bounds, LocalExecutor, reply};
use crate::message::Peer;

/// Also the most that is read or queued for writing at a time.
const LEAST_BUFFER: usize = 64 << 10;
const HYPERS_MAX_HEADERS: usize = 100;

pub(super) struct Client {
    pub(super) worker: Rc<Worker>,
    pub(super) peer: Rc<Peer>,
    pub(super) activity: Arc<Activity>,
}

pub(super) async fn serve(
    stream: std::net::TcpStream,
    peer: SocketAddr,
    activity: Arc<Activity>,
    worker: Rc<Worker>,
) {
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    let (stream, tls) = (Watched(stream, activity.clone()), worker.table().tls.clone());
    let client = Rc::new(Client { worker, peer: Peer::new(peer, tls.is_some()), activity });
    let Some(config) = tls else { return speak(stream, client).await };
    let secured = async {
        if let Some(Ok(stream)) =
            client.activity.guard(TlsAcceptor::from(config).accept(stream), |_| {}).await
        {
            speak(stream, client.clone()).await;
        }
    };
    Box::pin(secured).await;
}

async fn speak(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, client: Rc<Client>) {
    let (builder, activity) = (builder(&client.worker.table().bounds), client.activity.clone());
    let service = service_fn(move |request| reply::to(request, client.clone()));
    let connection = builder.serve_connection_with_upgrades(TokioIo::new(stream), service);
    activity.guard(connection, |connection| connection.graceful_shutdown()).await;
}

fn builder(bounds: &Bounds) -> auto::Builder<LocalExecutor> {
    let mut builder = auto::Builder::new(LocalExecutor);
    let head_size = bounds.max_header_size.saturating_mul(2).max(LEAST_BUFFER);
    builder.http1().writev(false).max_buf_size(head_size).header_read_timeout(None);
    if bounds.max_headers > HYPERS_MAX_HEADERS {
        builder.http1().max_headers(bounds.max_headers);
    }
    builder
        .http2()
        .max_concurrent_streams(bounds.max_streams)
        .max_pending_accept_reset_streams(bounds.max_resets)
        .max_header_list_size(head_size.try_into().unwrap_or(u32::MAX))
        .max_send_buf_size(LEAST_BUFFER);
    builder
}
