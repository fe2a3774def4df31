//! `spring.cloud.gateway.metrics` and `management.metrics.tags`.

use std::collections::BTreeMap;

use tollgate_config::Node;

use crate::setting::flag;
use crate::telemetry::stats::exposition::Labels;

pub(crate) struct MetricSettings {
    pub(crate) times_requests: bool,
    pub(crate) prefix: String,
    pub(crate) tags_paths: bool,
    pub(crate) timer_tags: Labels,
    pub(crate) common_tags: Labels,
}

impl MetricSettings {
    pub(crate) fn read(root: &Node<'_>, gateway: &Node<'_>, is_metered: bool) -> Self {
        let node = gateway.get("metrics");
        let [newer, older] = ["path-tags.enabled", "tags.path.enabled"].map(|name| flag(&node.get(name)));
        let prefix = node.get("prefix").value();
        Self {
            times_requests: flag(&node.get("enabled")) != Some(false) && is_metered,
            prefix: prometheus_name(prefix.as_ref().map_or("spring.cloud.gateway", |prefix| prefix.text())),
            tags_paths: newer.or(older) == Some(true),
            timer_tags: read_tags(&node.get("tags").without("path")),
            common_tags: read_tags(&root.get("management.metrics.tags")),
        }
    }
}

fn read_tags(node: &Node<'_>) -> Labels {
    node.accept();
    let tags = node.flatten().into_iter().map(|(name, value)| (prometheus_name(&name), value.text().into()));
    let tags: BTreeMap<_, _> = tags.collect();
    tags.into_iter().filter(|(name, _)| !name.is_empty() && name != "le").collect()
}

fn prometheus_name(name: &str) -> String {
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let name = name.trim_matches('_');
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("m_{name}") } else { name.into() }
}
