//! Use by key and window: taking it from the workers to the store. The rules are in `books`, and this does their I/O.

mod books;
mod export;
mod index;
mod journal;
mod memory;
mod outage;
mod redis;
#[cfg(test)]
mod simulation;
mod store;
#[cfg(test)]
mod twin_tests;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use tokio::time::sleep;
use tollgate_outbound::Throttle;

use self::books::Books;
pub(crate) use self::export::{Cursor, Line, Page, Selection};
use self::journal::Receipt;
use self::memory::Memory;
use self::outage::Outage;
use self::store::{SHARDS, Shard, UseStore, Write, Written};
use super::Fleet;
use super::notices::Standing;
use super::redis::Unavailable;
use crate::limit::{KeyWindow, Metering, Row, Span};

const WRITE_EVERY: Duration = Duration::from_millis(250);
const RETRY_WHILE_LEAVING: Duration = Duration::from_millis(100);
/// How many windows a new index lists, for use that was stored before there was one.
const WINDOWS_LISTED: u64 = 100;
/// How many sheets are prolonged in one round, after `keep` has been raised.
const PROLONGED_AT_ONCE: usize = 8;

pub(super) struct Usage {
    books: Mutex<Books>,
    /// With the memory store.
    memory: Mutex<Memory>,
    outage: Mutex<Outage>,
    writing: tokio::sync::Mutex<()>,
}

/// For metrics.
pub(crate) struct UseAtRisk {
    /// Keys whose use Redis has yet to confirm.
    pub(crate) unwritten: usize,
    /// Times that a key's use found no room.
    pub(crate) dropped: u64,
    /// Sheets that this node has found to be incomplete.
    pub(crate) incomplete: u64,
}

impl Usage {
    pub(super) fn new(node: &str, has_redis: bool) -> Self {
        let (memory, outage, writing) = Default::default();
        Self { books: Books::new(node, !has_redis).into(), memory, outage, writing }
    }

    /// Times that Redis has been found to have gone back.
    pub(super) fn setbacks(&self) -> u64 {
        self.books.lock().setbacks
    }
}

impl Fleet {
    pub(crate) fn use_at_risk(&self) -> UseAtRisk {
        let books = self.usage.books.lock();
        UseAtRisk {
            unwritten: books.journal.unwritten(),
            dropped: books.dropped,
            incomplete: books.incomplete,
        }
    }

    pub(super) fn is_use_whole(&self) -> bool {
        self.usage.books.lock().is_whole(self.now())
    }

    fn use_store(&self) -> &dyn UseStore {
        self.redis.as_ref().map_or(&self.usage.memory as &dyn UseStore, |redis| redis)
    }

    /// Those of the limits that keep use.
    pub(super) fn meterings(&self) -> Vec<Arc<Metering>> {
        let table = self.table.load();
        let all = table.limits.iter().filter_map(|limit| limit.policy.metering.as_ref());
        all.filter(|metering| metering.usage.is_kept()).cloned().collect()
    }

    pub(super) async fn read_row(&self, limit: &str, span: Span, key: &str) -> Result<Row, Unavailable> {
        let (shard, keys) = (Shard::of(limit, span, key), [key.into()]);
        Ok(self.use_store().rows(&shard, &keys).await?.pop().flatten().unwrap_or_default())
    }

    pub(super) async fn keep_use(self: Arc<Self>) {
        let (mut was_well, mut known, warnings) = (true, [0; 3], Throttle::new());
        loop {
            sleep(WRITE_EVERY).await;
            let outcome = self.write_use().await;
            if let (Err(why), true) = (&outcome, was_well) {
                tracing::warn!("use is kept on this node until it can be written: {why}");
            }
            was_well = outcome.is_ok();
            let [dropped, incomplete, setbacks] = {
                let books = self.usage.books.lock();
                [books.dropped, books.incomplete, books.setbacks]
            };
            // Each doubling is logged, so that a long outage does not fill the log.
            if dropped > 2 * known[0] {
                tracing::error!("there is no room for the use of more keys; left out so far: {dropped}");
                known[0] = dropped;
            }
            if std::mem::replace(&mut known[1], incomplete) < incomplete {
                tracing::error!(
                    "some use is lost for good, and the export of its window says that it is incomplete"
                );
            }
            if std::mem::replace(&mut known[2], setbacks) < setbacks && warnings.is_due() {
                tracing::warn!("Redis has lost data, so this node writes its last minute of use again");
            }
        }
    }

    fn collect_use(&self) {
        let (mut sheets, now) = (self.table.load().meter.take_use(), self.now());
        if self.redis.is_some() {
            self.usage.outage.lock().adjust(&mut sheets, &self.store.status(), now);
        }
        let mut books = self.usage.books.lock();
        for sheet in sheets {
            let kept_until = |end| sheet.metering.kept_until(&(end..end));
            books.add((&sheet.metering.name, sheet.span), sheet.keys, sheet.dropped, kept_until);
        }
        books.journal.begin_attempt(now);
        self.usage.memory.lock().forget(now);
    }

    /// Goes on while Redis takes anything, and then gives the failure of what it did not take.
    pub(super) async fn write_use(&self) -> Result<(), Unavailable> {
        let _one_at_a_time = self.usage.writing.lock().await;
        self.collect_use();
        let meterings = self.meterings();
        self.usage.books.lock().keep_indexes(|limit| meterings.iter().any(|it| it.name == limit));
        let indexes = join_all(meterings.iter().map(|metering| self.keep_index(metering)));
        let (written, exchanged) = join(self.write_batches(&meterings), indexes).await;
        exchanged.into_iter().fold(written, Result::and)
    }

