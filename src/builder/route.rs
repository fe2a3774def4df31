//! Routes in code. They become properties, so that one reader checks and compiles every route.

use std::fmt;
use std::sync::Arc;

use crate::compile::Blueprint;
use crate::filter::Filter;
use crate::key::KeyResolver;
use crate::predicate::Predicate;
use crate::routing::builtin::RateLimiter;

/// One route: its predicates must all hold, and its filters run in the order in which they are added.
#[must_use]
pub struct Route {
    id: String,
    uri: String,
    order: i32,
    predicates: Vec<Condition>,
    filters: Vec<Step>,
}

enum Condition {
    Path(String),
    Shortcut(String),
    Custom(Arc<dyn Predicate>),
}

enum Step {
    Shortcut(String),
    Custom(Arc<dyn Filter>),
    Limit(RequestRateLimiter),
}

impl Route {
    /// `uri` is as in a file: `http://host:port`, `lb://name`, `forward:/path` or `no://op`.
    pub fn new(id: impl Into<String>, uri: impl Into<String>) -> Self {
        Self { id: id.into(), uri: uri.into(), order: 0, predicates: Vec::new(), filters: Vec::new() }
    }

    /// Lower is tried first; 0 unless set.
    pub fn order(self, order: i32) -> Self {
        Self { order, ..self }
    }

    /// Requires a path that matches this pattern, such as `/user/{id}/**`.
    pub fn path(mut self, pattern: impl Into<String>) -> Self {
        self.predicates.push(Condition::Path(pattern.into()));
        self
    }

    /// Requires a predicate as a file would write it, such as `Method=GET,POST`.
    pub fn when(mut self, shortcut: impl Into<String>) -> Self {
        self.predicates.push(Condition::Shortcut(shortcut.into()));
        self
    }

    /// Requires a predicate of your own.
    pub fn predicate(mut self, predicate: impl Predicate) -> Self {
        self.predicates.push(Condition::Custom(Arc::new(predicate)));
        self
    }

    /// Adds a filter as a file would write it, such as `StripPrefix=1` or `Limit=api`.
    pub fn apply(mut self, shortcut: impl Into<String>) -> Self {
        self.filters.push(Step::Shortcut(shortcut.into()));
        self
    }

    /// Adds a filter of your own.
    pub fn filter(mut self, filter: impl Filter) -> Self {
        self.filters.push(Step::Custom(Arc::new(filter)));
        self
    }

    /// Adds a rate limiter.
    pub fn limit(mut self, limiter: RequestRateLimiter) -> Self {
        self.filters.push(Step::Limit(limiter));
        self
    }

    pub(super) fn add_to(self, Blueprint { beans, routes, .. }: &mut Blueprint, position: usize) {
        let mut set = |key: String, value: String| routes.push((format!("routes[{position}].{key}"), value));
        for (key, value) in [("id", self.id), ("uri", self.uri), ("order", self.order.to_string())] {
            set(key.into(), value);
        }
        for (index, condition) in self.predicates.into_iter().enumerate() {
            let (item, name) = (format!("predicates[{index}]"), format!("Code{position}-{index}"));
            match condition {
                Condition::Shortcut(text) => set(item, text),
                Condition::Path(pattern) => {
                    set(format!("{item}.name"), "Path".into());
                    set(format!("{item}.args.pattern"), pattern);
                }
                Condition::Custom(predicate) => {
                    set(format!("{item}.name"), name.clone());
                    beans.predicates.insert(name, predicate);
                }
            }
        }
        for (index, step) in self.filters.into_iter().enumerate() {
            let (item, name) = (format!("filters[{index}]"), format!("Code{position}-{index}"));
            match step {
                Step::Shortcut(text) => set(item, text),
                Step::Custom(filter) => {
                    set(item, name.clone());
                    beans.filters.insert(name, Arc::new(move |_| Some(filter.clone())));
                }
                Step::Limit(RequestRateLimiter { mut arguments, resolver, limiter }) => {
                    if let Some(resolver) = resolver {
                        arguments.push(("key-resolver", name.clone()));
                        beans.key_resolvers.insert(name.clone(), resolver);
                    }
                    if let Some(limiter) = limiter {
                        arguments.push(("rate-limiter", name.clone()));
                        beans.rate_limiters.insert(name, limiter);
                    }
                    set(format!("{item}.name"), "RequestRateLimiter".into());
                    arguments.into_iter().for_each(|(key, value)| set(format!("{item}.args.{key}"), value));
                }
            }
        }
    }
}

/// Spring's filter of the same name: a bucket for each key, on one route.
#[must_use]
pub struct RequestRateLimiter {
    arguments: Vec<(&'static str, String)>,
    resolver: Option<Arc<dyn KeyResolver>>,
    limiter: Option<Arc<dyn RateLimiter>>,
}

impl RequestRateLimiter {
    /// A token bucket that holds `burst_capacity` and gains `replenish_rate` each second.
    pub fn new(replenish_rate: u64, burst_capacity: u64) -> Self {
        Self { arguments: Vec::new(), resolver: None, limiter: None }
            .with("redis-rate-limiter.replenishRate", replenish_rate)
            .with("redis-rate-limiter.burstCapacity", burst_capacity)
    }

    /// A limiter of your own in place of the token bucket.
    pub fn custom(limiter: impl RateLimiter) -> Self {
        Self { arguments: Vec::new(), resolver: None, limiter: Some(Arc::new(limiter)) }
    }

    /// What one request takes from the token bucket; 1 unless set.
    pub fn requested_tokens(self, tokens: u64) -> Self {
        self.with("redis-rate-limiter.requestedTokens", tokens)
    }

    /// Whose bucket a request is charged to.
    pub fn key_resolver(self, resolver: impl KeyResolver) -> Self {
        Self { resolver: Some(Arc::new(resolver)), ..self }
    }

    /// Whether a request with no key gets 403, as it does unless set, or passes uncounted.
    pub fn deny_empty_key(self, deny: bool) -> Self {
        self.with("deny-empty-key", deny)
    }

    fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.arguments.retain(|(known, _)| *known != name);
        self.arguments.push((name, value.to_string()));
        self
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route").field("id", &self.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for RequestRateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestRateLimiter").field("arguments", &self.arguments).finish_non_exhaustive()
    }
}
