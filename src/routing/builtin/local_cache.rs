//! `LocalResponseCache`, and its settings.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use tollgate_config::{Call, Node, Value};

use super::{Built, Scope, on_request};
use crate::cache::{Editions, ResponseCache};
use crate::setting::Context;

const DEFAULT_SIZE: u64 = 32 << 20;

pub(super) struct CacheSettings {
    life: Duration,
    size: u64,
    refreshes: bool,
    ignored: Vec<HeaderName>,
    /// Shared by the routes that have no cache of their own.
    global: Option<Arc<ResponseCache>>,
}

impl CacheSettings {
    pub(super) fn read(context: &Context<'_>) -> Self {
        let gateway = &context.gateway;
        let node = gateway.get("filter.local-response-cache");
        let flag = |node: Node<'_>| node.value().and_then(|flag| flag.boolean());
        let strategies = [("SKIP_UPDATE_CACHE_ENTRY", false), ("UPDATE_CACHE_ENTRY", true)];
        let life = node
            .get("time-to-live")
            .value()
            .and_then(|life| life.duration())
            .unwrap_or(Duration::from_secs(300));
        let size = node.get("size").value().and_then(|size| size.size()).unwrap_or(DEFAULT_SIZE);
        let refreshes = node
            .get("request.no-cache-strategy")
            .value()
            .and_then(|name| name.choice(&strategies))
            .unwrap_or(false);
        let is_global = flag(gateway.get("global-filter.local-response-cache.enabled")).unwrap_or(true)
            & flag(node.get("enabled")).unwrap_or(false);
        let ignored = header_names(&node.get("ignore-headers").values());
        let global =
            is_global.then(|| ResponseCache::new(life, size, refreshes, ignored.clone(), editions(context)));
        Self { life, size, refreshes, ignored, global }
    }
}

fn header_names(values: &[Value<'_>]) -> Vec<HeaderName> {
    let parse = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .filter(|_| !text.contains('*'))
            .ok_or("write a header's whole name, with no *")
    };
    values.iter().filter_map(|value| value.convert(parse)).collect()
}

/// All caches share them: the route that changes a URL is often not the one that reads it.
fn editions(context: &Context<'_>) -> Arc<Editions> {
    context.state.get("", Editions::new)
}

pub(super) fn filter(call: &Call<'_>, scope: &Scope<'_, '_>) -> Built {
    let settings = &scope.filters.cache;
    let life = call
        .shortcut(&["timeToLive", "size"])
        .get("timeToLive")
        .map_or(Some(settings.life), |life| life.duration())?;
    let size = call.get("size").map_or(Some(settings.size), |size| size.size())?;
    let ignored =
        [settings.ignored.clone(), header_names(&call.list("ignore-headers").unwrap_or_default())].concat();
    install(scope, ResponseCache::new(life, size, settings.refreshes, ignored, editions(scope.context)))
}

pub(super) fn global(scope: &Scope<'_, '_>) -> Built {
    let cache = scope.filters.cache.global.clone().filter(|_| scope.cache.borrow().is_none())?;
    install(scope, cache)
}

fn install(scope: &Scope<'_, '_>, cache: Arc<ResponseCache>) -> Built {
    scope.cache.replace(Some(cache.clone()));
    on_request(move |request| {
        cache.note_caller(request);
        Ok(())
    })
}
