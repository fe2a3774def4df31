//! Telling a billing system that a key has used so much of its allowance. This file does the I/O, and `sender` decides.

mod changes;
mod notice;
mod outbox;
mod redis_outbox;
mod remembered;
mod sender;
#[cfg(test)]
mod simulation;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tollgate_outbound::Throttle;

use self::notice::{DAY, Notice, NoticeId, is_due};
use self::outbox::{MAX_LISTED, MemoryOutbox, Outbox};
use self::redis_outbox::LeftOver;
use self::sender::{Action, Outcome, POST_TIMEOUT, Parting, Sender, Step};
use super::redis::Redis;
use super::{Fleet, Unavailable};
use crate::limit::Metering;
use crate::routing::table::Table;
use crate::upstream::{self, Destination};

const LOOK_FOR_STEPS_EVERY: Duration = Duration::from_millis(100);
const ADOPT_EVERY: Duration = Duration::from_secs(1);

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
    /// Each limit has its own queue and its own lines in the log, so that one receiver's trouble is no other's.
    limits: Mutex<HashMap<CompactString, LimitNotices>>,
    memory: MemoryOutbox,
}

#[derive(Default)]
struct LimitNotices {
    sender: Sender,
    failures: Throttle,
    logged_as_dropped: u64,
}

impl Notices {
    fn of_limit<T>(&self, limit: &str, change: impl FnOnce(&mut LimitNotices) -> T) -> T {
        change(self.limits.lock().entry(limit.into()).or_default())
    }
}

impl Standing {
    fn id(&self, threshold: u64) -> NoticeId {
        NoticeId::new(&self.metering.name, &self.key, &self.window, threshold, self.allowance)
    }

    fn notice(&self, threshold: u64, now: u64) -> Notice {
        let Self { metering, key, window, .. } = self;
        Notice {
            id: self.id(threshold),
            first_format_id: Some(NoticeId::in_first_format(&metering.name, key, window, threshold)),
            limit: metering.name.clone(),
            key: metering.shown_key(key).into(),
            window: window.clone(),
            threshold,
            used: self.settled,
            allowance: self.allowance,
            currency: metering.unit.currency().map(Into::into),
            due_since: now,
        }
    }
}

/// The limits that send notices.
fn notifying(table: &Table) -> impl Iterator<Item = &Arc<Metering>> {
    let meterings = table.limits.iter().filter_map(|limit| limit.policy.metering.as_ref());
    meterings.filter(|metering| metering.usage.notify.is_some())
}

async fn post(notice: &Notice, table: &Table) -> Result<(), String> {
    let metering = notifying(table).find(|metering| metering.name == notice.limit);
    let url = &metering.and_then(|it| it.usage.notify.as_ref()).ok_or("the limit has no notify here")?.url;
    let body = serde_json::to_string(&notice.body()).map_err(|why| why.to_string())?;
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    String::from(notice.id).try_into().ok().map(|id| headers.insert("idempotency-key", id));
    let destination = Destination::of_url(url, &table.client).map_err(|why| why.to_string())?;
    let sending = upstream::call(&destination, &Method::POST, url, headers, body.into(), &table.client);
    let response = timeout(POST_TIMEOUT, sending).await.map_err(|_| "its receiver did not answer in time")?;
    let status = response.map_err(|why| why.to_string())?.status();
    if status.is_success() { Ok(()) } else { Err(format!("its receiver answered {}", status.as_u16())) }
}

impl Fleet {
    /// Queues the notices that are due to a key, unless this node knows of them. It does no I/O.
    pub(super) fn observe(&self, standing: Standing) {
        let Standing { metering, settled, allowance, refused_cost, .. } = &standing;
        let thresholds = metering.usage.notify.iter().flat_map(|notify| notify.at.iter().copied());
        for threshold in
            thresholds.filter(|threshold| is_due(*threshold, *settled, *allowance, *refused_cost))
        {
            let (id, now) = (standing.id(threshold), self.now());
            self.notices
                .of_limit(&metering.name, |it| it.sender.offer(id, || standing.notice(threshold, now), now));
        }
    }

    /// Those that wait, were sent, and were given up.
    pub(crate) fn notice_counts(&self) -> (usize, u64, u64) {
        self.notices.limits.lock().values().fold(
            (0, 0, 0),
            |(waiting, sent, dropped), LimitNotices { sender, .. }| {
                (waiting + sender.waiting(), sent + sender.counts.sent, dropped + sender.counts.dropped)
            },
        )
    }

    pub(super) async fn send_notices(self: Arc<Self>) {
        match &self.redis {
            Some(redis) => {
                _ = tokio::join!(self.take_steps(redis), self.adopt_notices(redis), self.follow_allowances())
            }
            None => _ = tokio::join!(self.take_steps(&self.notices.memory), self.follow_allowances()),
        }
    }

