//! A real Envoy, with the manual's files.

use tollgate_testkit::Certificates;

use super::*;

struct Envoy {
    port: u16,
    _program: Program,
}

impl Envoy {
    fn start(gateway: &Tollgate, upstream: &Upstream, edit: impl Fn(String) -> String) -> Self {
        let (port, rls) = (free_port(), logged_port(gateway, "the rate limit service is at"));
        let mut settings = include_str!("../../../examples/envoy.yaml").replace("0.25s", "20s");
        for (written, port) in [(10000, port), (9001, upstream.port), (8081, rls)] {
            settings =
                settings.replace(&format!("port_value: {written}}}"), &format!("port_value: {port} }}"));
        }
        let command = "envoy --config-yaml \"$(cat settings)\" --concurrency 2 --disable-hot-restart -l warn";
        Self { _program: Program::start(command, &edit(settings), port), port }
    }

    fn call(&self, user: &str) -> Call {
        Call::new(self.port, "GET", "/").header("x-user", user)
    }
}

fn shared(upstream: &Upstream) -> String {
    recipe("descriptor.user").replace("http://127.0.0.1:9001", &upstream.url())
}

#[test]
fn envoy_and_a_route_on_another_node_share_one_bucket() {
    let (upstream, redis) = (Upstream::start(), Redis::start());
    let limits = "    all: {rate: 40/day, cost: 2, rls.domain: edge}\n";
    let yaml = format!("{}{}{limits}", redis_yaml(&redis), shared(&upstream));
    let nodes = [Node::start(&yaml), Node::start(&yaml)];
    let envoy = Envoy::start(&nodes[0], &upstream, |settings| settings);

    assert_eq!(nodes[1].get("/").header("x-user", "张三").passes(2), 2);
    let reply = envoy.call("张三").send();
    assert_eq!((reply.status, reply.header("x-ratelimit-remaining")), (200, "1".into()));
    let standing = reply.header("ratelimit");
    assert!(standing.contains("\"search\";r=1;") && standing.contains("\"all\";r=38;"), "{standing}");
    assert_eq!(envoy.call("张三").statuses(2), [200, 429]);
    assert!(
        (21_000..=21_600).contains(&envoy.call("张三").send().header("retry-after").parse::<u32>().unwrap())
    );
    assert_eq!(nodes[1].get("/").header("x-user", "张三").status(), 429);
    assert_eq!(
        at_once(12, |_| envoy.call("bob").status()).iter().filter(|status| **status == 200).count(),
        4
    );
    assert_eq!(nodes[1].read("/api/limits/all/keys/all")["remaining"], 28);

    nodes[0].put("/api/limits/search/keys/eve/override", serde_json::json!({"blocked": true}));
    assert_eq!(envoy.call("eve").status(), 429);
    // Envoy passes a request that it gets an error for, so a key that is not UTF-8 must not be one.
    let odd =
        || raw(envoy.port, b"GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\nx-user: \xff\xfe\r\n\r\n");
    assert_eq!([(); 5].map(|()| odd().contains(" 429 ")), [false, false, false, false, true]);
}

#[test]
fn envoy_calls_with_tls_and_the_token() {
    let (upstream, certificates) = (Upstream::start(), Certificates::generate());
    let (certificate, key, authority) = (certificates.certificate(), certificates.key(), certificates.ca());
    let gateway = Tollgate::start(&format!(
        "{}tollgate.admin.decide-token: ask
server: {{http2.enabled: false, ssl: {{certificate: {certificate:?}, certificate-private-key: {key:?}}}}}",
        shared(&upstream)
    ));
    let envoy = Envoy::start(&gateway, &upstream, |settings| {
        let service = "envoy_grpc: {cluster_name: tollgate}";
        let token = "initial_metadata: [{key: authorization, value: Bearer ask}]";
        settings.replace(service, &format!("{{{service}, {token}}}"))
            + &format!(
                "      transport_socket:
        name: tls
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            alpn_protocols: [h2]
            tls_params: {{tls_maximum_protocol_version: TLSv1_3}}
            validation_context: {{trusted_ca: {{filename: {authority:?}}}}}"
            )
    });
    assert_eq!(envoy.call("ann").statuses(5), [200, 200, 200, 200, 429]);
}
