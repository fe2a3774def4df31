//! Reading Spring's keys for registries and remote configuration.

use tollgate_config::{Problem, Severity, Sources};
use tollgate_discovery::{DocumentSettings, RegistrySettings};

fn read(text: &str, needed: bool) -> (DocumentSettings, RegistrySettings, Vec<Problem>) {
    let properties = Sources::new().text("app.yml", text).load();
    let root = properties.root();
    (DocumentSettings::read(&root), RegistrySettings::read(&root, needed), properties.problems())
}

#[track_caller]
fn documents(text: &str) -> Vec<String> {
    let (documents, _, problems) = read(text, true);
    assert_eq!(problems, []);
    documents.names()
}

#[track_caller]
fn registry(text: &str) -> String {
    let (_, registry, problems) = read(text, true);
    assert_eq!(problems, []);
    registry.to_string()
}

#[track_caller]
fn assert_reports(text: &str, severity: Severity, expected: &str) {
    let problems = read(text, true).2;
    let is_it = |problem: &Problem| problem.severity == severity && problem.to_string().contains(expected);
    assert!(problems.iter().any(is_it), "{problems:#?}");
}

#[test]
fn a_file_without_registries_follows_nothing() {
    assert_eq!(documents("server.port: 80"), [""; 0]);
    assert_eq!(registry("server.port: 80"), "no registry");
}

#[test]
fn the_older_convention_goes_from_shared_documents_to_the_profiles() {
    let names = documents(
        "spring: {application.name: gw, profiles.active: 'dev,eu'}
spring.cloud.nacos.config:
  file-extension: yaml
  group: G
  shared-configs: [common.yml, {data-id: redis.properties, group: INFRA}]
  extension-configs: [{dataId: more.json, refresh: true}]",
    );
    let expected = [
        "DEFAULT_GROUP/common.yml",
        "INFRA/redis.properties",
        "DEFAULT_GROUP/more.json",
        "G/gw",
        "G/gw.yaml",
        "G/gw-dev.yaml",
        "G/gw-eu.yaml",
    ];
    assert_eq!(names, expected.map(|name| format!("nacos:{name}")));
}

#[test]
fn imports_replace_the_older_convention() {
    let text = "spring.application.name: gw
spring.cloud.nacos.config.group: G
spring.config.import: ['optional:nacos:${spring.application.name}.yml', 'optional:nacos:b.yml?group=H']
tollgate.nacos.routes-data-id: routes";
    assert_eq!(documents(text), ["nacos:G/gw.yml", "nacos:H/b.yml", "nacos:G/routes"]);
    assert!(!read(text, true).0.is_required());
    assert!(read("spring.config.import: nacos:a.yml", true).0.is_required());
}

#[test]
fn the_imports_of_every_file_count() {
    let sources = Sources::new().text("a.yml", "spring.config.import: nacos:a.yml");
    let properties = sources.text("b.yml", "spring.config.import: nacos:b.yml").load();
    let names = DocumentSettings::read(&properties.root()).names();
    assert_eq!(names, ["nacos:DEFAULT_GROUP/a.yml", "nacos:DEFAULT_GROUP/b.yml"]);
}

#[test]
fn each_half_can_be_turned_off() {
    let text = "spring.config.import: nacos:a.yml
spring.cloud.nacos: {server-addr: a, config.enabled: false, discovery.enabled: false}
eureka.client.fetch-registry: false
spring.cloud.consul.enabled: false";
    assert_eq!((documents(text).len(), registry(text).as_str()), (0, "no registry"));
}

#[test]
fn a_sections_address_wins_over_the_shared_one() {
    assert_eq!(registry("spring.cloud.nacos: {server-addr: a, discovery.group: G}"), "Nacos at a:8848");
    let both = "spring.cloud.nacos: {server-addr: a, discovery.server-addr: 'b:1, c:2'}";
    assert_eq!(registry(both), "Nacos at b:1, c:2");
}

#[test]
fn the_shared_group_is_for_imports_alone() {
    let shared = "spring.application.name: gw\nspring.cloud.nacos.group: S\n";
    let imports = "spring.config.import: nacos:a.yml, nacos:b.yml?group=H
tollgate.nacos.routes-data-id: routes\n";
    let names = documents(&format!("{shared}{imports}"));
    assert_eq!(names, ["nacos:S/a.yml", "nacos:H/b.yml", "nacos:DEFAULT_GROUP/routes"]);
    assert_eq!(
        documents(&format!("{shared}{imports}spring.cloud.nacos.config.group: G"))[0],
        "nacos:G/a.yml"
    );
    assert_eq!(documents(&format!("{shared}spring.cloud.nacos.config.name: a"))[0], "nacos:DEFAULT_GROUP/a");
}

