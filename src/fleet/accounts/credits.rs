//! What an account's credits should be, given its purchases and the last copy of it that this node saw. It does no I/O.

use std::collections::BTreeMap;

use tollgate_limit::{Account, Credit};

use crate::fleet::Purchase;

/// Credits that reach an account later than this may have been there before, and been spent.
const TIME_TO_ARRIVE: u64 = 5_000_000;

/// The credits by expiry, each with when the first of them was bought.
///
/// Taking back with no expiry draws on what was bought before it, from the last to expire, since that is spent last.
fn lots(purchases: &[Purchase]) -> impl Iterator<Item = (Credit, u64)> {
    let mut lots = BTreeMap::new();
    for &Purchase { amount, expires, since } in purchases {
        let (order, mut tokens) = (expires.unwrap_or(u64::MAX), amount.unsigned_abs());
        if amount > 0 {
            let (credit, _) = lots.entry(order).or_insert((Credit { expires, ..Credit::default() }, since));
            credit.bought = credit.bought.saturating_add(tokens);
            continue;
        }
        for (_, (credit, _)) in lots.range_mut(expires.unwrap_or(0)..=order).rev() {
            let part = tokens.min(credit.bought - credit.withdrawn);
            (credit.withdrawn, tokens) = (credit.withdrawn + part, tokens - part);
        }
    }
    lots.into_values()
}

/// What to write back, if the store's copy lacks anything.
pub(super) fn mended(
    stored: &Account,
    known: Option<&Account>,
    purchases: &[Purchase],
    now: u64,
) -> Option<Account> {
    // A lost account has no window of its own, only the one that a new account would get.
    let mut account = known.filter(|_| stored.is_unused()).unwrap_or(stored).clone();
    known.into_iter().for_each(|known| account.merge(known));
    for (credit, since) in lots(purchases).filter(|(credit, _)| credit.expires.is_none_or(|time| time > now))
    {
        account.add_credit(credit, since + TIME_TO_ARRIVE < now);
    }
    (account != *stored).then_some(account)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fastrand::Rng;
    use jiff::tz::TimeZone;
    use tollgate_limit::{Algorithm, Claim, Limit, ManualClock, Starts, Store, Window};

    use super::*;

    const SECOND: u64 = 1_000_000;
    const QUOTA: u64 = 20;
    const WINDOW: u64 = 100 * SECOND;

    /// One faultless bookkeeper: the allowance pays first, and then the credits that expire soonest.
    #[derive(Default)]
    struct Model {
        window: u64,
        count: u64,
        credits: BTreeMap<u64, u64>,
    }

    impl Model {
        fn advance(&mut self, now: u64) {
            self.credits.retain(|expires, _| *expires > now);
            if std::mem::replace(&mut self.window, now / WINDOW) != now / WINDOW {
                self.count = 0;
            }
        }

        fn take(&mut self, cost: u64) -> bool {
            let paid = cost.min(QUOTA - self.count);
            if cost - paid > self.credits.values().sum() {
                return false;
            }
            self.count += paid;
            self.credits.values_mut().fold(cost - paid, |owed, left| {
                let part = owed.min(*left);
                *left -= part;
                owed - part
            });
            true
        }
    }

    async fn review(
        store: &Store,
        limit: &Limit,
        known: &mut Option<Account>,
        purchases: &[Purchase],
        used: u64,
    ) {
        let (stored, now) = (store.account(limit, "k").await.unwrap(), store.now_micros());
        let account = mended(&stored, known.as_ref(), purchases, now).unwrap_or(stored);
        *known = store.restore_account(limit, "k", &account, Some((now / WINDOW * WINDOW, used))).await.ok();
    }

    #[tokio::test]
    async fn credits_are_spent_as_one_bookkeeper_would_however_often_the_store_is_lost() {
        let window = Window::Every(Duration::from_micros(WINDOW));
        let limit = Limit::new("q", Algorithm::FixedWindow { quota: QUOTA, window, zone: TimeZone::UTC });
        let limit = limit.unwrap().with_accounts(Starts::Calendar).unwrap();
        for seed in 0..200 {
            let (mut rng, clock) =
                (Rng::with_seed(seed), ManualClock::at(Duration::from_secs(1_800_000_000)));
            let new_store = || Store::builder().clock(clock.clone()).memory();
            let (mut store, mut model, mut known, mut purchases) =
                (new_store(), Model::default(), None, Vec::new());
            let mut used = BTreeMap::<u64, u64>::new();
            for step in 0..150 {
                clock.advance(Duration::from_secs(rng.u64(..8)));
                let now = store.now_micros();
                let used = used.entry(now / WINDOW).or_default();
                model.advance(now);
                match rng.u8(..10) {
                    0 | 1 => {
                        let (amount, expires) =
                            (rng.u64(1..30), rng.bool().then(|| now + rng.u64(1..200) * SECOND));
                        *model.credits.entry(expires.unwrap_or(u64::MAX)).or_default() += amount;
                        purchases.push(Purchase { amount: amount as i64, expires, since: now });
                    }
                    2 => store = new_store(),
                    _ => {
                        let cost = rng.u64(1..12);
                        let has_passed = store.take(&[Claim::new(&limit, "k").cost(cost)]).await.passed();
                        assert_eq!(has_passed, model.take(cost), "seed {seed}, step {step}");
                        *used += if has_passed { cost } else { 0 };
                    }
                }
                review(&store, &limit, &mut known, &purchases, *used).await;
                let account = known.as_ref().unwrap();
                let found = (account.count(), account.credits().map(|(_, left)| left).sum::<u64>());
                assert_eq!(found, (model.count, model.credits.values().sum()), "seed {seed}, step {step}");
                assert!(!account.has_doubtful_credits(), "seed {seed}, step {step}");
            }
        }
    }

    #[test]
    fn taking_back_draws_on_the_last_to_expire_and_on_nothing_bought_later() {
        let purchases = [(100, Some(50)), (30, None), (-40, None), (-500, Some(70)), (20, None)];
        let purchases = purchases.map(|(amount, expires)| Purchase { amount, expires, since: 0 });
        let left: Vec<_> = lots(&purchases).map(|(it, _)| (it.expires, it.bought - it.withdrawn)).collect();
        assert_eq!(left, [(Some(50), 90), (None, 20)]);
    }
}
