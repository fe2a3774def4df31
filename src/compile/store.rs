//! Where buckets are kept, from Spring's Redis keys and ours.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tollgate_config::Problem;
use tollgate_limit::{OnFailure, RedisOptions, Store, StoreBuilder, StoreError};

use crate::limit::Layout;
use crate::limit::fields::store_failure::ON_STORE_FAILURE;
use crate::node::process::store::StoreWatch;
use crate::redis::{prefix, read_options, section};
use crate::routing::access_log::LogClock;
use crate::setting::{Context, flag};

pub(crate) struct StoreSettings {
    /// `None` is memory.
    pub(crate) redis: Option<RedisOptions>,
    max_buckets: Option<usize>,
    on_failure: OnFailure,
}

impl StoreSettings {
    pub(super) fn read(context: &Context<'_>, layout: Layout) -> Self {
        let (own, redis) = (&context.own, section(context));
        let chosen =
            own.get("store").value().and_then(|name| name.choice(&[("memory", false), ("redis", true)]));
        let uses_redis = chosen.unwrap_or(redis.exists());
        if let (None, false, Some(origin)) = (chosen, uses_redis, context.uses_redis_limiter.get()) {
            let message = "no Redis is set, so each process counts by itself";
            let help = "set spring.data.redis.host to share the limits, or tollgate.store: memory to confirm";
            own.properties().report(Problem::warning(Some(origin), message, help));
        }
        if !uses_redis && layout != Layout::Native {
            own.get("redis.layout")
                .error("Spring's layout needs Redis, but the store is memory", "set spring.data.redis.host");
        }
        let options = if uses_redis { read_options(&redis, context) } else { None };
        if options.is_none() {
            redis.accept();
        }
        let options =
            tune(options.unwrap_or_else(|| RedisOptions::new("localhost", 6379)), uses_redis, context);
        if let Err(why) = options.validate() {
            redis.error(format!("these Redis settings cannot work: {why}"), "");
        }
        Self {
            redis: uses_redis.then_some(options),
            max_buckets: own
                .get("memory.max-buckets")
                .value()
                .and_then(|most| most.number(1..=1_000_000_000)),
            on_failure: ON_STORE_FAILURE.read(own),
        }
    }

    pub(crate) fn builder(&self) -> StoreBuilder {
        let builder = Store::builder().on_failure(self.on_failure);
        self.max_buckets.into_iter().fold(builder, StoreBuilder::max_buckets)
    }

    /// A Redis store runs its tasks on the current runtime.
    pub(crate) fn open(&self, watch: Option<Arc<StoreWatch>>, is_logged: bool) -> Result<Store, StoreError> {
        let Some(mut redis) = self.redis.clone() else {
            return Ok(if is_logged { self.builder().clock(LogClock) } else { self.builder() }.memory());
        };
        if let Some(watch) = watch {
            redis = redis.on_call(move |duration, operations| watch.record_call(duration, operations));
        }
        self.builder().redis(redis)
    }
}

impl fmt::Display for StoreSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.redis {
            Some(redis) => write!(f, "Redis at {redis}"),
            None => f.write_str("memory, for each process apart"),
        }
    }
}

fn tune(mut options: RedisOptions, uses_redis: bool, context: &Context<'_>) -> RedisOptions {
    let own = &context.own;
    if let Some(prefix) = prefix(context, uses_redis) {
        options = options.prefix(prefix);
    }
    if let Some(value) = own.get("redis.timeout").value() {
        let timeout = value.positive_duration().unwrap_or(Duration::from_secs(1));
        value.convert(|_| if timeout.as_secs_f64() <= 60.0 { Ok(()) } else { Err("it is at most 60s") });
        options = options.timeout(timeout);
    }
    if let Some(nodes) = own.get("expected-nodes").value().and_then(|nodes| nodes.number(1..=10_000)) {
        options = options.expected_nodes(nodes);
    }
    let per_key =
        own.get("redis.batching").value().and_then(|it| it.choice(&[("auto", false), ("per-key", true)]));
    options.per_key(per_key.unwrap_or(false)).leases(flag(&own.get("redis.leases")).unwrap_or(true))
}
