//! Reloads, protocols, shutdown and slow or oversized clients.

mod bounds;
mod budget;
mod config_server;
mod framing;
mod grpc;
mod http2;
mod http2_client;
mod instances;
mod leaving;
mod locator;
mod reload;
mod resources;
mod shutdown;
mod streams;
mod tls;

use crate::support::*;

/// A limit called `one`, which lets one request be in flight.
const ONE_SLOT: &str = "tollgate.limits.one.concurrency: 1\n";
/// A limit called `twice`, which lets two requests pass.
const TWICE: &str = "tollgate.limits.twice: {rate: 1/day, burst: 2}\n";

/// The YAML of one route, from `/a/**`.
fn route_to(uri: &str, filters: &str) -> String {
    format!(
        "spring.cloud.gateway.routes: [{{id: a, uri: '{uri}', predicates: [Path=/a/**], filters: [{filters}]}}]\n"
    )
}

/// An upstream that sends `/a` a body that never ends.
fn endless() -> String {
    scripted(|_, stream| {
        let mut response = std::io::Read::chain(&b"HTTP/1.1 200 OK\r\n\r\n"[..], std::io::repeat(b'x'));
        std::io::copy(&mut response, stream.get_mut()).is_ok()
    })
}

/// Makes a change, and waits until the log has this text once more.
#[track_caller]
fn await_another(gateway: &Tollgate, text: &str, change: impl FnOnce()) {
    let count = || gateway.log().matches(text).count();
    let before = count();
    change();
    eventually(&format!("the log says {text:?} again"), PATIENCE, || count() > before);
}

/// By a rename, so that the gateway never sees half of it.
fn replace(gateway: &Tollgate, name: &str, contents: impl AsRef<[u8]>) {
    gateway.folder.write("next", contents);
    std::fs::rename(gateway.folder.path("next"), gateway.folder.path(name)).unwrap();
}

#[track_caller]
fn reload(gateway: &Tollgate, yaml: &str) {
    await_another(gateway, "reloaded after", || replace(gateway, "application.yml", yaml));
}
