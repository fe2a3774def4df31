//! Servers for the gateway to proxy to.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use super::{PATIENCE, eventually};

/// Answers each request with its own description: `port`, `method`, `target`, `headers` and `body`.
///
/// Request headers steer it: `x-status`, `x-reply-NAME` for a response header, `x-size` for a body of that many
/// bytes, and `x-hold` to wait for [`Upstream::release`].
pub(crate) struct Upstream {
    pub(crate) port: u16,
    state: Arc<State>,
    _runtime: Runtime,
}

struct State {
    port: u16,
    seen: Mutex<Vec<Value>>,
    released: Semaphore,
}

impl Upstream {
    pub(crate) fn start() -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(State { port, seen: Mutex::default(), released: Semaphore::new(0) });
        let shared = state.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let state = shared.clone();
                let service = hyper::service::service_fn(move |request| answer(request, state.clone()));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        Self { port, state, _runtime: runtime }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The requests so far.
    pub(crate) fn seen(&self) -> Vec<Value> {
        self.state.seen.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn await_requests(&self, count: usize) {
        eventually("the upstream has the requests", PATIENCE, || self.seen().len() >= count);
    }

    /// Lets this many held requests go on.
    pub(crate) fn release(&self, count: usize) {
        self.state.released.add_permits(count);
    }
}

async fn answer(
    request: http::Request<Incoming>,
    state: Arc<State>,
) -> hyper::Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let text = |name: &str| {
        let lines = head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        lines.collect::<Vec<_>>().join(" | ")
    };
    let description = json!({
        "port": state.port,
        "method": head.method.as_str(),
        "target": head.uri.to_string(),
        "headers": head.headers.keys().map(|name| (name.as_str(), text(name.as_str()))).collect::<Value>(),
        "body": String::from_utf8_lossy(&body.collect().await?.to_bytes()),
    });
    state.seen.lock().unwrap().push(description.clone());
    if head.headers.contains_key("x-hold") {
        state.released.acquire().await.unwrap().forget();
    }
    let mut response = http::Response::builder().status(text("x-status").parse().unwrap_or(200));
    for (name, value) in &head.headers {
        if let Some(name) = name.as_str().strip_prefix("x-reply-") {
            response = response.header(name, value);
        }
    }
    let body = text("x-size").parse().map_or_else(|_| description.to_string(), |size| "x".repeat(size));
    Ok(response.body(Full::from(body)).unwrap())
}

/// A server that speaks bytes. For each request's head, `act` gets its number on the connection, and says
/// whether to keep the connection. Returns its URL.
pub(crate) fn scripted(
    act: impl Fn(usize, &mut BufReader<TcpStream>) -> bool + Send + Sync + 'static,
) -> String {
    let (listener, act) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(act));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (mut stream, act) = (BufReader::new(stream), act.clone());
            std::thread::spawn(move || {
                (0..).all(|number| {
                    (&mut stream).lines().map_while(Result::ok).any(|line| line.is_empty())
                        && act(number, &mut stream)
                })
            });
        }
    });
    url
}

/// A port whose queue is full, so that an attempt to connect gets no answer.
pub(crate) struct Silent {
    pub(crate) url: String,
    _sockets: (socket2::Socket, Vec<TcpStream>),
}

impl Silent {
    pub(crate) fn start() -> Self {
        let listener = socket2::Socket::from(TcpListener::bind("127.0.0.1:0").unwrap());
        listener.listen(0).unwrap();
        let address = listener.local_addr().unwrap().as_socket().unwrap();
        let connect = || TcpStream::connect_timeout(&address, std::time::Duration::from_millis(200)).ok();
        Self { url: format!("http://{address}"), _sockets: (listener, std::iter::from_fn(connect).collect()) }
    }
}

/// An upstream that sends `/a` a body that never ends.
pub(crate) fn endless() -> String {
    scripted(|_, stream| {
        let mut response = std::io::Read::chain(&b"HTTP/1.1 200 OK\r\n\r\n"[..], std::io::repeat(b'x'));
        std::io::copy(&mut response, stream.get_mut()).is_ok()
    })
}

/// Accepts any upgrade, and sends back every byte.
pub(crate) fn echoing_sockets() -> String {
    scripted(|_, stream| {
        let mut writer = stream.get_ref().try_clone().unwrap();
        let head = b"HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
        let _ = writer.write_all(head).and_then(|()| std::io::copy(stream, &mut writer));
        false
    })
}
