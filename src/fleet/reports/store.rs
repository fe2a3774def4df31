//! Where nodes leave their reports. Each is published again twice a second, so nothing needs writing back.

use super::super::redis::{Redis, Unavailable};
use super::Report;

pub(super) trait ReportStore {
    /// Replaces or withdraws a node's report. Gives those of all nodes if they are wanted.
    async fn publish(
        &self,
        node: &str,
        own: Option<Report>,
        wants_all: bool,
    ) -> Result<Vec<Report>, Unavailable>;
}

/// With the memory store, a node is the whole fleet.
pub(super) struct Alone;

impl ReportStore for Alone {
    async fn publish(
        &self,
        _: &str,
        own: Option<Report>,
        wants_all: bool,
    ) -> Result<Vec<Report>, Unavailable> {
        Ok(own.into_iter().filter(|_| wants_all).collect())
    }
}

impl ReportStore for Redis {
    async fn publish(
        &self,
        node: &str,
        own: Option<Report>,
        wants_all: bool,
    ) -> Result<Vec<Report>, Unavailable> {
        let own = own.and_then(|own| serde_json::to_string(&own.bounded()).ok()).unwrap_or_default();
        let keys = ["{fleet}:reports", "{fleet}:ends"].map(|name| self.key(name));
        let arguments = [node.into(), own, if wants_all { "all" } else { "none" }.into()];
        let reply = self.script(include_str!("../lua/publish.lua"), &keys, &arguments).await?;
        Ok(reply.iter().filter_map(|report| serde_json::from_str(report).ok()).collect())
    }
}
