//! Sentinel, Cluster, proxies, TLS and ACL users.

use tollgate_testkit::{Certificates, Cluster, Sentinels, Twemproxy};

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

#[test]
fn shards_behind_one_address_are_detected_and_every_user_gets_the_quota() {
    let (proxy, cluster, lone, upstream) =
        (Twemproxy::start(), Redis::start_with_every_slot(), Redis::start(), Upstream::start());
    for (port, setting) in [(proxy.port(), "auto"), (cluster.port(), "auto"), (lone.port(), "per-key")] {
        let store = format!(
            "spring.data.redis: {{host: 127.0.0.1, port: {port}}}\ntollgate.redis: {{timeout: 10s, batching: {setting}}}"
        );
        let nodes = [(); 2].map(|()| start(&upstream, &store));
        let passes = at_once(40, |user| {
            nodes
                .iter()
                .map(|node| node.get(&format!("/strict?key=%E7%94%A8{user}")).passes(5))
                .sum::<usize>()
        });
        assert_eq!(passes, [6; 40]);
        nodes[0].await_log("per-key batching");
    }
}

#[test]
fn a_url_beside_sentinel_gives_the_login_and_a_cluster_ignores_the_database() {
    let (sentinels, cluster, upstream) = (Sentinels::start(), Cluster::start(), Upstream::start());
    sentinels.master().query::<()>(&["ACL", "SETUSER", "gateway", "on", ">secret", "~*", "+@all"]);
    let (master, listed, nowhere) = (sentinels.master_name(), addresses(sentinels.ports()), free_port());
    let url = format!("url: 'redis://gateway:secret@127.0.0.1:{nowhere}/4', password: stale");
    for keys in [
        format!("sentinel: {{master: {master}, nodes: '{listed}'}}, {url}"),
        format!("cluster.nodes: '{}', database: 2", addresses(cluster.ports())),
    ] {
        let gateway =
            start(&upstream, &format!("spring.data.redis: {{{keys}}}\ntollgate.redis.timeout: 10s"));
        assert_eq!(gateway.get("/strict?key=a").passes(9), 6);
    }
    assert!(sentinels.master().query::<String>(&["INFO", "keyspace"]).contains("db4:"));
}

#[test]
fn a_url_without_a_database_beside_one_gets_a_warning_that_names_both() {
    for (url, is_warned) in [("redis://u:p%2F@h:1", true), ("redis://h:1/", true), ("redis://h:1/0", false)] {
        let output =
            Folder::with(&format!("spring.data.redis: {{url: '{url}', database: 3}}")).run(&["check"]);
        let text = output.stdout + &output.stderr;
        assert_eq!(text.contains("database 0 is used") && text.contains("chose 3"), is_warned, "{text}");
    }
}

#[test]
fn a_lookup_follows_resharding_and_failovers() {
    let start = |store: String| {
        Tollgate::start(&format!(
            "spring.cloud.gateway.routes: [{{uri: 'no://op', predicates: [Path=/**], filters: ['RedisLookup=s,session:{{query.k}}']}}]
tollgate.workers: 1\n{store}"
        ))
    };
    let finds = |gateway: &Tollgate, key: &str| gateway.get(&format!("/?k={key}")).status() == 200;
    let (cluster, keys) = (Cluster::start(), ["a", "b", "c", "d", "e", "f"]);
    for key in keys.map(|key| format!("session:{key}")) {
        cluster.master_of(&key).query::<()>(&["SET", &key, "1"]);
    }
    let gateway = start(format!("spring.data.redis.cluster.nodes: '{}'", addresses(cluster.ports())));
    assert!(keys.iter().all(|key| finds(&gateway, key)));
    cluster.reshard_with("session:a", || assert!(finds(&gateway, "a")));
    assert!(keys.iter().all(|key| finds(&gateway, key)));
    cluster.kill_master_of("session:b");
    eventually("the replica is found", PATIENCE, || finds(&gateway, "b"));

    let sentinels = Sentinels::start();
    sentinels.master().query::<()>(&["SET", "session:a", "1"]);
    let (master, listed) = (sentinels.master_name(), addresses(sentinels.ports()));
    let gateway = start(format!("spring.redis.sentinel: {{master: {master}, nodes: '{listed}'}}"));
    assert!(finds(&gateway, "a"));
    sentinels.kill_master();
    eventually("the new master is found", PATIENCE, || finds(&gateway, "a"));
}
