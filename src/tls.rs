//! TLS toward clients and toward upstreams, from Spring's keys.

mod client;
mod material;

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use tollgate_config::Node;
use tollgate_outbound::crypto_provider;

pub(crate) use self::client::ClientTls;
pub(crate) use self::material::Material;
use crate::setting::{Context, flag};

/// `server.ssl`, if it is on.
pub(crate) fn read_server(context: &Context<'_>, speaks_http2: bool) -> Option<Arc<ServerConfig>> {
    let ssl = context.root.get("server.ssl");
    if !ssl.exists() || flag(&ssl.get("enabled")) == Some(false) {
        return None;
    }
    let material = Material::of_ssl(&ssl, context)?;
    let config =
        server_config(&ssl, material).map_err(|why| ssl.error(format!("TLS cannot be set up: {why}"), ""));
    let mut config = config.ok()?;
    config.alpn_protocols =
        speaks_http2.then_some(&b"h2"[..]).into_iter().chain([&b"http/1.1"[..]]).map(Vec::from).collect();
    for (value, _) in ssl.without("protocol").unread() {
        value.warn(format!("{} has no effect in Tollgate", value.name()), "");
    }
    Some(Arc::new(config))
}

fn server_config(ssl: &Node<'_>, material: Material) -> Result<ServerConfig, Box<dyn std::error::Error>> {
    let listed = ssl.get("enabled-protocols").values();
    let is_on = |name: &str| {
        listed.is_empty() || listed.iter().any(|listed| listed.text().trim().eq_ignore_ascii_case(name))
    };
    let versions: Vec<_> = [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)]
        .into_iter()
        .filter(|(name, _)| is_on(name))
        .map(|found| found.1)
        .collect();
    let builder = ServerConfig::builder_with_provider(crypto_provider()).with_protocol_versions(&versions)?;
    let demands = [("none", None), ("want", Some(false)), ("need", Some(true))];
    let builder = match ssl.get("client-auth").value().and_then(|word| word.choice(&demands)).flatten() {
        None => builder.with_no_client_auth(),
        Some(is_needed) => {
            let verifier = WebPkiClientVerifier::builder_with_provider(
                Arc::new(material.root_store()),
                crypto_provider(),
            );
            builder.with_client_cert_verifier(
                if is_needed { verifier } else { verifier.allow_unauthenticated() }.build()?,
            )
        }
    };
    let (chain, key) =
        material.identity.ok_or("set certificate and certificate-private-key, or key-store")?;
    Ok(builder.with_single_cert(chain, key)?)
}
