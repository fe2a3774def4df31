//! Keeping the book in step with Redis. A node asks only for what has changed since the version that it has.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::redis::{PATIENCE, Redis, Unavailable, number, pairs};
use super::{Book, Entry, Fleet, Id, Kind};

const FOLLOW_EVERY: Duration = Duration::from_millis(200);
pub(super) const ENTRIES: &str = "{overrides}:entries";
pub(super) const LOG: &str = "{overrides}:log";
/// Entries in one call.
pub(super) const BATCH: usize = 200;

#[derive(Default)]
pub(super) struct Follower {
    /// That of the last change that the book has. Locked while Redis is asked.
    version: tokio::sync::Mutex<u64>,
    /// What is still to be written back to a Redis that has lost it.
    lost: Mutex<Vec<(Id, Option<Entry>)>>,
    /// Redis's time and ours at its last answer. `None` after a failure.
    clock: Mutex<Option<(u64, Instant)>>,
    expired: Mutex<BTreeSet<Kind>>,
}

impl Follower {
    pub(super) fn note_expired(&self, kinds: BTreeSet<Kind>) {
        self.expired.lock().extend(kinds);
    }

    /// Never ahead of Redis's clock.
    pub(super) fn redis_now(&self) -> Option<u64> {
        self.clock.lock().map(|(time, at)| time + at.elapsed().as_micros() as u64)
    }
}

/// An entry that a later release wrote, and that this one cannot read, is passed over.
fn parse([field, value]: &[String; 2], now: u64) -> Option<(Id, Option<Entry>)> {
    let entry =
        serde_json::from_str::<Entry>(value).ok().filter(|entry| entry.until.is_none_or(|until| until > now));
    Some((serde_json::from_str(field).ok()?, entry))
}

impl Fleet {
    pub(super) async fn follow(self: Arc<Self>) {
        let mut was_well = true;
        loop {
            sleep(FOLLOW_EVERY).await;
            let outcome = self.catch_up().await;
            match &outcome {
                // The store says so itself when it has lost Redis too.
                Err(why) if was_well && self.store.status().fault.is_none() => {
                    tracing::warn!("the overrides cannot be read, so the last known ones hold: {why}")
                }
                Err(_) => {}
                Ok(()) => self.tidy().await,
            }
            was_well = outcome.is_ok();
        }
    }

    /// Has Redis forget what has ended.
    async fn tidy(&self) {
        let Some(redis) = &self.redis else { return };
        let kinds = std::mem::take(&mut *self.follower.expired.lock());
        for kind in kinds {
            let _ = self.write_entries(redis, kind, &[], false, "").await;
        }
    }

    /// It goes on if the caller leaves.
    pub(crate) async fn catch_up(self: &Arc<Self>) -> Result<(), Unavailable> {
        let fleet = self.clone();
        let task = tokio::spawn(async move {
            let Some(redis) = &fleet.redis else { return Ok(()) };
            let busy = |_| Unavailable("the overrides are still being fetched".into());
            let mut version = timeout(PATIENCE, fleet.follower.version.lock()).await.map_err(busy)?;
            fleet.fetch(redis, &mut version).await.inspect_err(|_| *fleet.follower.clock.lock() = None)
        });
        task.await.map_err(|why| Unavailable(why.to_string()))?
    }

    async fn fetch(&self, redis: &Redis, version: &mut u64) -> Result<(), Unavailable> {
        let keys = [ENTRIES, LOG].map(|name| redis.key(name));
        loop {
            let reply = redis.script(include_str!("lua/follow.lua"), &keys, &[version.to_string()]).await?;
            let mut reply = reply.into_iter();
            let (now, order, newest) = (number(reply.next())?, reply.next(), number(reply.next())?);
            *self.follower.clock.lock() = Some((now, Instant::now()));
            match order.as_deref() {
                _ if !self.follower.lost.lock().is_empty() => self.restore(redis).await?,
                Some("empty") if std::mem::take(version) == 0 => return Ok(()),
                Some("empty") => self.note_loss(),
                Some("reload") => {
                    self.reload(redis, now).await?;
                    *version = newest;
                }
                order => {
                    self.enter(pairs(reply).iter().filter_map(|pair| parse(pair, now)).collect());
                    *version = newest;
                    if order != Some("more") {
                        return Ok(());
                    }
                }
            }
        }
    }

    pub(super) fn enter(&self, changes: Vec<(Id, Option<Entry>)>) {
        let mut book = self.book.lock();
        let (ids, entries): (Vec<_>, Vec<_>) = changes.into_iter().unzip();
        ids.iter().zip(entries).for_each(|(id, entry)| book.write(id, entry));
        book.apply(&ids, &self.table.load());
    }

    /// What changes during the scan is in the log, and is fetched next.
    async fn reload(&self, redis: &Redis, now: u64) -> Result<(), Unavailable> {
        let (mut fresh, mut cursor) = (Book::default(), 0);
        loop {
            let (next, found) = redis.scan(&redis.key(ENTRIES), cursor).await?;
            found.iter().filter_map(|pair| parse(pair, now)).for_each(|(id, entry)| fresh.write(&id, entry));
            cursor = next;
            if cursor == 0 {
                break;
            }
        }
        let mut book = self.book.lock();
        *book = fresh;
        book.apply_all(&self.table.load());
        Ok(())
    }

    /// A Redis that restarts empty must not unblock anyone.
    fn note_loss(&self) {
        let book = self.book.lock();
        let mut lost: Vec<_> =
            book.from(Bound::Unbounded).map(|(id, it)| (id.clone(), Some(it.clone()))).collect();
        if !lost.is_empty() {
            tracing::warn!("Redis has lost the overrides, so this node writes its {} back", lost.len());
        }
        lost.reverse();
        *self.follower.lost.lock() = lost;
    }

    async fn restore(&self, redis: &Redis) -> Result<(), Unavailable> {
        let batch: Vec<_> = {
            let lost = self.follower.lost.lock();
            let kind = lost.last().map(|(id, _)| id.kind);
            lost.iter().rev().take(BATCH).take_while(|(id, _)| Some(id.kind) == kind).cloned().collect()
        };
        if let Some((first, _)) = batch.first() {
            self.write_entries(redis, first.kind, &batch, false, "").await?;
        }
        let mut lost = self.follower.lost.lock();
        let left = lost.len().saturating_sub(batch.len());
        lost.truncate(left);
        lost.shrink_to(2 * left);
        Ok(())
    }
}
