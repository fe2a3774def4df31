//! A gateway written in Rust.

mod route;

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tollgate_config::Call;

pub use self::route::{RequestRateLimiter, Route};
use crate::compile::Blueprint;
use crate::control::{Error, Running};
use crate::filter::{Arguments, Filter};
use crate::key::KeyResolver;
use crate::predicate::Predicate;
use crate::routing::builtin::RateLimiter;
use crate::telemetry::log;

/// A gateway's configuration: files, routes in code, and your own extensions, in any mix.
///
/// An extension that is registered here has a name, by which files refer to it as they did to a Java bean.
#[derive(Default)]
#[must_use]
pub struct Gateway {
    pub(crate) blueprint: Blueprint,
    routes: usize,
}

impl Gateway {
    /// No routes, the memory store, and port 8080.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a YAML or `.properties` file, and again whenever it changes. Later files win.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.blueprint.sources = self.blueprint.sources.file(path);
        self
    }

    /// YAML text in place of a file.
    pub fn config_text(mut self, yaml: impl Into<String>) -> Self {
        self.blueprint.sources = self.blueprint.sources.text("text", yaml);
        self
    }

    /// Sets any property, over all files: `set("spring.data.redis.host", "10.0.0.5")`.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.blueprint.sources = self.blueprint.sources.set(name, value.to_string());
        self
    }

    /// Where to serve. Port 0 takes a free one.
    pub fn listen(self, address: impl Into<SocketAddr>) -> Self {
        let address = address.into();
        self.set("server.address", address.ip()).set("server.port", address.port())
    }

    /// The instances behind `lb://name`.
    pub fn service(self, name: &str, uris: impl IntoIterator<Item = impl ToString>) -> Self {
        uris.into_iter().enumerate().fold(self, |gateway, (position, uri)| {
            gateway
                .set(format!("spring.cloud.discovery.client.simple.instances.[{name}][{position}].uri"), uri)
        })
    }

    /// Adds a route. Among routes of one order, those of files are tried first.
    pub fn route(mut self, route: Route) -> Self {
        route.add_to(&mut self.blueprint, self.routes);
        self.routes += 1;
        self
    }

    /// What `key-resolver: "#{@name}"` means.
    pub fn key_resolver(mut self, name: impl Into<String>, resolver: impl KeyResolver) -> Self {
        self.blueprint.beans.key_resolvers.insert(name.into(), Arc::new(resolver));
        self
    }

    /// What `rate-limiter: "#{@name}"` means.
    pub fn rate_limiter(mut self, name: impl Into<String>, limiter: impl RateLimiter) -> Self {
        self.blueprint.beans.rate_limiters.insert(name.into(), Arc::new(limiter));
        self
    }

    /// A filter that routes can list by this name.
    pub fn filter(mut self, name: impl Into<String>, filter: impl Filter) -> Self {
        let filter: Arc<dyn Filter> = Arc::new(filter);
        self.blueprint.beans.filters.insert(name.into(), Arc::new(move |_| Some(filter.clone())));
        self
    }

    /// The same for a filter that takes arguments. `make` is called for each route that lists it, at each reload, and
    /// its error is reported with that route's file and line.
    pub fn filter_factory<F: Filter>(
        mut self,
        name: impl Into<String>,
        make: impl Fn(&Arguments) -> Result<F, String> + Send + Sync + 'static,
    ) -> Self {
        let factory = move |call: &Call<'_>| {
            let report =
                |why| call.name().error(format!("{} cannot take these arguments", call.name().text()), why);
            make(&Arguments::read(call))
                .map(|filter| Arc::new(filter) as Arc<dyn Filter>)
                .map_err(report)
                .ok()
        };
        self.blueprint.beans.filters.insert(name.into(), Arc::new(factory));
        self
    }

    /// A predicate that routes and limits can list by this name.
    pub fn predicate(mut self, name: impl Into<String>, predicate: impl Predicate) -> Self {
        self.blueprint.beans.predicates.insert(name.into(), Arc::new(predicate));
        self
    }

    /// Serves on threads of its own, until the result is dropped. It handles no signal and sets up no log.
    pub fn start(self) -> Result<Running, Error> {
        Running::start(self.blueprint, false)
    }

    /// Serves until SIGTERM or SIGINT, and logs to standard error. It fails if a worker dies or hangs.
    pub fn run(mut self) -> Result<(), Error> {
        log::start_logging();
        self.blueprint.owns_log = true;
        let outcome = Running::start(self.blueprint, true).and_then(|running| running.wait());
        log::flush();
        outcome
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("routes", &self.routes).finish_non_exhaustive()
    }
}