#[test]
fn the_shared_namespace_is_warned_of_where_spring_ignores_it() {
    let shared = "spring.cloud.nacos.namespace: shop\n";
    for key in ["spring.cloud.nacos.namespace", "spring.cloud.nacos.discovery.namespace"] {
        assert_reports(shared, Severity::Warning, key);
    }
    let own = format!("{shared}spring.cloud.nacos.discovery.namespace: shop\n");
    let older = format!("{own}spring.cloud.nacos.config.name: gw\n");
    assert_reports(&older, Severity::Warning, "spring.cloud.nacos.config.namespace");
    for text in [
        "spring.cloud.nacos.namespace: public".into(),
        format!("{shared}spring.cloud.nacos.discovery.enabled: false"),
        format!("{own}spring.config.import: nacos:a.yml"),
        format!("{own}tollgate.nacos.routes-data-id: routes"),
        format!("{older}spring.cloud.nacos.config.namespace: shop"),
    ] {
        assert_eq!(read(&text, true).2, [], "{text}");
    }
}

#[test]
fn the_java_clients_own_keys_pass_without_remark() {
    let text = "spring.cloud.nacos.discovery:
  {service: gw, ip: 10.0.0.1, port: 80, weight: 2, cluster-name: eu, secure: false, metadata.version: 1,
   ephemeral: true, fail-fast: false, heart-beat-timeout: 3000, watch.enabled: true, instance-enabled: true}
eureka.client: {healthcheck.enabled: true, region: eu, eureka-server-connect-timeout-seconds: 5,
  instance-info-replication-interval-seconds: 9, disable-delta: true, refresh.enable: false}";
    assert_eq!(registry(text), "Nacos at 127.0.0.1:8848 and Eureka at localhost:8761");
}

#[test]
fn passwords_are_never_shown() {
    let (documents, registry, problems) = read(
        "spring.config.import: nacos:a.yml
spring.cloud.nacos: {username: me, password: hunter2, server-addr: 'a, me:hunter2@b'}
eureka.client.serviceUrl.defaultZone: http://me:hunter2@a/eureka, htp://me:hunter2@b/eureka",
        true,
    );
    assert_eq!(problems.len(), 2);
    assert!(!format!("{documents:?} {registry:?} {registry} {problems:?}").contains("hunter2"));
}

#[test]
fn another_registry_is_an_error_only_when_a_service_depends_on_it() {
    for (key, name) in [("polaris.address", "Polaris"), ("zookeeper.connect-string", "ZooKeeper")] {
        let text = format!("spring.cloud.{key}: a");
        assert_reports(&text, Severity::Error, name);
        assert_eq!(read(&text, false).2[0].severity, Severity::Warning);
    }
    assert_reports("spring.cloud.kubernetes.discovery.enabled: true", Severity::Error, "Kubernetes");
}

#[test]
fn what_cannot_be_followed_is_said() {
    for (text, expected) in [
        ("spring.config.import: 'configserver:a:1'", "Config Server's URL"),
        ("spring.config.import: nacos:a.xml", "format of a.xml"),
        ("spring.config.import: nacos:cipher-aes-a.yml", "decrypt"),
        ("spring.config.import: 'nacos:'", "no data id"),
        ("spring.cloud.nacos.discovery.access-key: a", "Alibaba Cloud"),
        ("spring.cloud.nacos: {username: me, password: '${SECRET}'}", "SECRET"),
        ("eureka.client.tls.enabled: true", "trust store"),
        ("tollgate.nacos.routes-group: G", "routes-data-id"),
    ] {
        assert_reports(text, Severity::Error, expected);
    }
    for (text, expected) in [
        ("spring.config.import: 'optional:consul:'", "consul:"),
        ("spring.cloud.config.discovery.enabled: true", "Spring Cloud Config"),
        ("spring.cloud.nacos.discovery.server-adr: a", "discovery.server-addr?"),
        ("eureka.client.register-with-eureka: true", "does not register"),
    ] {
        assert_reports(text, Severity::Warning, expected);
    }
}

#[test]
fn a_config_server_is_named_by_an_import_or_by_its_own_keys() {
    for (text, names, is_required) in [
        ("spring.config.import: 'configserver:'", &["configserver:application/default"][..], true),
        (
            "spring.config.import: 'optional:configserver:http://a,http://b'",
            &["configserver:application/default"],
            false,
        ),
        (
            "spring.config.import: 'optional:configserver:http://a?fail-fast=true'",
            &["configserver:application/default"],
            true,
        ),
        (
            "spring: {application.name: edge, profiles.active: 'a,b', cloud.config.uri: 'http://a'}",
            &["configserver:edge/a,b"],
            false,
        ),
        ("spring.cloud.config: {name: other, profile: c, fail-fast: true}", &["configserver:other/c"], true),
        ("spring.cloud.config: {uri: 'http://a', enabled: false}", &[], false),
        ("spring.cloud.config.override-none: true", &[], false),
    ] {
        let properties = Sources::new().text("a.yml", text).load();
        let settings = DocumentSettings::read(&properties.root());
        assert_eq!(
            (settings.names(), settings.is_required()),
            (names.iter().map(|it| it.to_string()).collect(), is_required),
            "{text}"
        );
        assert!(properties.problems().is_empty(), "{text}");
    }
}

#[test]
fn consul_is_followed_once_it_has_a_key() {
    assert_eq!(registry("spring.cloud.consul.host: a"), "Consul at a:8500");
    assert_eq!(registry("spring.cloud.consul: {host: a, discovery.enabled: false}"), "no registry");
}
