//! Telling a billing system that a key has used so much of its allowance.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use compact_str::CompactString;
use futures_util::future::join_all;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, Uri};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout};
use tollgate_outbound::Backoff;

use super::Fleet;
use crate::limit::{Metering, RequestLimit};
use crate::routing::table::Table;
use crate::upstream::{self, Destination};

const SEND_EVERY: Duration = Duration::from_millis(250);
const AT_ONCE: usize = 32;
const MAX_WAITING: usize = 100_000;
const PATIENCE: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
/// About a day's worth.
const MAX_ATTEMPTS: u32 = 340;
/// Where a node that stops leaves its notices for the others.
const LEFT_OVER: &str = "notices";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Notice {
    limit: CompactString,
    key: CompactString,
    window: Range<u64>,
    threshold: u64,
    used: u64,
    allowance: u64,
    /// Whether Redis has said that no other node sends it.
    is_claimed: bool,
    attempts: u32,
}

/// Where a key stands in a window.
pub(super) struct Standing {
    pub(super) metering: Arc<Metering>,
    /// As its use is stored.
    pub(super) key: CompactString,
    pub(super) window: Range<u64>,
    pub(super) settled: u64,
    /// 0 is unlimited.
    pub(super) allowance: u64,
    /// The smallest cost that was refused lately.
    pub(super) refused_cost: Option<u64>,
}

#[derive(Default)]
pub(super) struct Notices {
    seen: Mutex<indexmap::IndexSet<String>>,
    /// By when each is due, and then by arrival.
    waiting: Mutex<BTreeMap<(Instant, u64), Notice>>,
    arrivals: AtomicU64,
    sent: AtomicU64,
    dropped: AtomicU64,
}

impl Notice {
    /// The same on every node and for every attempt.
    fn id(&self) -> String {
        let identity = json!([self.limit, self.key, self.window.start, self.window.end, self.threshold]);
        hex::encode(&Sha256::digest(identity.to_string())[..16])
    }

    async fn post(&self, url: &Uri, table: &Table) -> Result<(), String> {
        let time = |micros: u64| Timestamp::from_microsecond(micros as i64).ok();
        let body = json!({
            "id": self.id(),
            "limit": self.limit,
            "key": self.key,
            "threshold": self.threshold,
            "used": self.used,
            "allowance": self.allowance,
            "window": {"start": time(self.window.start), "end": time(self.window.end)},
        });
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        self.id().try_into().ok().map(|id| headers.insert("idempotency-key", id));
        let destination = Destination::of_url(url, &table.client).map_err(|why| why.to_string())?;
        let sending =
            upstream::call(&destination, &Method::POST, url, headers, body.to_string().into(), &table.client);
        let response = timeout(PATIENCE, sending).await.map_err(|_| "it did not answer in time")?;
        let status = response.map_err(|why| why.to_string())?.status();
        if status.is_success() { Ok(()) } else { Err(format!("it answered {}", status.as_u16())) }
    }
}

impl Notices {
    pub(super) fn add(&self, notice: Notice) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_WAITING {
            waiting.insert((Instant::now(), self.arrivals.fetch_add(1, Relaxed)), notice);
        } else {
            self.give_up(&notice);
        }
    }

    fn give_up(&self, notice: &Notice) {
        let dropped = self.dropped.fetch_add(1, Relaxed) + 1;
        if dropped.is_power_of_two() {
            tracing::error!("a notice of the limit {} will never be sent; so far: {dropped}", notice.limit);
        }
    }

    /// Each stays in the queue, at the time of its next attempt, until it is done with.
    fn take_due(&self) -> Vec<((Instant, u64), Notice)> {
        let (mut waiting, now) = (self.waiting.lock(), Instant::now());
        let due: Vec<_> = waiting.extract_if(..(now, u64::MAX), |_, _| true).take(AT_ONCE).collect();
        let put_off = |((_, arrival), mut notice): ((Instant, u64), Notice)| {
            let pause = BACKOFF.pause(notice.attempts);
            notice.attempts += 1;
            waiting.insert((now + pause, arrival), notice.clone());
            ((now + pause, arrival), notice)
        };
        due.into_iter().map(put_off).collect()
    }
}

fn url_of(table: &Table, name: &str) -> Option<Uri> {
    let limit = table.limits.iter().find(|limit| limit.policy.name == name)?;
    Some(limit.definition.usage.notify.as_ref()?.url.clone())
}

