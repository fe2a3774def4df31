//! Sentinel, Cluster, TLS and ACL users.

use tollgate_testkit::{Certificates, Cluster, Sentinels};

use super::{charged, passes_when_shared, start, under_load};
use crate::support::*;

fn addresses(ports: Vec<u16>) -> String {
    ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}

#[test]
fn a_sentinel_failover_fails_no_request_and_limiting_resumes() {
    let (sentinels, upstream) = (Sentinels::start(), Upstream::start());
    let (master, listed) = (sentinels.master_name(), addresses(sentinels.ports()));
    let store =
        format!("spring.redis.sentinel: {{master: {master}, nodes: '{listed}'}}\ntollgate.redis.timeout: 2s");
    let nodes = [(); 2].map(|()| start(&upstream, &store));
    assert_eq!(passes_when_shared(&nodes, "before"), 6);
    under_load(&nodes, |_| {
        sentinels.kill_master();
        assert_eq!(["before", "after"].map(|key| passes_when_shared(&nodes, key)), [0, 6]);
    });
}

#[test]
fn a_cluster_spreads_buckets_and_survives_resharding_and_a_failover() {
    let (cluster, upstream) = (Cluster::start(), Upstream::start());
    let store = format!(
        "spring.data.redis.cluster.nodes: '{}'\ntollgate.redis.timeout: 2s",
        addresses(cluster.ports())
    );
    let nodes = [(); 2].map(|()| start(&upstream, &store));
    assert_eq!(passes_when_shared(&nodes, "before"), 6);
    (0..40).for_each(|number| assert_eq!(nodes[0].get(&format!("/few?key=%7Btag%7D{number}")).status(), 200));
    assert!(cluster.masters().iter().all(|master| master.keys().concat().contains("few")));

    let bucket_of = |limit: &str| {
        cluster.masters().iter().flat_map(|master| master.keys()).find(|key| key.contains(limit)).unwrap()
    };
    let calls = under_load(&nodes, |let_some_pass| cluster.reshard_with(&bucket_of("many"), let_some_pass));
    assert_eq!(charged(&nodes[0]), calls);
    under_load(&nodes, |_| {
        cluster.kill_master_of(&bucket_of("strict"));
        assert_eq!(["before", "after"].map(|key| passes_when_shared(&nodes, key)), [0, 6]);
    });
}

#[test]
fn tls_and_an_acl_user_come_from_springs_keys() {
    let (files, port, upstream) = (Certificates::generate(), free_port().to_string(), Upstream::start());
    let [ca, certificate, key, own_certificate, own_key] =
        [files.ca(), files.certificate(), files.key(), files.client_certificate(), files.client_key()]
            .map(|path| path.display().to_string());
    let redis = Redis::start_with(&[
        "--requirepass",
        "admin",
        "--tls-port",
        &port,
        "--tls-ca-cert-file",
        &ca,
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
    ]);
    redis.query::<()>(&["ACL", "SETUSER", "gateway", "on", ">secret", "~tollgate:*", "+@all"]);
    let bundle = format!(
        "tollgate.redis.timeout: 10s
spring.ssl.bundle.pem.store:
  truststore.certificate: '{ca}'
  keystore: {{certificate: 'file:{own_certificate}', private-key: '{own_key}'}}\n"
    );
    let nodes = [
        format!(
            "spring.data.redis: {{host: 127.0.0.1, port: {port}, username: gateway, password: secret, ssl.bundle: store}}"
        ),
        format!("spring.data.redis: {{url: 'rediss://gateway:secret@127.0.0.1:{port}', ssl.bundle: store}}"),
    ];
    assert_eq!(passes_when_shared(&nodes.map(|keys| start(&upstream, &(bundle.clone() + &keys))), "a"), 6);
}
