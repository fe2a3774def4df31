//! Use by key and window: collecting it from the workers, keeping it, and reading it in pages.

mod kept;
mod unwritten;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use compact_str::CompactString;
use futures_util::future::join_all;
use parking_lot::Mutex;
use percent_encoding::utf8_percent_encode;
use tokio::time::{sleep, timeout};

use self::kept::Kept;
use self::unwritten::{Batch, SHARDS, Unwritten};
use super::Fleet;
use super::notices::Standing;
use super::redis::{PATIENCE, Redis, Unavailable, number};
use crate::message::path::RESERVED;

const WRITE_EVERY: Duration = Duration::from_millis(250);
const PAGE: usize = 10_000;

#[derive(Default)]
pub(super) struct Usage {
    /// With the memory store.
    kept: Mutex<Kept>,
    /// With Redis.
    unwritten: Mutex<Unwritten>,
    writing: tokio::sync::Mutex<()>,
    dropped: AtomicU64,
}

/// A limit's name, and a window's start and end.
type SheetId = (CompactString, u64, u64);

/// A shard, and a place in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor(pub(crate) u8, pub(crate) u64);

pub(crate) struct Page {
    pub(crate) keys: Vec<(CompactString, u64)>,
    pub(crate) next: Option<Cursor>,
}

/// Shards keep each hash small enough for Redis to free at once, and spread a limit over a Cluster.
fn key_of(redis: &Redis, (limit, start, end): &SheetId, shard: u8) -> String {
    redis.key(&format!(
        "use:{{{}:{}-{}:{shard}}}",
        utf8_percent_encode(limit, RESERVED),
        start / 1000,
        end / 1000
    ))
}

/// It is below zero for a moment if one node's correction arrives before another's charge.
fn amount(text: &str) -> Result<u64, Unavailable> {
    if text.starts_with('-') { Ok(0) } else { number(Some(text)) }
}

impl Usage {
    pub(super) fn log_unwritten(&self) {
        if let keys @ 1.. = self.unwritten.lock().len() {
            tracing::error!("Redis did not confirm the last use of {keys} keys, which is lost");
        }
    }
}

impl Fleet {
    /// Keys whose use Redis has yet to confirm, and those whose use found no room.
    pub(crate) fn use_at_risk(&self) -> (usize, u64) {
        (self.usage.unwritten.lock().len(), self.usage.dropped.load(Relaxed))
    }

    pub(super) async fn keep_use(self: Arc<Self>) {
        let (mut was_well, mut dropped) = (true, 0);
        loop {
            sleep(WRITE_EVERY).await;
            let outcome = self.write_use().await;
            if let (Err(why), true) = (&outcome, was_well) {
                tracing::warn!("use is kept on this node until it can be written: {why}");
            }
            was_well = outcome.is_ok();
            // Each doubling is logged, so that a long outage does not fill the log.
            if self.use_at_risk().1 > 2 * dropped {
                dropped = self.use_at_risk().1;
                tracing::error!("there is no room for the use of more keys; left out so far: {dropped}");
            }
        }
    }

    fn collect_use(&self) {
        let ((sheets, mut dropped), now) = (self.table.load().meter.take_use(), self.now());
        for sheet in sheets {
            let id = (sheet.metering.name.clone(), sheet.window.start, sheet.window.end);
            dropped += match self.redis {
                Some(_) => self.usage.unwritten.lock().add(id, sheet),
                None => self.usage.kept.lock().add(id, sheet, |standing| self.observe(standing)),
            };
        }
        self.usage.dropped.fetch_add(dropped, Relaxed);
        self.usage.kept.lock().forget(now);
    }

    /// Goes on while Redis takes anything, and then gives the failure of what it did not take.
    pub(super) async fn write_use(&self) -> Result<(), Unavailable> {
        let _one_at_a_time = self.usage.writing.lock().await;
        self.collect_use();
        let Some(redis) = &self.redis else { return Ok(()) };
        let mut failure = None;
        for round in 0.. {
            let batches = self.usage.unwritten.lock().batches(self.now(), round == 0);
            let outcomes = join_all(batches.iter().map(|batch| self.write_batch(redis, batch))).await;
            if outcomes.is_empty() {
                break;
            }
            failure = outcomes.into_iter().find_map(Result::err).or(failure);
        }
        failure.map_or(Ok(()), Err)
    }

    async fn write_batch(&self, redis: &Redis, batch: &Batch) -> Result<(), Unavailable> {
        let (key, window) = (key_of(redis, &batch.sheet, batch.shard), batch.sheet.1..batch.sheet.2);
        let life = batch.metering.kept_until(&window).saturating_sub(self.now()) / 1000 + 1000;
        let mut arguments = vec![self.id.clone(), batch.sequence.to_string(), life.to_string()];
        arguments
            .extend(batch.keys.iter().flat_map(|(key, used)| [key.to_string(), used.tokens.to_string()]));
        let keys = [key.clone(), key + ":writers"];
        let reply = redis.script(include_str!("lua/use.lua"), &keys, &arguments).await?;
        for ((key, used), total) in batch.keys.iter().zip(reply.iter().skip(1)) {
            self.observe(Standing {
                metering: batch.metering.clone(),
                key: key.clone(),
                window: window.clone(),
                settled: amount(total)?,
                allowance: used.allowance,
                refused_cost: None,
            });
        }
        self.usage.unwritten.lock().confirm(batch);
        Ok(())
    }

    pub(crate) async fn read_use(
        &self,
        limit: &str,
        window: &Range<u64>,
        from: Cursor,
    ) -> Result<Page, Unavailable> {
        // So that what has just passed through this node is in it.
        let _ = timeout(PATIENCE, self.write_use()).await;
        let sheet = (limit.into(), window.start, window.end);
        let Some(redis) = &self.redis else { return Ok(self.usage.kept.lock().page(&sheet, from, PAGE)) };
        let (mut keys, Cursor(mut shard, mut place)) = (Vec::new(), from);
        while shard < SHARDS && keys.len() < PAGE {
            let (next, found) = redis.scan(&key_of(redis, &sheet, shard), place).await?;
            for [key, used] in found {
                keys.push((key.into(), amount(&used)?));
            }
            (shard, place) = (shard + u8::from(next == 0), next);
        }
        Ok(Page { keys, next: (shard < SHARDS).then_some(Cursor(shard, place)) })
    }
}
