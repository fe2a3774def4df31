//! One worker's connections to upstreams.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::ClientSettings;
use super::endpoint::Endpoint;
use super::multiplexed::{Channel, Channels};
use crate::message::{Body, Failure, Response};

const MAX_IDLE_PER_ENDPOINT: usize = 1024;
/// The largest head of a response, and the most of a body that is buffered each way.
const MAX_BUFFER: usize = 128 << 10;
/// A connection to a name is replaced this often, so that traffic follows DNS.
const NAMED_LIFE: Duration = Duration::from_secs(30);
/// A request that cannot be repeated avoids a connection that the upstream may be closing as idle.
const RECENTLY_PROVEN: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    WebSocket,
    Grpc,
}

#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub(super) protocol: Protocol,
    pub(super) is_idempotent: bool,
    pub(super) connect_timeout: Duration,
}

/// An HTTP/1.1 connection. Its own task puts it back into the pool once a response has ended.
struct Link {
    /// Taking it closes the connection.
    sender: RefCell<Option<http1::SendRequest<Body>>>,
    is_lent: Cell<bool>,
}

/// The connections to one endpoint.
struct Pool {
    /// Keeps the address that is this pool's key from being reused.
    _endpoint: Arc<Endpoint>,
    /// The most recently used last.
    idle: RefCell<Vec<(Rc<Link>, Instant)>>,
    multiplexed: Channels,
}

thread_local! {
    /// By endpoint and TLS settings: a connection verified under old ones must not serve under new ones.
    static POOLS: RefCell<HashMap<(usize, u64), Rc<Pool>>> = RefCell::default();
}

enum Sender {
    Http1(Rc<Link>),
    Http2(Channel),
}

/// Closes this worker's connections that have been idle for this long.
pub(crate) fn close_idle_connections(max_idle: Duration) {
    POOLS.with_borrow_mut(|pools| {
        pools.retain(|_, pool| {
            pool.idle.borrow_mut().retain(|(link, since)| {
                link.sender
                    .borrow_mut()
                    .take_if(|sender| sender.is_closed() || since.elapsed() >= max_idle)
                    .is_none()
            });
            pool.multiplexed.retire_old() || Rc::strong_count(pool) > 1
        });
    });
}

/// `Unreachable` means that nothing was sent, and that `body` is still whole.
pub(super) async fn send(
    endpoint: &Arc<Endpoint>,
    client: &ClientSettings,
    manner: Manner,
    body: &mut Body,
    head: &impl Fn(&Endpoint) -> http::Request<()>,
) -> Result<Response, Failure> {
    let pool = POOLS.with_borrow_mut(|pools| {
        let new = || {
            Rc::new(Pool {
                _endpoint: endpoint.clone(),
                idle: RefCell::default(),
                multiplexed: Channels::default(),
            })
        };
        let tls = if endpoint.secure { client.tls.fingerprint } else { 0 };
        pools.entry((Arc::as_ptr(endpoint).addr(), tls)).or_insert_with(new).clone()
    });
    let can_repeat = manner.is_idempotent && body.whole().is_some();
    let mut pooled = pool.take(manner.protocol, can_repeat);
    loop {
        let is_reused = pooled.is_some();
        let sender = match pooled.take() {
            Some(sender) => sender,
            None => Box::pin(connect(&pool, endpoint, client, manner)).await?,
        };
        let request = head(endpoint).map(|()| body.copy_or_take());
        let outcome = match sender {
            Sender::Http1(link) => {
                let sending =
                    link.sender.borrow_mut().as_mut().map(|sender| sender.try_send_request(request));
                link.is_lent.set(true);
                sending.ok_or(Failure::Broken)?.await.map(|response| response.map(Body::incoming))
            }
            Sender::Http2(channel) => Box::pin(channel.send(request, endpoint.secure)).await,
        };
        let mut error = match outcome {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        if let Some(unsent) = error.take_message() {
            *body = unsent.into_body();
            if !is_reused {
                return Err(Failure::Unreachable);
            }
        } else if !(is_reused && can_repeat) || error.error().is_parse() {
            return Err(blame(error.error(), endpoint));
        }
    }
}

fn blame(error: &hyper::Error, endpoint: &Endpoint) -> Failure {
    if error.is_user() {
        return Failure::within(error).unwrap_or(Failure::BadRequest("the body is incomplete"));
    }
    if endpoint.complaints.is_due() {
        tracing::warn!("{endpoint} sent no valid response: {error}");
    }
    Failure::Broken
}

impl Pool {
    fn take(&self, protocol: Protocol, can_repeat: bool) -> Option<Sender> {
        if protocol == Protocol::Grpc {
            return self.multiplexed.take().map(Sender::Http2);
        }
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_if(|(_, since)| can_repeat || since.elapsed() < RECENTLY_PROVEN))
            .find(|(link, _)| link.sender.borrow_mut().take_if(|sender| !sender.is_ready()).is_none())
            .map(|(link, _)| Sender::Http1(link))
    }
}

async fn connect(
    pool: &Rc<Pool>,
    endpoint: &Endpoint,
    client: &ClientSettings,
    manner: Manner,
) -> Result<Sender, Failure> {
    let life = if endpoint.ip.is_some() { client.max_life } else { client.max_life.min(NAMED_LIFE) };
    let is_http2 = manner.protocol == Protocol::Grpc;
    let connecting = async {
        let stream = timeout(manner.connect_timeout, endpoint.dial(manner.connect_timeout)).await??;
        if !endpoint.secure {
            return start(stream, pool, is_http2, life).await;
        }
        let stream =
            timeout(client.handshake_timeout, client.tls.connect(&endpoint.host, stream, is_http2)).await??;
        start(stream, pool, is_http2, life).await
    };
    let sender =
        connecting.await.inspect_err(|why| endpoint.mark_down(why)).map_err(|_| Failure::Unreachable)?;
    endpoint.mark_up();
    Ok(sender)
}

async fn start<S>(stream: S, pool: &Rc<Pool>, is_http2: bool, life: Duration) -> io::Result<Sender>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let (stream, opened) = (TokioIo::new(stream), Instant::now());
    if is_http2 {
        return pool.multiplexed.open(stream).await.map(Sender::Http2);
    }
    let (sender, connection) = http1::Builder::new()
        .writev(false)
        .max_buf_size(MAX_BUFFER)
        .handshake(stream)
        .await
        .map_err(io::Error::other)?;
    let link = Rc::new(Link { sender: RefCell::new(Some(sender)), is_lent: Cell::new(false) });
    let (lent, pool) = (link.clone(), pool.clone());
    spawn_local(async move {
        let mut connection = pin!(connection.with_upgrades());
        poll_fn(|context| {
            let progress = connection.as_mut().poll(context);
            if link.is_lent.get() && link.sender.borrow().as_ref().is_some_and(http1::SendRequest::is_ready) {
                link.is_lent.set(false);
                let (now, mut idle) = (Instant::now(), pool.idle.borrow_mut());
                if now - opened < life && idle.len() < MAX_IDLE_PER_ENDPOINT {
                    idle.push((link.clone(), now));
                } else {
                    link.sender.take();
                }
            }
            progress
        })
        .await
    });
    Ok(Sender::Http1(lent))
}
