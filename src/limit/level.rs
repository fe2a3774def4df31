//! Reading and topping up one bucket. A bucket does not know its plan, and whoever asks may not know it either.

use std::time::Duration;

use tollgate_limit::{Account, Algorithm, Decision, Limit, MAX_TOKENS, Rate, Store, StoreError};

use super::{Policy, Tier};

/// Next to no refill.
const STANDSTILL: Rate = Rate { tokens: 1, period: Duration::from_secs(3650 * 86_400) };

/// What a bucket holds.
pub(crate) struct Level {
    /// False if it is as good as new under every plan.
    pub(crate) exists: bool,
    pub(crate) remaining: u64,
    pub(crate) capacity: u64,
    /// Spent beyond empty.
    pub(crate) debt: u64,
    pub(crate) reset_after: Duration,
    /// They are not part of `remaining`.
    pub(crate) credits: Credits,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Credits {
    pub(crate) left: u64,
    /// Whether Redis lost the balance when no running node knew what had been spent of it.
    pub(crate) is_doubtful: bool,
}

/// The same buckets under other numbers. A window keeps its length.
fn resized(limit: &Limit, rate: Rate, burst: u64) -> Limit {
    let algorithm = match limit.algorithm().clone() {
        Algorithm::TokenBucket { .. } | Algorithm::SteppedBucket { .. } => {
            Algorithm::TokenBucket { rate, burst }
        }
        Algorithm::LeakyBucket { .. } => Algorithm::LeakyBucket { rate, burst },
        Algorithm::SlidingWindow { rate } => {
            Algorithm::SlidingWindow { rate: Rate { tokens: burst, ..rate } }
        }
        Algorithm::FixedWindow { window, zone, .. } => Algorithm::FixedWindow { quota: burst, window, zone },
        _ => return limit.clone(),
    };
    Limit::new(limit.name(), algorithm).unwrap_or_else(|_| limit.clone())
}

fn bucket_rate(limit: &Limit) -> Option<Rate> {
    match *limit.algorithm() {
        Algorithm::TokenBucket { rate, .. } | Algorithm::LeakyBucket { rate, .. } => Some(rate),
        _ => None,
    }
}

/// What a bucket held at its last charge; for a window, `MAX_TOKENS` less its count. `None` if there is none.
async fn stored(store: &Store, limit: &Limit, key: &str) -> Result<Option<u64>, StoreError> {
    let unbounded = resized(limit, STANDSTILL, MAX_TOKENS);
    let decision = store.peek(&unbounded, key).await?;
    Ok(Some(decision.remaining)
        .filter(|left| *left < unbounded.capacity() || !decision.reset_after.is_zero()))
}

/// Buckets under this name that count as the limit's do, and refuse nothing.
pub(crate) fn without_bound(limit: &Limit, name: &str) -> Limit {
    let unbounded = resized(limit, STANDSTILL, MAX_TOKENS);
    Limit::new(name, unbounded.algorithm().clone()).unwrap_or(unbounded)
}

pub(crate) async fn spent_in_window(store: &Store, limit: &Limit, key: &str) -> Result<u64, StoreError> {
    if limit.has_accounts() {
        return Ok(store.account(limit, key).await?.window().used.unwrap_or(0));
    }
    Ok(stored(store, limit, key).await?.map_or(0, |left| MAX_TOKENS - left))
}

impl Level {
    pub(crate) async fn read(store: &Store, limit: &Limit, key: &str) -> Result<Self, StoreError> {
        if limit.has_accounts() {
            return Ok(Self::of_account(&store.account(limit, key).await?, limit, store.now_micros()));
        }
        let stored = stored(store, limit, key).await?;
        let (decision, capacity) = (store.peek(limit, key).await?, limit.capacity());
        let missing = match (limit.algorithm(), bucket_rate(limit)) {
            _ if decision.remaining > 0 => 0,
            (_, Some(rate)) => (decision.reset_after.as_secs_f64() * rate.tokens as f64
                / rate.period.as_secs_f64())
            .round() as u64,
            (Algorithm::FixedWindow { .. } | Algorithm::SlidingWindow { .. }, _) => {
                stored.map_or(0, |left| MAX_TOKENS - left)
            }
            _ => 0,
        };
        Ok(Self {
            exists: stored.is_some(),
            remaining: decision.remaining,
            capacity,
            debt: missing.saturating_sub(capacity),
            reset_after: decision.reset_after,
            credits: Credits::default(),
        })
    }

    /// With one call to the store, and so without a plain bucket's debt.
    pub(crate) async fn glance(store: &Store, limit: &Limit, key: &str) -> Result<Self, StoreError> {
        if limit.has_accounts() {
            return Self::read(store, limit, key).await;
        }
        let Decision { remaining, reset_after, .. } = store.peek(limit, key).await?;
        let (capacity, credits) = (limit.capacity(), Credits::default());
        Ok(Self { exists: !reset_after.is_zero(), remaining, capacity, debt: 0, reset_after, credits })
    }

    fn of_account(account: &Account, limit: &Limit, now: u64) -> Self {
        let (count, capacity, window) = (account.count(), limit.capacity(), account.window());
        let left = account.credits().fold(0, |sum, (_, left)| left.saturating_add(sum));
        Self {
            exists: count > 0 || window.has_credits,
            remaining: capacity.saturating_sub(count),
            capacity,
            debt: count.saturating_sub(capacity),
            reset_after: Duration::from_micros(if count > 0 { window.end.saturating_sub(now) } else { 0 }),
            credits: Credits { left, is_doubtful: account.has_doubtful_credits() },
        }
    }

    /// What is left, less what is owed.
    fn balance(&self) -> i64 {
        self.remaining as i64 - self.debt as i64
    }
}

impl Policy {
    /// The fastest refill and the largest burst of any plan. A write under these lowers no key's level.
    fn most_generous(&self, tier: &Tier) -> Limit {
        let tiers = || self.plans.values().flatten().chain([tier]);
        let fastest = tiers()
            .max_by(|one, other| one.per_second.unwrap_or(0.0).total_cmp(&other.per_second.unwrap_or(0.0)));
        let burst = tiers().map(|tier| tier.limit.capacity()).max();
        match fastest.and_then(|tier| bucket_rate(&tier.limit)).zip(burst) {
            Some((rate, burst)) => {
                resized(&tier.limit, rate, burst).kept_for(self.definition.time_to_forget())
            }
            None => tier.limit.clone(),
        }
    }
}

/// Gives by how much the level rose. Where `tier` is only a guess, no plan's level is cut to it.
pub(crate) async fn grant(
    store: &Store,
    (policy, tier, is_guess): (&Policy, &Tier, bool),
    key: &str,
    tokens: u64,
) -> Result<u64, StoreError> {
    let before = Level::read(store, &tier.limit, key).await?;
    let is_larger = bucket_rate(&tier.limit).is_some()
        && stored(store, &tier.limit, key).await?.is_some_and(|level| level > before.capacity);
    let limit = if is_guess || is_larger { policy.most_generous(tier) } else { tier.limit.clone() };
    store.grant(&limit, key, tokens).await?;
    let after = Level::read(store, &tier.limit, key).await?;
    Ok((after.balance() - before.balance()).clamp(0, tokens.min(MAX_TOKENS) as i64) as u64)
}
