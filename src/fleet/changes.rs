//! Making a change, and the list of those that operators have made.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::follow::{ENTRIES, LOG};
use super::redis::{PATIENCE, Redis, Unavailable, number};
use super::{Entry, Fleet, Id, Kind};
use crate::limit::Terms;

const LIST: &str = "{overrides}:changes";
const LISTED: usize = 1000;

/// A line of the list. Keys may be secrets, so it names none.
#[derive(Serialize)]
pub(crate) struct Change<'a> {
    /// `override`, `undo`, `reset` or `grant`.
    pub(crate) action: &'static str,
    pub(crate) limit: &'a str,
    pub(crate) scope: Kind,
    pub(crate) terms: Option<&'a Terms>,
    pub(crate) tokens: Option<u64>,
    pub(crate) until: Option<Timestamp>,
    pub(crate) reason: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ChangeError {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("there are {0} of this kind already, which is the most; undo some first")]
    Full(usize),
}

impl<'a> Change<'a> {
    pub(crate) fn new(action: &'static str, limit: &'a str, scope: Kind, reason: Option<&'a str>) -> Self {
        Self { action, limit, scope, terms: None, tokens: None, until: None, reason }
    }
}

impl Fleet {
    /// Sets or removes an entry, which is in force on this node on return. False if that changed nothing: there was
    /// none to remove, or the same grant had been made.
    pub(crate) async fn change(
        self: &Arc<Self>,
        id: Id,
        entry: Option<Entry>,
        change: &Change<'_>,
    ) -> Result<bool, ChangeError> {
        let (kind, note) = (id.kind, self.note_of(change));
        let (changed, crowded) = self.write(kind, vec![(id, entry)], &note).await?;
        if crowded > 0 { Err(ChangeError::Full(kind.most())) } else { Ok(changed > 0) }
    }

    /// Lists a change to a bucket, if Redis allows it.
    pub(crate) async fn list(self: &Arc<Self>, change: &Change<'_>) {
        let _ = self.write(Kind::Key, Vec::new(), &self.note_of(change)).await;
    }

    /// The newest first.
    pub(crate) async fn changes(&self) -> Result<Vec<serde_json::Value>, Unavailable> {
        let notes = match &self.redis {
            Some(redis) => redis.command("LRANGE", &[&redis.key(LIST), "0", "-1"]).await?,
            None => self.changes.lock().iter().cloned().collect(),
        };
        Ok(notes.iter().filter_map(|note| serde_json::from_str(note).ok()).collect())
    }

    fn note_of(&self, change: &Change<'_>) -> String {
        #[derive(Serialize)]
        struct Note<'a> {
            time: Option<Timestamp>,
            node: &'a str,
            #[serde(flatten)]
            change: &'a Change<'a>,
        }
        let time = Timestamp::from_microsecond(self.now() as i64).ok();
        serde_json::to_string(&Note { time, node: self.name(), change }).unwrap_or_default()
    }

    /// Gives how many entries changed, and how many found no room. Only an override replaces an entry.
    pub(super) async fn write(
        self: &Arc<Self>,
        kind: Kind,
        mut entries: Vec<(Id, Option<Entry>)>,
        note: &str,
    ) -> Result<(u64, u64), Unavailable> {
        let replaces = matches!(kind, Kind::Limit | Kind::Key);
        if let Some(redis) = &self.redis {
            if self.follower.redis_now().is_none() {
                self.catch_up().await?;
            }
            let outcome = self.write_entries(redis, kind, &entries, replaces, note).await?;
            // It is made, and the follower will fetch it if this cannot.
            let _ = self.catch_up().await;
            return Ok(outcome);
        }
        let (is_only_a_note, mut crowded) = (entries.is_empty(), 0);
        self.read_book(|book| {
            let mut room = kind.most().saturating_sub(book.count(kind));
            entries.retain(|(id, entry)| match (book.get(id), entry) {
                (Some(_), entry) => replaces || entry.is_none(),
                (None, None) => false,
                (None, Some(_)) => {
                    crowded += u64::from(room == 0);
                    room.checked_sub(1).map(|left| room = left).is_some()
                }
            });
        });
        let changed = entries.len() as u64;
        self.enter(entries);
        if !note.is_empty() && (changed > 0 || is_only_a_note) {
            let mut list = self.changes.lock();
            list.push_front(note.into());
            list.truncate(LISTED);
        }
        Ok((changed, crowded))
    }

    pub(super) async fn write_entries(
        &self,
        redis: &Redis,
        kind: Kind,
        entries: &[(Id, Option<Entry>)],
        replaces: bool,
        note: &str,
    ) -> Result<(u64, u64), Unavailable> {
        let now =
            self.follower.redis_now().ok_or_else(|| Unavailable("its last answer is missing".into()))?;
        // A frozen Redis runs the script when it wakes, long after the operator was told that it failed.
        let deadline = now + PATIENCE.as_micros() as u64 * 3 / 4;
        let keys =
            [ENTRIES, LOG, &format!("{{overrides}}:ends:{}", kind.name()), LIST].map(|name| redis.key(name));
        let mode = if replaces { "replace" } else { "add" };
        let mut arguments = vec![deadline.to_string(), kind.most().to_string(), mode.into(), note.into()];
        for (id, entry) in entries {
            let value = entry.as_ref().and_then(|entry| serde_json::to_string(entry).ok());
            let until =
                entry.as_ref().and_then(|entry| entry.until).map_or("+inf".into(), |until| until.to_string());
            arguments.extend([
                serde_json::to_string(id).unwrap_or_default(),
                value.unwrap_or_default(),
                until,
            ]);
        }
        match &redis.script(include_str!("lua/change.lua"), &keys, &arguments).await?[..] {
            [changed, crowded] => Ok((number(Some(changed))?, number(Some(crowded))?)),
            _ => Err(Unavailable("it did not answer in time".into())),
        }
    }
}
