//! TLS toward upstreams.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tollgate_config::Node;

use super::{Material, provider};
use crate::setting::{Context, flag};

pub(crate) struct ClientTls {
    material: Material,
    trusts_anyone: bool,
    /// Equal for equal settings.
    pub(crate) fingerprint: u64,
    /// For HTTP/1.1 and HTTP/2. Made on first use, since reading the system's roots would slow start-up.
    configs: OnceLock<Result<[Arc<ClientConfig>; 2], Error>>,
}

impl ClientTls {
    pub(crate) fn read(ssl: &Node<'_>, context: &Context<'_>) -> Self {
        let switch = ssl.get("use-insecure-trust-manager");
        let trusts_anyone = flag(&switch) == Some(true);
        if trusts_anyone {
            switch.warn(
                "upstreams' certificates are not verified",
                "list their issuer in trusted-x509-certificates instead",
            );
        }
        let material = Material::of_ssl(ssl, context).unwrap_or_default();
        let chain = material.identity.as_ref().map(|(chain, _)| chain);
        let fingerprint =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((trusts_anyone, &material.roots, chain));
        let tls = Self { material, trusts_anyone, fingerprint, configs: OnceLock::new() };
        if let Some(Err(why)) = tls.material.identity.is_some().then(|| tls.configs()) {
            ssl.error(format!("TLS to upstreams cannot be set up: {why}"), "");
        }
        tls
    }

    fn configs(&self) -> &Result<[Arc<ClientConfig>; 2], Error> {
        self.configs.get_or_init(|| {
            let builder =
                ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
            let builder = if self.trusts_anyone {
                builder.dangerous().with_custom_certificate_verifier(Arc::new(Anyone(
                    provider().signature_verification_algorithms,
                )))
            } else {
                let mut roots = self.material.root_store();
                if self.material.roots.is_empty() {
                    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                }
                builder.with_root_certificates(roots)
            };
            let http1 = match &self.material.identity {
                Some((chain, key)) => builder.with_client_auth_cert(chain.clone(), key.clone_key())?,
                None => builder.with_no_client_auth(),
            };
            let mut http2 = http1.clone();
            http2.alpn_protocols = vec![b"h2".into()];
            Ok([http1, http2].map(Arc::new))
        })
    }

    pub(crate) async fn connect(
        &self,
        host: &str,
        stream: TcpStream,
        is_http2: bool,
    ) -> io::Result<TlsStream<TcpStream>> {
        let config = self.configs().clone().map_err(io::Error::other)?[usize::from(is_http2)].clone();
        TlsConnector::from(config)
            .connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, stream)
            .await
    }
}

/// `use-insecure-trust-manager`.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
