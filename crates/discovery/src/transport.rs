//! Connections to a registry, and single HTTP exchanges over them.

use std::fmt;
use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HOST};
use http::{HeaderMap, StatusCode, request};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

/// The largest answer, packed or unpacked. A Eureka of 10,000 instances sends about 10 MB.
pub(crate) const MAX_ANSWER: usize = 64 << 20;

/// Why a registry gave no usable answer. It never holds a credential.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Http1(#[from] hyper::Error),
    #[error(transparent)]
    Http2(#[from] h2::Error),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error("no answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("the connection was closed")]
    Closed,
    #[error("it resets one connection after another")]
    Resetting,
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("its answer cannot be read: {0}")]
    Unreadable(&'static str),
    #[error("it refused with code {code}: {message}")]
    Refused { code: i64, message: String },
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Address {
    /// An IPv6 address keeps its brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) tls: bool,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Address {
    pub(crate) fn of(url: &Url) -> Option<Self> {
        let host = url.host_str().filter(|_| ["http", "https"].contains(&url.scheme()))?;
        Some(Self { host: host.to_owned(), port: url.port_or_known_default()?, tls: url.scheme() == "https" })
    }

    /// The stream, and this machine's address on it.
    pub(crate) async fn connect(&self, protocol: &[u8]) -> io::Result<(Box<dyn Stream>, IpAddr)> {
        let host = self.host.trim_matches(['[', ']']);
        let stream = TcpStream::connect((host, self.port)).await?;
        stream.set_nodelay(true)?;
        let local = stream.local_addr()?.ip();
        if !self.tls {
            return Ok((Box::new(stream), local));
        }
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok((Box::new(connector(protocol)?.connect(name, stream).await?), local))
    }

    /// One request on a connection of its own. Any status but 200 is an error.
    pub(crate) async fn fetch(
        &self,
        request: request::Builder,
        body: String,
        within: Duration,
    ) -> Result<Bytes, Error> {
        Ok(self.fetch_with_headers(request, body, within).await?.1)
    }

    pub(crate) async fn fetch_with_headers(
        &self,
        request: request::Builder,
        body: String,
        within: Duration,
    ) -> Result<(HeaderMap, Bytes), Error> {
        let request = request.header(HOST, self.to_string()).header(ACCEPT_ENCODING, "gzip");
        let request = request.body(Full::new(Bytes::from(body)))?;
        tokio::time::timeout(within, self.exchange(request)).await?
    }

    async fn exchange(&self, request: http::Request<Full<Bytes>>) -> Result<(HeaderMap, Bytes), Error> {
        let (stream, _) = self.connect(b"http/1.1").await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let mut driver = tokio::task::JoinSet::new();
        driver.spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        if head.status != StatusCode::OK {
            return Err(Error::Status(head.status));
        }
        let body = Limited::new(body, MAX_ANSWER).collect().await.map_err(io::Error::other)?.to_bytes();
        if head.headers.get(CONTENT_ENCODING).is_none_or(|encoding| encoding != "gzip") {
            return Ok((head.headers, body));
        }
        let mut unpacked = Vec::new();
        flate2::read::GzDecoder::new(&body[..]).take(MAX_ANSWER as u64).read_to_end(&mut unpacked)?;
        Ok((head.headers, unpacked.into()))
    }
}

fn connector(protocol: &[u8]) -> io::Result<TlsConnector> {
    static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Arc::new(roots)
    });
    #[allow(deprecated, reason = "the other provider takes minutes to build")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(ROOTS.clone())
        .with_no_client_auth();
    config.alpn_protocols = vec![protocol.to_owned()];
    Ok(Arc::new(config).into())
}
