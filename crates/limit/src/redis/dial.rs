//! Turns options into connections.

use std::sync::atomic::{AtomicUsize, Ordering};

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, ErrorKind,
    IntoConnectionInfo, RedisConnectionInfo, RedisResult, TlsCertificates, TlsMode,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::RedisOptions;
use super::options::{Address, Topology};

pub(super) struct Dialler {
    options: RedisOptions,
    attempts: AtomicUsize,
}

fn tcp() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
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
        dialler.client(first.ok_or((ErrorKind::InvalidClientConfig, "the list of Redis nodes is empty"))?)?;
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

    fn address(&self, (host, port): &Address) -> ConnectionAddr {
        match self.options.tls {
            None => ConnectionAddr::Tcp(host.clone(), *port),
            Some(_) => {
                ConnectionAddr::TcpTls { host: host.clone(), port: *port, insecure: false, tls_params: None }
            }
        }
    }

    fn info(&self, address: &Address) -> RedisResult<ConnectionInfo> {
        let credentials = &self.options.credentials;
        let mut login =
            RedisConnectionInfo::default().set_db(self.options.database.into()).set_skip_set_lib_name();
        if let Some(username) = &credentials.username {
            login = login.set_username(username);
        }
        if let Some(password) = &credentials.password {
            login = login.set_password(password);
        }
        Ok(self.address(address).into_connection_info()?.set_redis_settings(login).set_tcp_settings(tcp()))
    }

    fn certificates(&self) -> Option<TlsCertificates> {
        let tls = self.options.tls.clone()?;
        let client_tls =
            tls.identity.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        Some(TlsCertificates { client_tls, root_cert: tls.roots })
    }

    fn client(&self, address: &Address) -> RedisResult<Client> {
        match self.certificates() {
            None => Client::open(self.info(address)?),
            Some(certificates) => Client::build_with_tls(self.info(address)?, certificates),
        }
    }

    pub(super) async fn server(&self, address: &Address) -> RedisResult<MultiplexedConnection> {
        // The caller bounds each call by its oldest claim's deadline.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.options.connect_timeout))
            .set_response_timeout(None);
        self.client(address)?.get_multiplexed_async_connection_with_config(&config).await
    }

    /// The lone server, or the one that Sentinel names.
    pub(super) async fn master(&self) -> RedisResult<MultiplexedConnection> {
        match self.topology() {
            Topology::Standalone(address) => self.server(address).await,
            Topology::Sentinel { master, sentinels } => {
                self.server(&self.ask_sentinels(master, sentinels).await?).await
            }
            Topology::Cluster(_) => {
                Err((ErrorKind::InvalidClientConfig, "a Cluster has several masters").into())
            }
        }
    }

    async fn ask_sentinels(&self, master: &str, sentinels: &[Address]) -> RedisResult<Address> {
        // The library believes the first Sentinel that answers. Taking turns gets past one that is out of date.
        let mut addresses: Vec<_> = sentinels.iter().map(|address| self.address(address)).collect();
        addresses.rotate_left(self.attempts.fetch_add(1, Ordering::Relaxed) % sentinels.len().max(1));
        let mut builder = SentinelClientBuilder::new(addresses, master, SentinelServerType::Master)?;
        let (redis, sentinel) = (&self.options.credentials, &self.options.sentinel_credentials);
        type Setter = fn(SentinelClientBuilder, String) -> SentinelClientBuilder;
        let logins: [(&Option<String>, Setter); 4] = [
            (&redis.username, SentinelClientBuilder::set_client_to_redis_username),
            (&redis.password, SentinelClientBuilder::set_client_to_redis_password),
            (&sentinel.username, SentinelClientBuilder::set_client_to_sentinel_username),
            (&sentinel.password, SentinelClientBuilder::set_client_to_sentinel_password),
        ];
        for (value, set) in logins {
            if let Some(value) = value {
                builder = set(builder, value.clone());
            }
        }
        if let Some(certificates) = self.certificates() {
            builder = builder
                .set_client_to_redis_tls_mode(TlsMode::Secure)
                .set_client_to_redis_certificates(certificates.clone())
                .set_client_to_sentinel_tls_mode(TlsMode::Secure)
                .set_client_to_sentinel_certificates(certificates);
        }
        match builder.build()?.async_get_client().await?.get_connection_info().addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Ok((host.clone(), *port))
            }
            _ => {
                Err((ErrorKind::InvalidClientConfig, "Sentinel named a master without a TCP address").into())
            }
        }
    }

    pub(super) fn cluster_client(&self, seeds: &[Address]) -> RedisResult<ClusterClient> {
        let seeds = seeds.iter().map(|address| self.info(address)).collect::<RedisResult<Vec<_>>>()?;
        // The library's retries would repeat a call whose connection broke, which may have run.
        let mut builder = ClusterClient::builder(seeds)
            .retries(0)
            .tcp_settings(tcp())
            .connection_timeout(self.options.connect_timeout)
            .response_timeout(self.options.tuning.timeout.max(self.options.connect_timeout / 4));
        if let Some(certificates) = self.certificates() {
            builder = builder.certs(certificates);
        }
        builder.build()
    }
}