    /// For a node that stops. It never returns while Redis is away.
    pub(super) async fn write_last_use(&self) {
        self.usage.books.lock().journal.doubt_all();
        while self.write_use().await.is_err() && self.use_at_risk().unwritten > 0 {
            sleep(RETRY_WHILE_LEAVING).await;
        }
        self.review_accounts_now().await;
        let _ = self.write_use().await;
        // The others can miss this node's use only if they know that it wrote some.
        for metering in self.meterings() {
            let _ = self.exchange_index(&metering.name, true).await;
        }
    }

    pub(super) fn log_unwritten_use(&self) {
        if let keys @ 1.. = self.use_at_risk().unwritten {
            tracing::error!("Redis did not confirm the last use of {keys} keys, which is lost");
        }
    }

    async fn write_batches(&self, meterings: &[Arc<Metering>]) -> Result<(), Unavailable> {
        let (began, mut outcome) = (self.now(), Ok(()));
        loop {
            let writes = self.usage.books.lock().journal.writes(began);
            if writes.is_empty() {
                return outcome;
            }
            let send = async |write: &Write| {
                let written = self.use_store().write(&self.id, write, self.now()).await?;
                let receipt = self.usage.books.lock().confirm(write, &written, self.now());
                let metering = meterings.iter().find(|metering| metering.name == write.shard.limit);
                metering.into_iter().for_each(|it| self.follow_up(it, write, &written, &receipt));
                Ok(())
            };
            let mut sending = Vec::new();
            for write in &writes {
                sending.push(send(write));
            }
            outcome = join_all(sending).await.into_iter().fold(outcome, Result::and);
        }
    }

    /// Shows the rows that were written to the notices, and to the accounts.
    fn follow_up(&self, metering: &Arc<Metering>, write: &Write, written: &Written, receipt: &Receipt) {
        let (Written::Done { rows, .. }, Some(batch), now) = (written, &write.batch, self.now()) else {
            return;
        };
        for (position, ((key, change), row)) in batch.rows.iter().zip(rows).enumerate() {
            let note = if let Receipt::First(notes) = receipt { notes.get(position) } else { None };
            let window = KeyWindow::of_row(write.shard.span, row.lag);
            if matches!(receipt, Receipt::Again) && change.has_reset() {
                self.accounts.note_lost_reset(metering, key, window);
            }
            self.accounts.note_row(metering, key, window, row, note.map(|note| note.sighting), now);
            if let Some(allowance) =
                note.and_then(|note| note.allowance).filter(|_| metering.usage.notify.is_some())
            {
                let (metering, key, settled) = (metering.clone(), key.clone(), row.settled(now));
                self.observe(Standing {
                    metering,
                    key,
                    window: window.range(),
                    settled,
                    allowance,
                    refused_cost: None,
                });
            }
        }
    }

    async fn exchange_index(&self, limit: &str, is_urgent: bool) -> Result<(), Unavailable> {
        let Some(news) = self.usage.books.lock().index(limit).news(self.now(), is_urgent) else {
            return Ok(());
        };
        let before = self.use_store().exchange(limit, &news, self.now()).await?;
        self.usage.books.lock().absorb(limit, &news, before, self.now());
        Ok(())
    }

    async fn keep_index(&self, metering: &Metering) -> Result<(), Unavailable> {
        self.exchange_index(&metering.name, false).await?;
        self.list_past_windows(metering);
        let kept_until = |reach| metering.kept_until(&(reach..reach));
        let sheets: Vec<_> = self.usage.books.lock().index(&metering.name).sheets().collect();
        let short = sheets.iter().filter(|sheet| sheet.until < kept_until(sheet.reach));
        for sheet in Vec::from_iter(short.take(PROLONGED_AT_ONCE)) {
            let (until, now) = (kept_until(sheet.reach), self.now());
            let shard = |number| Shard { limit: metering.name.clone(), span: sheet.span, number };
            let write = |number| Write { shard: shard(number), after: 0, batch: None, until };
            let writes: Vec<_> = (0..SHARDS).map(write).collect();
            let sending =
                Vec::from_iter(writes.iter().map(|write| self.use_store().write(&self.id, write, now)));
            join_all(sending).await.into_iter().try_for_each(|written| written.map(drop))?;
            self.usage.books.lock().index(&metering.name).prolong(sheet.span, until);
        }
        Ok(())
    }

    /// Use that was stored with no index must outlast a change of `zone` or `keep` too.
    fn list_past_windows(&self, metering: &Metering) {
        let (mut books, now) = (self.usage.books.lock(), self.now());
        let index = books.index(&metering.name);
        if self.redis.is_none() || !index.take_is_new() {
            return;
        }
        let earlier = |window: &std::ops::Range<u64>| metering.limit.window_at(window.start.checked_sub(1)?);
        let windows = std::iter::successors(metering.limit.window_at(now), earlier);
        for window in windows.take(metering.usage.keep.unwrap_or(0).min(WINDOWS_LISTED) as usize + 1) {
            index.add_sheet(Span::of_calendar(&window), window.end, metering.kept_until(&window));
        }
    }
}
