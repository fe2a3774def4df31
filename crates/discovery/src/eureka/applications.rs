//! Eureka's answer to `GET /apps`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::catalog::{Instance, MAX_SERVICES, Services, in_order};

#[derive(Deserialize)]
struct Answer {
    applications: Applications,
}

#[derive(Deserialize)]
struct Applications {
    #[serde(default)]
    application: Vec<Application>,
}

#[derive(Deserialize)]
struct Application {
    name: String,
    #[serde(default)]
    instance: Vec<InstanceInfo>,
}

/// Loosely typed, so that one instance's odd registration cannot hide the others.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InstanceInfo {
    host_name: Json,
    status: Json,
    port: Json,
    secure_port: Json,
    vip_address: Json,
    metadata: Json,
}

/// The services by application name, and by virtual address.
pub(super) fn parse(answer: &[u8], only_up: bool) -> Option<(Services, Services)> {
    let answer: Answer = serde_json::from_slice(answer).ok()?;
    let (mut named, mut addressed) = (Services::new(), BTreeMap::<String, Vec<Instance>>::new());
    for application in answer.applications.application.into_iter().take(MAX_SERVICES) {
        let mut instances = Vec::new();
        for entry in &application.instance {
            let Some(instance) = entry.instance(only_up) else { continue };
            for address in entry.vip_address.as_str().unwrap_or_default().split(',').take(8) {
                addressed.entry(address.trim().to_uppercase()).or_default().push(instance.clone());
            }
            instances.push(instance);
        }
        named.insert(application.name.to_uppercase(), in_order(instances));
    }
    Some((named, addressed.into_iter().map(|(address, instances)| (address, in_order(instances))).collect()))
}

/// Servers differ in whether they quote numbers and booleans.
fn unquoted(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), str::to_owned)
}

impl InstanceInfo {
    fn instance(&self, only_up: bool) -> Option<Instance> {
        let secure = unquoted(&self.secure_port["@enabled"]) == "true";
        let port = if secure { &self.secure_port } else { &self.port };
        let metadata = self.metadata.as_object().into_iter().flatten().filter(|(name, _)| *name != "@class");
        Some(Instance {
            host: self.host_name.as_str()?.to_owned(),
            port: unquoted(&port["$"]).parse().ok()?,
            secure,
            weight: 1.0,
            healthy: self.status == "UP" || !only_up,
            metadata: metadata.map(|(name, value)| (name.clone(), unquoted(value))).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWER: &str = r#"{"applications": {"application": [{"name": "Orders", "instance": [
        {"hostName": "b", "status": "UP", "vipAddress": "shop", "metadata": {"@class": "x", "zone": "eu"},
         "port": {"$": 80, "@enabled": "true"}, "securePort": {"$": "8443", "@enabled": true}},
        {"hostName": "a", "status": "STARTING", "port": {"$": 81}, "securePort": {"$": 443, "@enabled": "false"}},
        {"hostName": null, "port": 7}]}]}}"#;

    #[test]
    fn an_enabled_secure_port_wins_and_a_broken_entry_is_left_out() {
        let (named, addressed) = parse(ANSWER.as_bytes(), true).unwrap();
        let seen: Vec<_> = named["ORDERS"].iter().map(|one| (one.port, one.secure, one.healthy)).collect();
        assert_eq!(seen, [(81, false, false), (8443, true, true)]);
        assert_eq!(addressed["SHOP"][0].metadata, [("zone".into(), "eu".into())].into());
    }

    #[test]
    fn any_status_serves_when_the_filter_is_off() {
        assert!(parse(ANSWER.as_bytes(), false).unwrap().0["ORDERS"][0].healthy);
    }

    #[test]
    fn another_servers_page_is_not_an_empty_registry() {
        assert_eq!(parse(br#"{"status": "UP"}"#, true), None);
    }
}
