//! Making a change, and the list of those that operators have made.

use super::overrides::{Action, Change, ChangeError, Idempotency, Note, Outcome};
use super::{Fleet, Unavailable};

impl Fleet {
    /// The change is in force on this node on return.
    pub(crate) async fn change(&self, change: Change<'_>) -> Result<Outcome, ChangeError> {
        self.migrate().await?;
        let note = change.note.map(|note| Note { node: self.name(), ..note });
        let outcome = self.overrides.change(self, &Change { note, ..change }).await;
        self.enforce_changes();
        outcome
    }

    /// Runs `act` at most once for each idempotency key. A bucket is not part of the map, so the key is claimed first.
    /// `act` gives the tokens that it added, if it is about tokens.
    pub(crate) async fn change_bucket<E>(
        &self,
        (limit, key): (&str, &str),
        idempotency: Option<&Idempotency>,
        note: Note<'_>,
        act: impl Future<Output = Result<Option<i64>, E>>,
    ) -> Result<Outcome, ChangeError> {
        let conclude = |is_made| {
            idempotency.into_iter().for_each(|it| self.overrides.lock().conclude(limit, key, it, is_made));
        };
        if idempotency.is_some() {
            match self.change(Change { limit, key, action: Action::Begin, idempotency, note: None }).await {
                Ok(outcome) if outcome.is_repeat => return Ok(outcome),
                Ok(_) => {}
                Err(ChangeError::InDoubt(why)) => {
                    conclude(false);
                    return Err(why.into());
                }
                Err(other) => return Err(other),
            }
        }
        let tokens = act.await.map_err(|_| ChangeError::InDoubt(Unavailable("it did not answer".into())))?;
        conclude(true);
        // The change is made, whether or not it can be listed. The follower writes what this cannot.
        let note = Some(Note { tokens, ..note });
        if self.change(Change { limit, key, action: Action::List, idempotency: None, note }).await.is_ok()
            && idempotency.is_some()
        {
            let _ = self.overrides.write_back(self).await;
        }
        Ok(Outcome { added: tokens.unwrap_or(0), ..Outcome::default() })
    }

    /// The newest first.
    pub(crate) async fn changes(&self) -> Result<Vec<serde_json::Value>, Unavailable> {
        let notes = match &self.redis {
            Some(redis) => redis.notes().await?,
            None => self.memory_map.lock().notes.iter().cloned().collect(),
        };
        Ok(notes.iter().filter_map(|note| serde_json::from_str(note).ok()).collect())
    }
}
