//! A namespace or a group that is written directly under `spring.cloud.nacos`.

use crate::client::{follow_documents, follow_services, ports, texts, until_texts, wanted};
use crate::mock::Nacos;

const NAMESPACE: &str = "spring.cloud.nacos.namespace: shop";
const GROUP: &str = "spring.cloud.nacos.group: EDGE\nspring.config.import: nacos:a.yml";

#[tokio::test]
async fn discovery_ignores_the_shared_namespace() {
    let nacos = Nacos::start().await;
    nacos.set_ports("shop/orders", &[1]);
    nacos.set_ports("public/orders", &[2]);
    let mut registry = follow_services(&nacos, NAMESPACE, wanted(&["orders"], false)).await;
    assert_eq!((ports(&mut registry, "orders"), nacos.state().connections), (vec![2], 1));
}

#[tokio::test]
async fn discoverys_own_namespace_is_the_only_one_it_uses() {
    let nacos = Nacos::start().await;
    nacos.set_ports("public/orders", &[1]);
    let settings = format!("{NAMESPACE}\nspring.cloud.nacos.discovery.namespace: shop");
    let mut registry = follow_services(&nacos, &settings, wanted(&["orders"], false)).await;
    assert_eq!((ports(&mut registry, "orders"), nacos.state().connections), (vec![], 1));
}

#[tokio::test]
async fn an_import_is_read_only_from_its_group() {
    for more in ["", "?group=EDGE", "\nspring.cloud.nacos.config.group: EDGE"] {
        let nacos = Nacos::start().await;
        nacos.publish("DEFAULT_GROUP/a.yml", "a: 1");
        let mut documents = follow_documents(&nacos, &format!("{GROUP}{more}"));
        assert_eq!(texts(&mut documents).await, Some(vec![String::new()]));
        nacos.publish("EDGE/a.yml", "a: 2");
        until_texts(&mut documents, &["a: 2"]).await;
    }
}
