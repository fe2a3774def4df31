//! Where buckets are kept, from Spring's Redis keys and ours.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tollgate_config::Problem;
use tollgate_limit::{OnFailure, RedisOptions, Store, StoreBuilder, StoreError};

use crate::limit::fields::store_failure::ON_STORE_FAILURE;
use crate::limit::{LAYOUT, Layout};
use crate::node::process::store::StoreWatch;
use crate::redis::{PREFIX, STORE, prefix, read_options, section};
use crate::routing::access_log::LogClock;
use crate::setting::{Choice, Context, Declarations, Defaulted, Flag, Form, Number, Setting, Time};

pub(super) const MEMORY: Setting<Form> =
    Setting::new("memory", Form::Group(&[&MAX_BUCKETS]), "The buckets in this process");
const MAX_BUCKETS: Defaulted<Number<usize>> = Setting::new(
    "max-buckets",
    Number(1, 1_000_000_000),
    "The most buckets in this process, with either store",
)
.or(2_000_000);
pub(super) const EXPECTED_NODES: Defaulted<Number<u64>> = Setting::new(
    "expected-nodes",
    Number(1, 10_000),
    "How many nodes share a limit in an outage, until this one has seen its peers",
)
.or(1);
const REDIS: Setting<Form> = Setting::new("redis", Form::Group(&[]), "How Redis is used");
pub(super) const TIMEOUT: Defaulted<Time> = Setting::new(
    "redis.timeout",
    Time::UpTo(Duration::from_secs(60), "it is at most 60s"),
    "The longest that a request waits for Redis",
)
.or(Duration::from_millis(100));
pub(super) const BATCHING: Defaulted<Choice<bool>> = Setting::new("redis.batching", Choice(&[("auto", false), ("per-key", true)]), "`auto` tests how much one call to Redis may hold; `per-key` suits [every Redis and proxy](guarantees.md#sharded-redis)").also(Form::Text).or(false);
pub(super) const LEASES: Defaulted<Flag> =
    Setting::new("redis.leases", Flag, "Whether hot keys take [tokens in advance](guarantees.md#leases)")
        .or(true);

pub(crate) struct StoreSettings {
    /// `None` is memory.
    pub(crate) redis: Option<RedisOptions>,
    max_buckets: usize,
    on_failure: OnFailure,
}

impl StoreSettings {
    pub(crate) const SETTINGS: Declarations =
        &[&STORE, &ON_STORE_FAILURE, &EXPECTED_NODES, &MEMORY, &REDIS, &PREFIX, &TIMEOUT, &BATCHING, &LEASES];

    pub(super) fn read(context: &Context<'_>, layout: Layout) -> Self {
        let (own, redis) = (&context.own, section(context));
        let chosen = STORE.read(own);
        let uses_redis = chosen.unwrap_or(redis.exists());
        if let (None, false, Some(origin)) = (chosen, uses_redis, context.uses_redis_limiter.get()) {
            let message = "no Redis is set, so each process counts by itself";
            let help = "set spring.data.redis.host to share the limits, or tollgate.store: memory to confirm";
            own.properties().report(Problem::warning(Some(origin), message, help));
        }
        if !uses_redis && layout != Layout::Native {
            LAYOUT
                .node(own)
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
            max_buckets: MAX_BUCKETS.read(&MEMORY.node(own)),
            on_failure: ON_STORE_FAILURE.read(own),
        }
    }

    pub(crate) fn builder(&self) -> StoreBuilder {
        Store::builder().on_failure(self.on_failure).max_buckets(self.max_buckets)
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
    options
        .timeout(TIMEOUT.read(own))
        .expected_nodes(EXPECTED_NODES.read(own))
        .per_key(BATCHING.read(own))
        .leases(LEASES.read(own))
}
