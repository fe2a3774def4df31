//! Beside other proxies and the platform around them.

mod compression;
mod decide;
mod envoy;
mod nginx;
mod proxy_protocol;
mod rls;
mod tracing;
mod unread;

use crate::support::*;

const MANUAL: &str = include_str!("../../docs/other-proxies.md");

/// The manual's YAML that has these words, on free ports and with no refill to blur the counts.
fn recipe(words: &str) -> String {
    let snippet = snippets(MANUAL).into_iter().find(|snippet| snippet.contains(words)).unwrap();
    snippet.replace("port: 8081", "port: 0").replace("  admin.port: 9090\n", "").replace("100/min", "4/day")
}

/// What `check --strict` objects to, if anything.
fn objections(yaml: &str) -> Option<String> {
    let routes = "spring.cloud.gateway.routes: [{id: a, uri: 'no://op', predicates: [Path=/a]}]";
    let output = Folder::with(&format!("{routes}\n{yaml}")).run(&["check", "--strict"]);
    (output.code != 0).then_some(output.stdout)
}

#[track_caller]
fn assert_objects(yaml: &str, words: &str) {
    let report = objections(yaml).unwrap_or_default();
    assert!(report.contains(words), "{yaml}\n{report}");
}
