//! Spring's settings for active health checks.

use std::collections::BTreeMap;
use std::time::Duration;

use http::uri::PathAndQuery;
use tollgate_config::Node;

use crate::setting::{duration, flag};

const USUAL_INTERVAL: Duration = Duration::from_secs(25);

/// How one service's instances are checked.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Check {
    pub(super) path: PathAndQuery,
    pub(super) port: Option<u16>,
    pub(super) initial_delay: Duration,
    pub(super) timeout: Duration,
    /// `None` checks an instance only once.
    pub(super) interval: Option<Duration>,
}

/// A `health-check` section. A blank path is `None`, and spares its service.
struct Section {
    usual: Check,
    paths: BTreeMap<String, Option<PathAndQuery>>,
}

#[derive(Default)]
pub(super) struct Checks {
    /// `None` if checks are off.
    global: Option<Section>,
    by_service: BTreeMap<String, Section>,
}

impl Checks {
    pub(super) fn read(root: &Node<'_>) -> Self {
        let balancer = root.get("spring.cloud.loadbalancer");
        let (global, kind) = (balancer.get("health-check"), balancer.get("configurations").value());
        if !kind.is_some_and(|kind| kind.text().trim().eq_ignore_ascii_case("health-check")) {
            if global.exists() {
                let help = "set spring.cloud.loadbalancer.configurations: health-check";
                global.warn("no instance is checked, here or in Spring", help);
            }
            return Self::default();
        }
        let clients = balancer.get("clients").entries().into_iter();
        let own =
            clients.map(|(name, client)| (name, Section::read(&global.or(&client.get("health-check")))));
        Self { by_service: own.collect(), global: Some(Section::read(&global)) }
    }

    pub(super) fn of(&self, service: &str) -> Option<Check> {
        let Section { usual, paths } = named(&self.by_service, service).or(self.global.as_ref())?;
        let path =
            named(paths, service).or(paths.get("default")).map_or(Some(&usual.path), Option::as_ref)?;
        Some(Check { path: path.clone(), ..usual.clone() })
    }
}

fn named<'m, T>(map: &'m BTreeMap<String, T>, service: &str) -> Option<&'m T> {
    map.get(service)
        .or_else(|| map.iter().find(|(name, _)| name.eq_ignore_ascii_case(service)).map(|found| found.1))
}

impl Section {
    fn read(node: &Node<'_>) -> Self {
        let path = |node: Node<'_>| {
            let parse =
                |text: &str| format!("/{}", text.trim_start_matches('/')).parse().map_err(|_| "write a path");
            node.value()?.convert(parse)
        };
        let timeout = duration(&node.get("interval")).unwrap_or(USUAL_INTERVAL);
        // Spring also checks whenever it fetches the instances again.
        let refetch = duration(&node.get("refetch-instances-interval")).unwrap_or(USUAL_INTERVAL);
        let repeats = [
            (flag(&node.get("repeat-health-check")) != Some(false)).then_some(timeout),
            (flag(&node.get("refetch-instances")) == Some(true)).then_some(refetch),
        ];
        let usual = Check {
            path: PathAndQuery::from_static("/actuator/health"),
            port: node.get("port").value().and_then(|port| port.number(1..=u16::MAX)),
            initial_delay: node
                .get("initial-delay")
                .value()
                .and_then(|delay| delay.duration())
                .unwrap_or_default(),
            timeout,
            interval: repeats.into_iter().flatten().min(),
        };
        let paths = node.get("path").dotted_entries(&[]).into_iter().map(|(name, node)| (name, path(node)));
        Self { usual, paths: paths.collect() }
    }
}
