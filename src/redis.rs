//! The application's own data in Redis, which lookups and scripts reach on connections of their own.

mod options;

use std::time::Duration;

use thread_local::ThreadLocal;
use tollgate_limit::{RedisCommands, RedisOptions, RedisReply};

pub(crate) use self::options::{PREFIX, STORE, prefix, read_options, section};
use crate::setting::Context;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Redis {
    options: RedisOptions,
    by_worker: ThreadLocal<RedisCommands>,
}

impl Redis {
    /// `None` if no Redis is set.
    pub(crate) fn read(context: &Context<'_>) -> Option<Self> {
        let (node, store) = (section(context), STORE.value(&context.own));
        let is_set =
            node.exists() || store.is_some_and(|store| store.text().trim().eq_ignore_ascii_case("redis"));
        Some(Self { options: is_set.then(|| read_options(&node, context))??, by_worker: ThreadLocal::new() })
    }

    /// The error is fit for the log.
    pub(crate) async fn run(&self, name: &str, arguments: &[&[u8]]) -> Result<RedisReply, String> {
        let failed =
            |why: &dyn std::fmt::Display| format!("{name} failed in Redis at {}: {why}", self.options);
        let commands = self
            .by_worker
            .get_or_try(|| RedisCommands::new(self.options.clone()))
            .map_err(|why| failed(&why))?;
        let outcome = tokio::time::timeout(TIMEOUT, commands.run(name, arguments)).await;
        outcome.map_err(|_| failed(&"it did not answer in time"))?.map_err(|why| failed(&why))
    }
}
