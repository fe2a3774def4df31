//! The outbox in Redis, and what is left there of the first format, which had none.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;

use super::notice::{Notice, NoticeId};
use super::outbox::{MAX_FILED, MAX_LISTED, Outbox, Status, Write};
use crate::fleet::Unavailable;
use crate::fleet::redis::Redis;
use crate::message::path::RESERVED;

const OUTBOX: &str = include_str!("../lua/outbox.lua");
const FIRST_FORMAT: &str = include_str!("../lua/first_notices.lua");
/// In the first format, a node that stopped left its notices in this list.
const LEFT_OVER: &str = "notices";

/// A notice in that list.
#[derive(Deserialize)]
pub(super) struct LeftOver {
    pub(super) limit: CompactString,
    pub(super) key: CompactString,
    pub(super) window: Range<u64>,
    pub(super) threshold: u64,
    pub(super) used: u64,
    pub(super) allowance: u64,
    pub(super) is_claimed: bool,
}

fn milliseconds_left(notice: &Notice, now: u64) -> String {
    (notice.remembered_until().saturating_sub(now) / 1000 + 1000).to_string()
}

impl Redis {
    fn outbox_key(&self, limit: &str, part: &str) -> String {
        self.key(&format!("outbox:{{{}}}:{part}", utf8_percent_encode(limit, RESERVED)))
    }

    async fn is_sent_in_first_format(
        &self,
        id: NoticeId,
        notice: &Notice,
        now: u64,
    ) -> Result<bool, Unavailable> {
        let keys = [self.key(&format!("notice:{}", String::from(id)))];
        let arguments = ["covers".into(), notice.allowance.to_string(), milliseconds_left(notice, now)];
        Ok(self.script(FIRST_FORMAT, &keys, &arguments).await? == ["1"])
    }

    pub(super) async fn first_left_over(&self) -> Result<Option<String>, Unavailable> {
        Ok(self.command("LRANGE", &[&self.key(LEFT_OVER), "0", "0"]).await?.pop())
    }

    /// Takes this text off the head of the list, unless another node has. With `keeps`, it goes to the end.
    pub(super) async fn pop_left_over(&self, text: String, keeps: bool) -> Result<(), Unavailable> {
        let verb = if keeps { "rotate" } else { "pop" };
        self.script(FIRST_FORMAT, &[self.key(LEFT_OVER)], &[verb.into(), text]).await.map(drop)
    }
}

impl Outbox for Redis {
    async fn write(
        &self,
        notice: &Arc<Notice>,
        write: Write,
        node: &str,
        now: u64,
    ) -> Result<Status, Unavailable> {
        if let (Write::File, Some(id)) = (write, notice.first_format_id)
            && self.is_sent_in_first_format(id, notice, now).await?
        {
            return Ok(Status::Sent);
        }
        let (verb, number) = match write {
            Write::File => ("file", MAX_FILED.to_string()),
            Write::Claim { until } => ("claim", until.to_string()),
            Write::Finish => ("finish", milliseconds_left(notice, now)),
            Write::Discard => ("discard", String::new()),
        };
        let (id, text) = (String::from(notice.id), serde_json::json!(**notice).to_string());
        let keys =
            ["notices", "claims", &format!("sent:{id}")].map(|part| self.outbox_key(&notice.limit, part));
        let arguments = [verb.into(), now.to_string(), number, id, node.into(), text];
        match self.script(OUTBOX, &keys, &arguments).await?.first().map(String::as_str) {
            Some("written") => Ok(Status::Written),
            Some("taken") => Ok(Status::Taken),
            Some("sent") => Ok(Status::Sent),
            _ => Err(Unavailable("its answer has another form".into())),
        }
    }

    async fn unclaimed(&self, limit: &str, now: u64) -> Result<Vec<Arc<Notice>>, Unavailable> {
        let keys = ["notices", "claims"].map(|part| self.outbox_key(limit, part));
        let texts =
            self.script(OUTBOX, &keys, &["list".into(), now.to_string(), MAX_LISTED.to_string()]).await?;
        Ok(texts.iter().filter_map(|text| serde_json::from_str(text).ok()).map(Arc::new).collect())
    }
}
