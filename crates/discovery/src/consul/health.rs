//! Consul's list of one service's instances, with their checks.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::catalog::{Instance, in_order};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ServiceHealth {
    node: Place,
    service: Place,
    checks: Option<Vec<Check>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Place {
    address: String,
    port: u16,
    meta: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Check {
    #[serde(rename = "CheckID")]
    id: String,
    #[serde(rename = "Status")]
    status: String,
}

impl ServiceHealth {
    fn has(&self, check: impl Fn(&Check) -> bool) -> bool {
        self.checks.iter().flatten().any(check)
    }

    fn is_in_maintenance(&self) -> bool {
        self.has(|check| check.id == "_node_maintenance" || check.id.starts_with("_service_maintenance"))
    }

    fn is_critical(&self) -> bool {
        self.has(|check| check.status == "critical")
    }
}

/// Unless `only_passing`, Spring minds no check. So failing instances still serve where there is no other.
pub(super) fn parse(answer: &[u8], only_passing: bool) -> Option<Arc<[Instance]>> {
    let mut entries: Vec<ServiceHealth> = serde_json::from_slice(answer).ok()?;
    entries.retain(|entry| entry.service.port > 0);
    let all_fail = entries.iter().all(ServiceHealth::is_critical);
    let instance = |entry: ServiceHealth| {
        let healthy = match only_passing {
            true => !entry.has(|check| check.status != "passing"),
            false => !entry.is_critical() || all_fail && !entry.is_in_maintenance(),
        };
        let (Place { address, port, meta }, node) = (entry.service, entry.node.address);
        let metadata = meta.unwrap_or_default();
        Instance {
            host: if address.is_empty() { node } else { address },
            port,
            secure: metadata.get("secure").is_some_and(|secure| secure.eq_ignore_ascii_case("true")),
            weight: metadata
                .get("weight")
                .and_then(|weight| weight.parse::<u32>().ok())
                .map_or(1.0, f64::from),
            healthy,
            metadata,
        }
    };
    Some(in_order(entries.into_iter().map(instance).collect()))
}
