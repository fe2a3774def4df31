//! Turns options into connections.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::TcpKeepalive;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ErrorKind, IntoConnectionInfo,
    RedisConnectionInfo, RedisFuture, RedisResult, TlsCertificates,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::RedisOptions;
use super::errors::classify;
use super::options::{Address, Credentials, Topology};
use crate::remote::Fault;

/// How long one Sentinel or Cluster node has to answer before the next is asked too.
const HEAD_START: Duration = Duration::from_millis(25);

/// Balancers drop idle connections without a word, and a worker may have no use for its own for long.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) struct Dialler {
    options: RedisOptions,
    attempts: AtomicUsize,
}

impl Dialler {
    pub(super) fn new(options: RedisOptions) -> RedisResult<Self> {
        let dialler = Self { options, attempts: AtomicUsize::new(0) };
        let first = match dialler.topology() {
            Topology::Standalone(address) => Some(address),
            Topology::Sentinel { sentinels: addresses, .. } | Topology::Cluster(addresses) => {
                addresses.first()
            }
        };
        let first = first.ok_or((ErrorKind::InvalidClientConfig, "the list of Redis nodes is empty"))?;
        dialler.client(first, &dialler.options.credentials, 0)?;
        // The library would take text that is not PEM for an empty list, and then trust nobody.
        let roots = dialler.options.tls.as_ref().and_then(|tls| tls.roots.as_deref());
        if roots.is_some_and(|pem| CertificateDer::from_pem_slice(pem).is_err()) {
            return Err((ErrorKind::InvalidClientConfig, "the trusted roots hold no PEM certificate").into());
        }
        Ok(dialler)
    }

    pub(super) fn topology(&self) -> &Topology {
        &self.options.topology
    }

    pub(super) fn prefix(&self) -> &str {
        &self.options.prefix
    }

    pub(super) fn connect_timeout(&self) -> Duration {
        self.options.connect_timeout
    }

    fn client(
        &self,
        (host, port): &Address,
        credentials: &Credentials,
        database: u32,
    ) -> RedisResult<Client> {
        let mut login = RedisConnectionInfo::default().set_db(database.into()).set_skip_set_lib_name();
        if let Some(username) = &credentials.username {
            login = login.set_username(username);
        }
        if let Some(password) = &credentials.password {
            login = login.set_password(password);
        }
        let (host, port) = (host.clone(), *port);
        let address = match self.options.tls {
            None => ConnectionAddr::Tcp(host, port),
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
        };
        let info = address.into_connection_info()?.set_redis_settings(login);
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true).set_keepalive(keepalive));
        let Some(tls) = self.options.tls.clone() else { return Client::open(info) };
        let client_tls =
            tls.identity.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        Client::build_with_tls(info, TlsCertificates { client_tls, root_cert: tls.roots })
    }

    /// With `ip`, the address's host is only the name that the certificate must bear.
    async fn log_in(
        &self,
        address: &Address,
        ip: Option<IpAddr>,
        credentials: &Credentials,
        database: u32,
    ) -> RedisResult<MultiplexedConnection> {
        // A call has no timeout, because its late reply is still wanted.
        let mut config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.options.connect_timeout))
            .set_response_timeout(None);
        if let Some(ip) = ip {
            config = config.set_dns_resolver(ResolveTo(ip));
        }
        let open = async |credentials| {
            let client = self.client(address, credentials, database)?;
            client.get_multiplexed_async_connection_with_config(&config).await
        };
        let nobody = Credentials::default();
        match open(credentials).await {
            // A server with no password refuses one, and Spring connects all the same.
            Err(error)
                if error.kind() == ErrorKind::AuthenticationFailed && credentials.username.is_none() =>
            {
                open(&nobody).await.or(Err(error))
            }
            result => result,
        }
    }

    pub(super) async fn server(&self, address: &Address) -> RedisResult<MultiplexedConnection> {
        let RedisOptions { credentials, database, .. } = &self.options;
        let Topology::Cluster(seeds) = self.topology() else {
            return self.log_in(address, None, credentials, *database).await;
        };
        // As in Spring, a Cluster ignores the database: it has only one.
        let mut result = self.log_in(address, None, credentials, 0).await;
        // Nodes often announce IP addresses, while their certificate bears the name that clients are given.
        let Ok(ip) = address.0.parse() else { return result };
        for (name, _) in seeds.iter().filter(|(host, _)| host.parse::<IpAddr>().is_err()) {
            if !result.as_ref().is_err_and(|error| error.to_string().contains("invalid peer certificate")) {
                break;
            }
            result = self.log_in(&(name.clone(), address.1), Some(ip), credentials, 0).await;
        }
        result
    }

    pub(super) async fn sentinel(&self, address: &Address) -> Result<MultiplexedConnection, Fault> {
        self.log_in(address, None, &self.options.sentinel_credentials, 0)
            .await
            .map_err(|error| classify(&error))
    }

    /// The one command that Sentinel's documented user for clients may always run.
    pub(super) async fn ask_for_master(
        sentinel: &mut MultiplexedConnection,
        master: &str,
    ) -> Result<Address, Fault> {
        let question = redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(master).take();
        match question.query_async::<Option<Address>>(sentinel).await.map_err(|error| classify(&error)) {
            Err(Fault::Permission) => Err(Fault::SentinelPermission),
            answer => answer?.ok_or(Fault::NoMaster),
        }
    }

    pub(super) async fn ask_sentinels(&self, master: &str, sentinels: &[Address]) -> Result<Address, Fault> {
        self.first_answer(sentinels, |sentinel| async move {
            Self::ask_for_master(&mut self.sentinel(&sentinel).await?, master).await
        })
        .await
    }

    /// Asks a different one first each time, which gets past one that is out of date.
    pub(super) async fn first_answer<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        addresses: &[Address],
        ask: impl Fn(Address) -> F,
    ) -> Result<T, Fault> {
        if addresses.is_empty() {
            return Err(Fault::Unreachable("no node is known".into()));
        }
        let first = self.attempts.fetch_add(1, Ordering::Relaxed) % addresses.len();
        let mut questions = Vec::new();
        for (address, turn) in addresses[first..].iter().chain(&addresses[..first]).zip(0..) {
            let question = ask(address.clone());
            questions.push(Box::pin(async move {
                tokio::time::sleep(HEAD_START * turn).await;
                question.await
            }));
        }
        select_ok(questions).await.map(|(answer, _)| answer)
    }
}

/// Gives this address for any name.
struct ResolveTo(IpAddr);

impl AsyncDNSResolver for ResolveTo {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move {
            Ok(Box::new(std::iter::once(SocketAddr::new(self.0, port))) as Box<dyn Iterator<Item = _> + Send>)
        })
    }
}
