//! Each key's last plan, so that nobody has to name it to read or top up a bucket.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::Fleet;
use super::redis::{Redis, Unavailable};

const WRITE_EVERY: Duration = Duration::from_millis(250);
/// A plan is written to the hashes of the present span, and read from those and the ones before. Then they expire.
const SPAN: Duration = Duration::from_secs(32 * 86_400);
const SHARDS: u8 = 16;
const MAX_UNWRITTEN: usize = 250_000;
const KEYS_IN_CALL: usize = 1000;

/// Keys may be secrets, and are never listed from here.
type KeyDigest = [u8; 12];
/// `None` is the limit's own numbers.
type Plans = HashMap<(CompactString, KeyDigest), Option<CompactString>>;

/// What Redis has yet to be told. With the memory store, all that is known.
#[derive(Default)]
pub(super) struct LastPlans(Mutex<Plans>);

fn digest(key: &str) -> KeyDigest {
    let whole = Sha256::digest(key);
    std::array::from_fn(|position| whole[position])
}

impl Fleet {
    pub(super) async fn keep_plans(self: Arc<Self>) {
        loop {
            sleep(WRITE_EVERY).await;
            self.collect_plans();
            if let Some(redis) = &self.redis {
                // The store reports an outage, and what was not written waits for the next round.
                let _ = self.write_plans(redis).await;
            }
        }
    }

    /// The plan of the key's last request, if it had one.
    pub(crate) async fn last_plan(
        &self,
        limit: &str,
        key: &str,
    ) -> Result<Option<CompactString>, Unavailable> {
        self.collect_plans();
        let key = digest(key);
        let known = self.last_plans.0.lock().get(&(limit.into(), key)).cloned();
        let Some(redis) = self.redis.as_ref().filter(|_| known.is_none()) else { return Ok(known.flatten()) };
        for hash in self.plan_hashes(redis, limit, key[0] % SHARDS) {
            let plan = redis.command("HGET", &[&hash, &hex::encode(key)]).await?.concat();
            if !plan.is_empty() {
                return Ok(Some(plan.into()));
            }
        }
        Ok(None)
    }

    fn collect_plans(&self) {
        let mut plans = self.last_plans.0.lock();
        for limit in self.table.load().limits.iter() {
            for (key, plan) in limit.take_last_plans(self.now()) {
                let id = (limit.policy.name.as_str().into(), digest(&key));
                plans.remove(&id);
                if plans.len() < MAX_UNWRITTEN && (plan.is_some() || self.redis.is_some()) {
                    plans.insert(id, plan.map(Into::into));
                }
            }
        }
    }

    /// The present span's, and the one before.
    fn plan_hashes(&self, redis: &Redis, limit: &str, shard: u8) -> [String; 2] {
        let (span, limit) = (self.now() / SPAN.as_micros() as u64, hex::encode(digest(limit)));
        [span, span.saturating_sub(1)].map(|span| redis.key_v2(&format!("plans:{{{limit}:{shard}}}:{span}")))
    }

    async fn write_plans(&self, redis: &Redis) -> Result<(), Unavailable> {
        let mut shards: HashMap<_, Vec<_>> = HashMap::new();
        for ((limit, key), plan) in self.last_plans.0.lock().iter().take(KEYS_IN_CALL * usize::from(SHARDS)) {
            shards.entry((limit.clone(), key[0] % SHARDS)).or_default().push((*key, plan.clone()));
        }
        for ((limit, shard), plans) in shards {
            let pairs =
                plans.iter().flat_map(|(key, plan)| [hex::encode(key), plan.as_deref().unwrap_or("").into()]);
            let arguments: Vec<_> = [(2 * SPAN).as_millis().to_string()].into_iter().chain(pairs).collect();
            redis
                .script(include_str!("lua/plans.lua"), &self.plan_hashes(redis, &limit, shard), &arguments)
                .await?;
            let mut unwritten = self.last_plans.0.lock();
            for (key, plan) in plans {
                let id = (limit.clone(), key);
                if unwritten.get(&id) == Some(&plan) {
                    unwritten.remove(&id);
                }
            }
        }
        Ok(())
    }
}
