//! The discovery crate against a real Nacos, with no gateway around it.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tollgate_config::Sources;
use tollgate_discovery::{Catalog, DocumentSettings, Documents, Registry, RegistrySettings, Wanted};

use crate::servers::{Nacos, PATIENCE};

fn follow(text: &str) -> (Registry, Documents) {
    let properties = Sources::new().text("app.yml", text).load();
    let root = properties.root();
    let (registry, documents) = (RegistrySettings::read(&root, true), DocumentSettings::read(&root));
    assert_eq!(properties.problems(), []);
    (Registry::follow(&registry), Documents::follow(&documents))
}

fn only(name: &str) -> Wanted {
    Wanted { names: [name.to_owned()].into(), all: false }
}

fn ports(catalog: &Catalog, service: &str) -> Vec<u16> {
    catalog.instances(service).iter().filter(|one| one.is_usable()).map(|one| one.port).collect()
}

async fn until_ports(registry: &mut Registry, service: &str, expected: &[u16]) {
    while ports(&registry.catalog(), service) != expected {
        timeout(PATIENCE, registry.changed()).await.expect("the instances change");
    }
}

async fn until_texts(documents: &mut Documents, expected: &[&str]) {
    while documents.current().await.is_none_or(|now| now.iter().map(|one| &one.text).ne(expected)) {
        timeout(PATIENCE, documents.changed()).await.expect("the documents change");
    }
}

#[tokio::test]
async fn instances_come_with_their_details_from_our_namespace_and_group_alone() {
    let nacos = Nacos::started();
    nacos.register("orders", 1, &[("weight", "2.5"), ("metadata", r#"{"secure": "true", "zone": "eu"}"#)]);
    nacos.register("orders", 2, &[("enabled", "false")]);
    nacos.register("orders", 3, &[("groupName", "OTHER")]);
    nacos.register("orders", 4, &[("namespaceId", "other")]);
    nacos.register("users", 5, &[]);
    let (mut registry, _) = follow(&nacos.settings());
    registry.want(only("orders")).await;
    until_ports(&mut registry, "orders", &[1]).await;
    let catalog = registry.catalog();
    let first = &catalog.instances("orders")[0];
    assert_eq!((first.weight, first.secure, first.metadata["zone"].as_str()), (2.5, true, "eu"));
    assert_eq!(catalog.services().collect::<Vec<_>>(), ["orders"]);

    registry.want(Wanted { all: true, ..Wanted::default() }).await;
    assert_eq!(registry.catalog().services().collect::<Vec<_>>(), ["orders", "users"]);
    nacos.deregister("users", 5);
    until_ports(&mut registry, "users", &[]).await;
    registry.want(only("users")).await;
    assert_eq!(registry.catalog().services().count(), 0);
}

#[tokio::test]
async fn a_document_is_followed_from_before_it_exists_until_it_is_withdrawn() {
    let nacos = Nacos::started();
    nacos.publish("fixed.yml", "a: 1");
    let imports = "spring.config.import: ['nacos:fixed.yml?refreshEnabled=false', 'nacos:live.yml']";
    let (_, mut documents) = follow(&(nacos.settings() + imports));
    until_texts(&mut documents, &["a: 1", ""]).await;
    nacos.publish("fixed.yml", "a: 2");
    // Larger than an HTTP/2 frame.
    let large = format!("b: 网关{}", "x".repeat(100_000));
    for text in ["b: 1", &large] {
        nacos.publish("live.yml", text);
        until_texts(&mut documents, &["a: 1", text]).await;
    }
    nacos.withdraw("live.yml");
    until_texts(&mut documents, &["a: 1", ""]).await;
}

#[tokio::test]
async fn a_wrong_password_reads_nothing() {
    let nacos = Nacos::started();
    nacos.publish("a.yml", "a: 1");
    let settings = nacos.settings().replace(Nacos::PASSWORD, "wrong") + "spring.config.import: nacos:a.yml";
    assert_eq!(follow(&settings).1.current().await, None);
}

#[tokio::test]
async fn a_server_that_starts_late_or_comes_back_empty_is_followed() {
    let mut nacos = Nacos::stopped();
    let (mut registry, mut documents) = follow(&(nacos.settings() + "spring.config.import: nacos:a.yml"));
    registry.want(only("orders")).await;
    assert_eq!(documents.current().await, None);
    nacos.start();
    nacos.publish("a.yml", "a: 1");
    nacos.register("orders", 1, &[]);
    until_texts(&mut documents, &["a: 1"]).await;
    until_ports(&mut registry, "orders", &[1]).await;

    nacos.kill();
    nacos.start();
    nacos.publish("a.yml", "a: 2");
    until_texts(&mut documents, &["a: 2"]).await;
    sleep(Duration::from_secs(2)).await;
    assert_eq!(ports(&registry.catalog(), "orders"), [1]);
    nacos.register("orders", 2, &[]);
    until_ports(&mut registry, "orders", &[2]).await;
}

#[tokio::test]
async fn a_frozen_server_is_left_for_the_next_member() {
    let members = [Nacos::started(), Nacos::started()];
    for (nacos, port) in members.iter().zip([1, 2]) {
        nacos.register("orders", port, &[]);
    }
    let addresses = members.each_ref().map(Nacos::address).join(",");
    let settings = members[0].settings().replace(&members[0].address(), &addresses);
    let (mut registry, _) = follow(&settings);
    registry.want(only("orders")).await;
    let first = ports(&registry.catalog(), "orders")[0];
    members[usize::from(first) - 1].signal("STOP");
    until_ports(&mut registry, "orders", &[3 - first]).await;
}
