//! What nodes share beside their buckets: overrides, bans, use, notices, receipts and news of each other. Its tasks run
//! on the control thread, and with the memory store it is this node's alone.

mod bans;
mod book;
mod changes;
mod follow;
mod notices;
mod purchases;
mod receipts;
mod redis;
mod usage;
mod view;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tollgate_limit::{RedisOptions, Store, StoreError};

pub(crate) use self::book::{Book, Entry, Id, Kind};
pub(crate) use self::changes::{Change, ChangeError};
use self::notices::Notices;
pub(crate) use self::purchases::Purchase;
pub(crate) use self::receipts::{Item, Receipts, Redeemed};
use self::redis::Redis;
pub(crate) use self::redis::Unavailable;
use self::usage::Usage;
pub(crate) use self::usage::{Cursor, Page};
use self::view::View;
pub(crate) use self::view::{Counts, Report};
use crate::routing::table::Table;

const EXPIRY_CHECK: Duration = Duration::from_millis(100);
/// The longest that a starting node waits for the overrides, while Redis goes on sending them.
const TIME_TO_JOIN: Duration = Duration::from_secs(10);
const TIME_TO_LEAVE: Duration = Duration::from_secs(5);

pub(crate) struct Fleet {
    /// Tells this process from every other.
    id: String,
    store: Store,
    table: Arc<ArcSwap<Table>>,
    /// `None` with the memory store.
    redis: Option<Redis>,
    book: Mutex<Book>,
    follower: follow::Follower,
    /// The newest first. Only the memory store keeps them here.
    changes: Mutex<std::collections::VecDeque<String>>,
    usage: Usage,
    notices: Notices,
    view: View,
    pub(crate) receipts: Receipts,
}

impl Fleet {
    pub(crate) fn new(
        store: Store,
        table: Arc<ArcSwap<Table>>,
        redis: Option<RedisOptions>,
    ) -> Result<Arc<Self>, StoreError> {
        Ok(Arc::new(Self {
            id: uuid::Uuid::new_v4().simple().to_string(),
            store,
            table,
            receipts: Receipts::new(redis.clone().map(Redis::new).transpose()?),
            redis: redis.map(Redis::new).transpose()?,
            book: Mutex::default(),
            follower: follow::Follower::default(),
            changes: Mutex::default(),
            usage: Usage::default(),
            notices: Notices::default(),
            view: View::new(),
        }))
    }

    /// Fetches the overrides, unless Redis is away.
    pub(crate) async fn join(self: &Arc<Self>) {
        let _ = timeout(TIME_TO_JOIN, self.catch_up()).await;
    }

    /// Each never returns, and is named for the log.
    pub(crate) fn tasks(self: &Arc<Self>) -> [(&'static str, LocalBoxFuture<'static, ()>); 6] {
        [
            ("the follower of overrides", Box::pin(self.clone().follow())),
            ("the clock of overrides", Box::pin(self.clone().expire())),
            ("the counter of bans", Box::pin(self.clone().ban())),
            ("the writer of use", Box::pin(self.clone().keep_use())),
            ("the sender of notices", Box::pin(self.clone().send_notices())),
            ("the publisher of counts", Box::pin(self.clone().publish())),
        ]
    }

    /// Serves by a new table, with the overrides already on its limits.
    pub(crate) fn adopt(&self, table: Table) {
        let mut book = self.book.lock();
        book.apply_all(&table);
        self.table.store(Arc::new(table));
    }

    pub(crate) fn read_book<T>(&self, read: impl FnOnce(&Book) -> T) -> T {
        read(&self.book.lock())
    }

    /// In microseconds since the Unix epoch, on the clock that all nodes share.
    pub(crate) fn now(&self) -> u64 {
        self.store.now_micros()
    }

    async fn expire(self: Arc<Self>) {
        loop {
            sleep(EXPIRY_CHECK).await;
            let kinds = self.book.lock().expire(self.now(), &self.table.load());
            self.follower.note_expired(kinds);
        }
    }

    /// Writes the last use, and hands unsent notices to the other nodes.
    pub(crate) async fn leave(self: &Arc<Self>) {
        let _ = timeout(TIME_TO_LEAVE, self.write_use()).await;
        self.usage.log_unwritten();
        let _ = timeout(TIME_TO_LEAVE, self.hand_over_notices()).await;
        self.withdraw().await;
    }
}
