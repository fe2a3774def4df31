//! One limit on one store, for work that is not a proxied request.

use std::time::Duration;

use futures_util::{Stream, StreamExt};

use crate::{Claim, Decision, Limit, Outcome, Receipt, Store};

/// How long a paced stream rests when it is refused with no time to retry.
const REST: Duration = Duration::from_secs(1);

/// One limit on one store. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Limiter {
    store: Store,
    limit: Limit,
    max_wait: Duration,
}

/// Leave to go ahead. For a concurrency limit, keep it until the work is done.
#[derive(Debug)]
pub struct Permit {
    decision: Decision,
    _slot: Option<Box<Receipt>>,
}

impl Permit {
    /// What the limit answered.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }
}

/// The work may not go ahead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{}", if .decision.outcome == Outcome::Unavailable { "the rate limit's store is not available" } else { "over the rate limit" })]
pub struct Refused {
    decision: Decision,
}

impl Refused {
    /// What the limit answered, with the time to retry.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }
}

impl Limiter {
    /// Applies `limit` with its buckets in `store`.
    pub fn new(store: Store, limit: Limit) -> Self {
        Self { store, limit, max_wait: Duration::from_secs(60) }
    }

    /// The longest that [`acquire`](Self::acquire) queues; a minute unless set.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Takes `cost` tokens from the bucket of `key` if they are there now.
    pub async fn try_acquire(&self, key: &str, cost: u64) -> Result<Permit, Refused> {
        match self.store.take_directly(&self.limit, key, cost) {
            Some(decision) => permit(decision, None),
            None => Box::pin(self.take(Claim::new(&self.limit, key).cost(cost))).await,
        }
    }

    /// Waits its turn for `cost` tokens. It is refused at once if its turn is known to be further off than
    /// the longest wait. Dropping the future gives its place back.
    pub async fn acquire(&self, key: &str, cost: u64) -> Result<Permit, Refused> {
        self.take(Claim::new(&self.limit, key).cost(cost).max_wait(self.max_wait)).await
    }

    /// Lets the items of a stream through at the limit's pace, one token each, and drops none. Under a
    /// concurrency limit an item holds its slot until the next is asked for.
    pub fn pace<S: Stream>(&self, key: &str, items: S) -> impl Stream<Item = S::Item> + use<S> {
        let start = (self.clone(), key.to_owned(), Box::pin(items), None::<Permit>);
        futures_util::stream::unfold(start, |(limiter, key, mut items, previous)| async move {
            drop(previous);
            // The item comes first: a token taken while the stream is idle would be spent late, in a burst.
            let item = items.next().await?;
            let permit = loop {
                match limiter.acquire(&key, 1).await {
                    Ok(permit) => break permit,
                    Err(refused) => tokio::time::sleep(refused.decision.retry_after.unwrap_or(REST)).await,
                }
            };
            Some((item, (limiter, key, items, Some(permit))))
        })
    }

    async fn take(&self, claim: Claim) -> Result<Permit, Refused> {
        let receipt = self.store.take(&[claim]).await.into_receipts().next();
        let decision =
            receipt.as_ref().map_or(Decision::bare(Outcome::Unavailable), |receipt| *receipt.decision());
        permit(decision, receipt.filter(|_| self.limit.is_concurrency()).map(Box::new))
    }
}

fn permit(decision: Decision, slot: Option<Box<Receipt>>) -> Result<Permit, Refused> {
    match decision.outcome {
        Outcome::Passed | Outcome::Unchecked => Ok(Permit { decision, _slot: slot }),
        Outcome::Refused | Outcome::Unavailable => Err(Refused { decision }),
    }
}