    async fn take_steps(&self, outbox: &impl Outbox) {
        let mut running = FuturesUnordered::new();
        loop {
            running.extend(self.due_steps().into_iter().map(|step| self.take_step(step, outbox)));
            tokio::select! {
                // Steps in memory end at once, and must not keep the thread's other tasks waiting.
                Some(()) = running.next() => tokio::task::coop::consume_budget().await,
                () = sleep(LOOK_FOR_STEPS_EVERY) => {}
            }
        }
    }

    fn due_steps(&self) -> Vec<Step> {
        let (mut steps, now) = (Vec::new(), self.now());
        for (limit, LimitNotices { sender, logged_as_dropped, .. }) in &mut *self.notices.limits.lock() {
            steps.extend(std::iter::from_fn(|| sender.next_step(now)));
            // Each doubling is logged, so that a long outage does not fill the log.
            if sender.counts.dropped > 2 * *logged_as_dropped {
                *logged_as_dropped = sender.counts.dropped;
                tracing::error!("notices of the limit {limit} were given up; so far: {logged_as_dropped}");
            }
        }
        steps
    }

    async fn take_step(&self, first: Step, outbox: &impl Outbox) {
        let mut next = Some(first);
        while let Some(step) = next {
            let notice = step.notice.clone();
            let outcome = match step.action {
                Action::Post => post(&notice, &self.table.load_full()).await.map(|()| Outcome::Delivered),
                Action::Write(write) => {
                    let status = outbox.write(&notice, write, &self.id, self.now()).await;
                    status.map(Outcome::Written).map_err(|why| why.to_string())
                }
            };
            next = self.notices.of_limit(&notice.limit, |LimitNotices { sender, failures, .. }| {
                if let Err(why) = &outcome
                    && failures.is_due()
                {
                    let (limit, waiting) = (&notice.limit, sender.waiting());
                    tracing::warn!(
                        "a notice of the limit {limit} will be sent again: {why}; waiting: {waiting}"
                    );
                }
                sender.complete(step, outcome.unwrap_or(Outcome::Failed), self.now())
            });
        }
    }

    /// Takes on what nodes that have stopped or died left unsent. What fails is tried again in the next round.
    async fn adopt_notices(&self, redis: &Redis) {
        loop {
            sleep(ADOPT_EVERY).await;
            let table = self.table.load_full();
            if self.is_leaving() || notifying(&table).next().is_none() {
                continue;
            }
            let _ = self.file_left_overs(redis, &table).await;
            for Metering { name, .. } in notifying(&table).map(Arc::as_ref) {
                for notice in redis.unclaimed(name, self.now()).await.unwrap_or_default() {
                    self.notices.of_limit(name, |it| it.sender.adopt(notice, self.now()));
                }
            }
        }
    }

    /// Moves notices from the first format's list to the outbox.
    async fn file_left_overs(&self, redis: &Redis, table: &Table) -> Result<(), Unavailable> {
        for _ in 0..MAX_LISTED {
            let Some(text) = redis.first_left_over().await? else { break };
            let mut keeps = false;
            if let Ok(left) = serde_json::from_str::<LeftOver>(&text) {
                match notifying(table).find(|metering| metering.name == left.limit) {
                    Some(metering) => {
                        let notice = Arc::new(notice_from(left, metering, self.now()));
                        redis.write(&notice, outbox::Write::File, &self.id, self.now()).await?;
                    }
                    // Another node's configuration may have the limit.
                    None => keeps = self.now() < left.window.end.saturating_add(DAY),
                }
            }
            redis.pop_left_over(text, keeps).await?;
            if keeps {
                break;
            }
        }
        Ok(())
    }

    /// Waits while the task that sends notices leaves them to the other nodes.
    pub(super) async fn hand_over_notices(&self) {
        self.begin_leaving();
        let parting = if self.redis.is_some() { Parting::HandOver } else { Parting::LastAttempt };
        while self.notice_counts().0 > 0 {
            self.notices.limits.lock().values_mut().for_each(|it| it.sender.part(parting));
            sleep(LOOK_FOR_STEPS_EVERY / 2).await;
        }
    }

    pub(super) fn log_unsent_notices(&self) {
        if let (waiting @ 1.., ..) = self.notice_counts() {
            tracing::error!("up to {waiting} notices were neither delivered nor handed over");
        }
    }
}

/// One that was claimed keeps its id, which the receiver may have seen.
fn notice_from(left: LeftOver, metering: &Arc<Metering>, now: u64) -> Notice {
    let LeftOver { key, window, threshold, used: settled, allowance, is_claimed, .. } = left;
    let standing =
        Standing { metering: metering.clone(), key, window, settled, allowance, refused_cost: None };
    let mut notice = standing.notice(threshold, now);
    notice.id = notice.first_format_id.take_if(|_| is_claimed).unwrap_or(notice.id);
    notice
}
