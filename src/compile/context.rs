//! What the readers of one configuration share.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indexmap::IndexMap;
use tollgate_config::{Call, Node, Origin, Problem, Properties, Value};

use super::missing::Missing;
use super::{Beans, Blueprint};
use crate::admin::Actuator;
use crate::auth;
use crate::filter::FilterSettings;
use crate::key::{Key, KeyResolvers};
use crate::limiting::Layout;
use crate::observe::Tally;
use crate::process::Kept;
use crate::route::PredicateSettings;
use crate::upstream::Services;

const MAX_RESOURCE: u64 = 4 << 20;

pub(crate) struct Context<'a> {
    /// Everything but the routes, which can be many and would slow each lookup down.
    pub(crate) root: Node<'a>,
    /// Below either of Spring's gateway prefixes, again without the routes.
    pub(crate) gateway: Node<'a>,
    pub(crate) listed_routes: Node<'a>,
    /// Below `tollgate`.
    pub(crate) own: Node<'a>,
    pub(crate) beans: &'a Beans,
    pub(crate) kept: &'a Kept,
    pub(crate) predicates: PredicateSettings<'a>,
    pub(crate) filters: FilterSettings<'a>,
    pub(crate) resolvers: KeyResolvers,
    pub(crate) services: Services,
    pub(crate) verifies_tokens: bool,
    pub(crate) layout: Layout,
    pub(crate) missing: Missing,
    pub(crate) uses_redis_limiter: OnceCell<Origin>,
    pub(crate) uses_forward_auth: OnceCell<()>,
    pub(crate) forward_paths: RefCell<IndexMap<String, Origin>>,
    /// Keys and certificates that were read.
    pub(super) files: RefCell<Vec<PathBuf>>,
    pub(super) actuator: Arc<Actuator>,
    /// Whether anyone can read metrics. If not, nothing is counted.
    pub(super) is_metered: bool,
    is_lenient: bool,
}

impl<'a> Context<'a> {
    pub(super) fn new(properties: &'a Properties, blueprint: &'a Blueprint, is_lenient: bool) -> Self {
        let prefix = properties.root().get("spring.cloud.gateway");
        let gateway = prefix.without("server.webflux").or(&prefix.get("server.webflux"));
        let root = properties.root().without("spring.cloud.gateway");
        let (listed_routes, gateway, own) =
            (gateway.get("routes"), gateway.without("routes"), root.get("tollgate"));
        let layouts =
            [("native", Layout::Native), ("spring", Layout::Spring), ("spring-legacy", Layout::SpringLegacy)];
        let actuator = Arc::new(properties.leniently(is_lenient, || Actuator::read(&root)));
        let has_reader =
            !is_lenient && (own.get("admin.port").value().is_some() || actuator.offers_metrics());
        Self {
            is_metered: blueprint.is_metered.fetch_or(has_reader, Relaxed) || has_reader,
            actuator,
            beans: &blueprint.beans,
            kept: &blueprint.kept,
            predicates: PredicateSettings::read(&root, &gateway),
            filters: FilterSettings::read(&root, &gateway, &own),
            resolvers: KeyResolvers::read(&own),
            services: Services::read(&root),
            verifies_tokens: auth::is_configured(&root),
            layout: own
                .get("redis.layout")
                .value()
                .and_then(|name| name.choice(&layouts))
                .unwrap_or_default(),
            missing: Missing::default(),
            uses_redis_limiter: OnceCell::new(),
            uses_forward_auth: OnceCell::new(),
            forward_paths: RefCell::default(),
            files: RefCell::default(),
            root,
            gateway,
            listed_routes,
            own,
            is_lenient,
        }
    }

    /// `kind` is `filter` or `predicate`.
    pub(crate) fn check_enabled(&self, kind: &str, call: &Call<'_>) -> Option<()> {
        let name = call.name().text();
        let switch = self.gateway.get(kind).get(name).get("enabled");
        if flag(&switch) == Some(false) {
            call.name()
                .error(format!("the {kind} {name} is switched off"), format!("remove {}", switch.name()));
            return None;
        }
        Some(())
    }

    pub(crate) fn tally(&self, limit: &str) -> Arc<Tally> {
        let tally = self.kept.get(limit, Tally::default);
        if self.is_metered {
            tally.switch_on();
        }
        tally
    }

    pub(crate) fn check_claims(&self, key: Option<&Key>, node: &Node<'_>) {
        if let Some(origin) = node.origin().filter(|_| key.is_some_and(Key::reads_claims)) {
            self.require_tokens(origin, &node.name());
        }
    }

    /// `subject` reads the claims of a token.
    pub(crate) fn require_tokens(&self, origin: &Origin, subject: &str) {
        if !self.verifies_tokens {
            let message = format!("{subject} needs a verified token, but no way to verify one is set");
            let help = "set tollgate.jwt.secret, or issuer-uri, jwk-set-uri or public-key-location under \
                        spring.security.oauth2.resourceserver.jwt";
            let properties = self.root.properties();
            let report = || properties.report(Problem::error(Some(origin), message, help));
            if self.is_lenient { properties.leniently(true, report) } else { report() }
        }
    }

    /// A key or certificate: PEM text in place, or a file, which is then watched. `classpath:` means the
    /// folder of the file that names it.
    pub(crate) fn resource(&self, value: &Value<'_>) -> Option<Vec<u8>> {
        let text = value.resolved()?.trim();
        if text.contains("-----BEGIN") {
            return Some(text.into());
        }
        let path = match text.strip_prefix("classpath:") {
            Some(name) => Path::new(value.origin().source()).with_file_name(name.trim_start_matches('/')),
            None => text.strip_prefix("file:").unwrap_or(text).into(),
        };
        self.files.borrow_mut().push(path.clone());
        let bytes =
            std::fs::metadata(&path).and_then(|found| match found.is_file() && found.len() <= MAX_RESOURCE {
                true => std::fs::read(&path),
                false => Err(std::io::Error::other("it is not a file of at most 4 MB")),
            });
        let help = "give the file's path; classpath: is read as the configuration file's own folder";
        bytes.map_err(|why| value.error(format!("cannot read {}: {why}", path.display()), help)).ok()
    }
}

pub(crate) fn flag(node: &Node<'_>) -> Option<bool> {
    node.value()?.boolean()
}

pub(crate) fn duration(node: &Node<'_>) -> Option<Duration> {
    node.value()?.positive_duration()
}

/// A list of routes or filters. A later file's replaces an earlier one's, which is easy to miss.
pub(crate) fn list_with_warning<'a>(node: &Node<'a>) -> Vec<Node<'a>> {
    if let Some(earlier) = node.replaced_list() {
        let help =
            "put all the items in one list; tollgate.default-filters adds filters without replacing any";
        node.warn(format!("{} replaces the whole list at {earlier}", node.name()), help);
    }
    node.list()
}