impl Fleet {
    /// Queues the notices that are due to a key. It does no I/O.
    pub(super) fn observe(&self, standing: Standing) {
        let Standing { metering, key, window, settled: used, allowance, refused_cost } = standing;
        let is_spent = refused_cost.is_some_and(|cost| cost <= allowance && used + cost > allowance);
        for &threshold in metering.usage.notify.iter().filter(|_| allowance > 0).flat_map(|it| &it.at) {
            if used >= (allowance * threshold).div_ceil(100) || threshold == 100 && is_spent {
                let (limit, key, window) = (metering.name.clone(), key.clone(), window.clone());
                let notice =
                    Notice { limit, key, window, threshold, used, allowance, is_claimed: false, attempts: 0 };
                let mut seen = self.notices.seen.lock();
                if seen.len() >= MAX_WAITING {
                    seen.drain(..MAX_WAITING / 2);
                }
                if seen.insert(notice.id()) {
                    self.notices.add(notice);
                }
            }
        }
    }

    /// Those that wait, were sent, and were given up.
    pub(crate) fn notice_counts(&self) -> (usize, u64, u64) {
        let Notices { waiting, sent, dropped, .. } = &self.notices;
        (waiting.lock().len(), sent.load(Relaxed), dropped.load(Relaxed))
    }

    pub(super) async fn send_notices(self: Arc<Self>) {
        loop {
            if !self.send_due_notices().await && !self.take_over_notice().await {
                sleep(SEND_EVERY).await;
            }
        }
    }

    async fn send_due_notices(&self) -> bool {
        let (due, table) = (self.notices.take_due(), self.table.load_full());
        !join_all(due.iter().map(|(place, notice)| self.send_notice(place, notice, &table))).await.is_empty()
    }

    async fn send_notice(&self, place: &(Instant, u64), notice: &Notice, table: &Table) {
        let outcome = async {
            if !self.claim(notice).await? {
                return Ok(false);
            }
            self.notices.waiting.lock().entry(*place).and_modify(|notice| notice.is_claimed = true);
            let url = url_of(table, &notice.limit).ok_or("the limit has no notify here")?;
            notice.post(&url, table).await.map(|()| true)
        };
        match outcome.await {
            Ok(is_sent) => _ = self.notices.sent.fetch_add(is_sent.into(), Relaxed),
            Err(_) if notice.attempts >= MAX_ATTEMPTS => self.notices.give_up(notice),
            Err(why) => {
                if notice.attempts == 1 && self.notices.waiting.lock().len() <= AT_ONCE {
                    tracing::warn!("a notice of the limit {} will be sent again: {why}", notice.limit);
                }
                return;
            }
        }
        self.notices.waiting.lock().remove(place);
    }

    /// Whether it is this node's to send.
    async fn claim(&self, notice: &Notice) -> Result<bool, String> {
        const DAY_MS: u64 = 86_400_000;
        let Some(redis) = self.redis.as_ref().filter(|_| !notice.is_claimed) else { return Ok(true) };
        let life = notice.window.end.saturating_sub(self.now()) / 1000 + DAY_MS;
        let (keys, arguments) =
            ([redis.key(&format!("notice:{}", notice.id()))], [self.id.clone(), life.to_string()]);
        let owner = redis.script(include_str!("lua/claim.lua"), &keys, &arguments).await;
        Ok(owner.map_err(|why| why.to_string())?.first() == Some(&self.id))
    }

    async fn take_over_notice(&self) -> bool {
        let notifies = |limit: &Arc<RequestLimit>| limit.definition.usage.notify.is_some();
        let is_wanted = !self.is_leaving() && self.table.load().limits.iter().any(notifies);
        let Some(redis) = self.redis.as_ref().filter(|_| is_wanted) else { return false };
        let found = redis.command("LPOP", &[&redis.key(LEFT_OVER)]).await.unwrap_or_default();
        found
            .first()
            .and_then(|text| serde_json::from_str(text).ok())
            .map(|notice| self.notices.add(notice))
            .is_some()
    }

    /// With the memory store there is nobody to hand them to, so they get one more attempt.
    pub(super) async fn hand_over_notices(&self) {
        self.begin_leaving();
        let Some(redis) = &self.redis else {
            while self.send_due_notices().await {}
            return;
        };
        let waiting = std::mem::take(&mut *self.notices.waiting.lock());
        let texts: Vec<_> =
            waiting.values().filter_map(|notice| serde_json::to_string(notice).ok()).collect();
        for batch in texts.chunks(1000) {
            let key = redis.key(LEFT_OVER);
            let arguments: Vec<_> = [&key].into_iter().chain(batch).map(String::as_str).collect();
            if let Err(why) = redis.command("RPUSH", &arguments).await {
                return tracing::error!("up to {} notices are lost: {why}", texts.len());
            }
            let _ = redis.command("LTRIM", &[&key, "0", &MAX_WAITING.to_string()]).await;
        }
    }
}
