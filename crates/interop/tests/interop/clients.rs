//! Other programs' clients, through the gateway, in clear text and over TLS.

use std::path::Path;
use std::process::Command;

use tollgate_testkit::{Certificates, free_port};

use crate::servers::{Backend, Gateway, curl};

/// Debian's packages install for this one.
const PYTHON: &str = "/usr/bin/python3";

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {stdout}{stderr}");
    stdout
}

fn admitting(requests: u32, upstream: u16) -> String {
    format!(
        "spring.cloud.gateway.routes: [{{uri: 'http://127.0.0.1:{upstream}', predicates: [Path=/**], filters: [Limit=api]}}]
tollgate.limits.api: {{rate: 1/day, burst: {requests}}}
"
    )
}

/// With a PKCS#12 file as OpenSSL writes it.
fn tls_settings(certificates: &Certificates) -> String {
    let store = certificates.key().with_extension("p12");
    let mut export = Command::new("openssl");
    export.args(["pkcs12", "-export", "-passout", "pass:secret", "-in"]).arg(certificates.certificate());
    export.arg("-inkey").arg(certificates.key()).arg("-certfile").arg(certificates.ca());
    output_of(export.arg("-out").arg(&store));
    format!("server.ssl: {{key-store: {store:?}, key-store-type: PKCS12, key-store-password: secret}}")
}

/// The script starts its own server, and asserts what its client sees.
fn run_script(name: &str, requests: u32) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop/clients").join(name);
    let certificates = Certificates::generate();
    for (tls, authority) in [(String::new(), None), (tls_settings(&certificates), Some(certificates.ca()))] {
        let upstream = free_port();
        let gateway = Gateway::start(&(admitting(requests, upstream) + &tls));
        let ports = [upstream, gateway.port].map(|port| port.to_string());
        assert_eq!(
            output_of(Command::new(PYTHON).arg(&script).args(ports).args(authority).env_clear()),
            "done\n"
        );
    }
}

#[test]
fn curl_speaks_both_versions_of_http_and_of_tls() {
    let (backend, certificates) = (Backend::start(), Certificates::generate());
    let gateway = Gateway::start(&(admitting(2, backend.port) + &tls_settings(&certificates)));
    let (url, authority) = (gateway.url("/a").replace("http", "https"), certificates.ca());
    let get = |http, tls| {
        curl(&["--include", http, "--tls-max", tls, "--cacert", authority.to_str().unwrap(), &url]).1
    };
    assert!(get("--http1.1", "1.2").starts_with("HTTP/1.1 200"));
    assert!(get("--http2", "1.3").starts_with("HTTP/2 200"));
    assert!(get("--http2", "1.2").starts_with("HTTP/2 429"));
}

#[test]
fn h2load_gets_exactly_its_burst() {
    let (backend, certificates) = (Backend::start(), Certificates::generate());
    for (scheme, tls) in [("http", String::new()), ("https", tls_settings(&certificates))] {
        let gateway = Gateway::start(&(admitting(700, backend.port) + &tls));
        let url = gateway.url("/").replace("http", scheme);
        let report = output_of(Command::new("h2load").args(["-n1000", "-c4", "-m10", "-N60", &url]));
        assert!(
            report.contains("protocol: h2") && report.contains("700 2xx, 0 3xx, 300 4xx, 0 5xx"),
            "{report}"
        );
    }
}

#[test]
fn a_grpc_client_gets_replies_statuses_and_trailers() {
    run_script("grpc_calls.py", 3);
}

#[test]
fn a_websocket_client_gets_messages_pongs_and_close_codes() {
    run_script("websocket_messages.py", 1);
}
