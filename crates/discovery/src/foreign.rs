//! Registries and configuration servers that Spring has clients for and Tollgate does not.

use tollgate_config::{Node, Value};

use crate::keys::flag;

const REGISTRIES: [(&str, &str); 4] =
    [("zookeeper", "ZooKeeper"), ("kubernetes", "Kubernetes' API"), ("polaris", "Polaris"), ("etcd", "etcd")];

const COPY_IT: &str = "copy what the gateway needs from there into a file and pass it with -c, or into Nacos";

/// It is an error only if some service can be found in no other way.
pub(crate) fn report_registries(root: &Node<'_>, needed: bool) {
    for (key, name) in REGISTRIES {
        let node = root.get("spring.cloud").get(key);
        let is_off = ["enabled", "discovery.enabled"].iter().any(|name| flag(&node, name) == Some(false));
        if !node.exists() || is_off {
            continue;
        }
        let message = format!("Tollgate cannot find services in {name}; it follows Nacos, Eureka and Consul");
        let help = "give each service's instances, or a DNS name that follows them:\n\
                    spring.cloud.discovery.client.simple.instances.NAME[0].uri: http://HOST:PORT";
        if needed { node.error(message, help) } else { node.warn(message, help) }
    }
}

/// `location` is an item of `spring.config.import` that begins with `scheme`.
pub(crate) fn report_import(location: &Value<'_>, scheme: &str, optional: bool) {
    let message = format!(
        "Tollgate cannot import configuration from {scheme}:, only from files, nacos: and configserver:"
    );
    if optional { location.warn(message, COPY_IT) } else { location.error(message, COPY_IT) }
}

/// These may be in use with no import, through Spring's bootstrap phase.
pub(crate) fn report_configuration_servers(root: &Node<'_>) {
    for (key, name) in [
        ("spring.cloud.consul.config", "Consul"),
        ("spring.cloud.zookeeper.config", "ZooKeeper"),
        ("spring.cloud.kubernetes.config", "Kubernetes' API"),
        ("spring.cloud.vault", "Vault"),
        ("apollo.bootstrap", "Apollo"),
    ] {
        let node = root.get(key);
        if node.without("import-check").exists() && flag(&node, "enabled") != Some(false) {
            node.warn(format!("configuration held in {name} is not read"), COPY_IT);
        }
    }
}
