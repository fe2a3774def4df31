//! Deciding for other proxies, and serving behind a load balancer.

mod decide;
mod envoy;
mod nginx;
mod proxy_protocol;
mod rls;

use crate::support::*;

const MANUAL: &str = include_str!("../../docs/other-proxies.md");

/// The manual's YAML that has these words, on free ports and with no refill to blur the counts.
fn recipe(words: &str) -> String {
    let snippet = snippets(MANUAL).into_iter().find(|snippet| snippet.contains(words)).unwrap();
    snippet.replace("port: 8081", "port: 0").replace("  admin.port: 9090\n", "").replace("100/min", "4/day")
}
