//! Charges that any node can correct later, once.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moka::sync::Cache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::redis::{Redis, Unavailable};
use crate::limit::Billed;

const LIFE: Duration = Duration::from_secs(3600);
/// For the memory store, which then forgets the oldest.
const MAX_BYTES: u64 = 64 << 20;
const OVERHEAD: usize = 256;
const SETTLED: &str = "settled";

/// One charge on a receipt, as it is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) limit: String,
    pub(crate) key: String,
    pub(crate) plan: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) cost: u64,
    /// `None` if no bucket paid, though it counts as use.
    pub(crate) mark: Option<u64>,
    pub(crate) time: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) billed: Option<Billed>,
}

pub(crate) enum Redeemed {
    Items(Vec<Item>),
    Before,
    Unknown,
}

type Kept = Cache<String, Arc<Mutex<String>>>;

pub(crate) struct Receipts {
    /// Workers use it, so it is not the connection that overrides depend on.
    redis: Option<Redis>,
    kept: LazyLock<Kept>,
}

impl Receipts {
    pub(super) fn new(redis: Option<Redis>) -> Self {
        let kept = || {
            let builder = Kept::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
            let builder = builder.weigher(|_, text| (OVERHEAD + text.lock().len()) as u32);
            builder.max_capacity(MAX_BYTES).time_to_live(LIFE).build()
        };
        Self { redis, kept: LazyLock::new(kept) }
    }

    /// Gives its id.
    pub(crate) async fn issue(&self, items: &[Item]) -> Result<String, Unavailable> {
        let (id, text) = (uuid::Uuid::new_v4().simple().to_string(), serde_json::json!(items).to_string());
        match &self.redis {
            Some(redis) => {
                redis.command("SET", &[&key(redis, &id), &text, "EX", &LIFE.as_secs().to_string()]).await?;
            }
            None => self.kept.insert(id.clone(), Arc::new(text.into())),
        }
        Ok(id)
    }

    /// It waits for as long as the connection lasts, since an answer that is dropped is lost for good.
    pub(crate) async fn redeem(&self, id: &str) -> Result<Redeemed, Unavailable> {
        let text = match (&self.redis, uuid::Uuid::try_parse(id)) {
            (_, Err(_)) => None,
            (Some(redis), _) => {
                let script = include_str!("lua/receipt.lua");
                redis
                    .patient_script(script, &[key(redis, id)], &[SETTLED.into(), LIFE.as_secs().to_string()])
                    .await?
                    .pop()
            }
            (None, _) => self.kept.get(id).map(|text| std::mem::replace(&mut *text.lock(), SETTLED.into())),
        };
        Ok(match text.unwrap_or_default().as_str() {
            SETTLED => Redeemed::Before,
            text => serde_json::from_str(text).map_or(Redeemed::Unknown, Redeemed::Items),
        })
    }
}

fn key(redis: &Redis, id: &str) -> String {
    redis.key(&format!("receipt:{id}"))
}
