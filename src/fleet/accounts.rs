//! Keeping each key's account true: its purchases reach it, and what Redis loses of its credits or its quota is written
//! back. An account gets a look only when something suggests that it needs one, so most requests cost nothing here.

mod credits;
mod reviews;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tollgate_limit::{Account, Credit};

use self::reviews::{Review, Reviews, Suspicion, Verdict, least_counted};
use super::Fleet;
use super::notices::Standing;
use super::redis::{PATIENCE, Unavailable};
use crate::limit::{KeyWindow, Metering, Row, Sighting, Use, short_key};

const REVIEW_EVERY: Duration = Duration::from_millis(100);
const REVIEWS_AT_ONCE: usize = 250;
const REVIEWS_IN_ROUND: usize = 1000;
/// Keys with credits are looked at in turn, used or not, so that some node can vouch for each balance.
const SWEPT_IN_ROUND: usize = 20;
const SWEEP_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Accounts {
    reviews: Mutex<Reviews>,
    /// The last copy of each account that has credits, by limit and key. Those come of purchases and grants, which have bounds.
    known: Mutex<HashMap<(CompactString, CompactString), Account>>,
}

struct Sweep {
    after: Option<(CompactString, CompactString)>,
    resumes_at: Instant,
    /// It goes at full speed for one turn after Redis has lost data.
    is_hurried: bool,
    setbacks: u64,
}

impl Accounts {
    /// For a reset that had been lost from a key's row, and was just written again.
    pub(super) fn note_lost_reset(&self, metering: &Arc<Metering>, key: &str, window: KeyWindow) {
        self.reviews
            .lock()
            .add(Review { quota: Some((window, Suspicion::Reset)), ..Review::of(metering, key) });
    }

    /// Takes a key's whole row as it was just written. It has no sighting if it had been lost.
    pub(super) fn note_row(
        &self,
        metering: &Arc<Metering>,
        key: &str,
        window: KeyWindow,
        row: &Row,
        sighting: Option<Sighting>,
        now: u64,
    ) {
        let suspicion = match sighting {
            None => Some(Suspicion::Certain),
            Some(it) => (least_counted(row, now) > it.used.unwrap_or(0)).then_some(Suspicion::Slight),
        };
        let quota = suspicion.filter(|_| now < window.end).map(|suspicion| (window, suspicion));
        if quota.is_some() || sighting.is_some_and(|it| it.moves_credits) {
            self.reviews.lock().add(Review { quota, ..Review::of(metering, key) });
        }
    }
}

fn unavailable(why: tollgate_limit::StoreError) -> Unavailable {
    Unavailable(why.to_string())
}

impl Fleet {
    pub(super) async fn keep_accounts(self: Arc<Self>) {
        let mut sweep = Sweep { after: None, resumes_at: Instant::now(), is_hurried: false, setbacks: 0 };
        loop {
            sleep(REVIEW_EVERY).await;
            self.sweep(&mut sweep);
            self.review_accounts().await;
        }
    }

    pub(super) async fn keep_receipts(self: Arc<Self>) {
        let mut mended = 0;
        loop {
            sleep(REVIEW_EVERY).await;
            let setbacks = self.usage.setbacks();
            if setbacks != mended && self.receipts.write_back().await.is_ok() {
                mended = setbacks;
            }
        }
    }

    fn sweep(&self, sweep: &mut Sweep) {
        let (setbacks, waiting) = (self.usage.setbacks(), self.accounts.reviews.lock().len());
        if setbacks != sweep.setbacks {
            *sweep = Sweep { after: None, resumes_at: Instant::now(), is_hurried: true, setbacks };
        }
        let mut keys = self.take_changed_purchases();
        if waiting < REVIEWS_IN_ROUND && sweep.resumes_at <= Instant::now() && self.redis.is_some() {
            let after = sweep.after.as_ref().map(|(limit, key)| (limit.as_str(), key.as_str()));
            let most = if sweep.is_hurried { REVIEWS_IN_ROUND } else { SWEPT_IN_ROUND };
            let next = self.keys_with_purchases(after, most);
            sweep.after = next.last().filter(|_| next.len() == most).cloned();
            if sweep.after.is_none() {
                (sweep.resumes_at, sweep.is_hurried) = (Instant::now() + SWEEP_PAUSE, false);
            }
            keys.extend(next);
        }
        let meterings = if keys.is_empty() { Vec::new() } else { self.meterings() };
        for id in keys {
            match meterings.iter().find(|metering| metering.name == id.0) {
                Some(metering) => self.accounts.reviews.lock().add(Review::of(metering, &id.1)),
                None => _ = self.accounts.known.lock().remove(&id),
            }
        }
    }

    /// Gives whether any account was waiting. It gives up on a Redis that is slow.
    pub(super) async fn review_accounts_now(&self) -> bool {
        timeout(PATIENCE, self.review_accounts()).await.unwrap_or(true)
    }

    async fn review_accounts(&self) -> bool {
        for (metering, key, refusal) in self.table.load().meter.take_quota_refusals() {
            if metering.usage.notify.is_some() {
                // The use that caused the refusal must reach its row first.
                let review = Review { refusal: Some(refusal), ..Review::of(&metering, &key) };
                self.accounts.reviews.lock().add_for_later(review, self.now());
            }
            if !self.purchases(&metering.name, &key).is_empty() {
                self.accounts.reviews.lock().add(Review::of(&metering, &key));
            }
        }
        for round in 0..REVIEWS_IN_ROUND / REVIEWS_AT_ONCE {
            let reviews = self.accounts.reviews.lock().take(REVIEWS_AT_ONCE, self.now());
            if reviews.is_empty() {
                return round > 0;
            }
            let outcomes = join_all(Vec::from_iter(reviews.iter().map(|review| self.review(review)))).await;
            for (review, _) in reviews.into_iter().zip(outcomes).filter(|(_, outcome)| outcome.is_err()) {
                self.accounts.reviews.lock().add_for_later(review, self.now());
            }
        }
        true
    }

    /// Makes a key's account true before an operator or a customer reads it.
    pub(crate) async fn review_account(
        &self,
        metering: &Arc<Metering>,
        key: &str,
    ) -> Result<(), Unavailable> {
        let account = self.store.account(&metering.limit, key).await.map_err(unavailable)?;
        let quota = Some((account.window().into(), Suspicion::Slight));
        self.mend(&Review { quota, ..Review::of(metering, key) }, account).await
    }

    /// Has a key that was never used begin its window, so that a grant's window is the one that the key is billed in.
    pub(crate) async fn open_account(&self, metering: &Metering, key: &str) -> Result<(), Unavailable> {
        let mut account = self.store.account(&metering.limit, key).await.map_err(unavailable)?;
        let window = account.window();
        if account.is_unused() {
            // A store keeps no account with nothing in it.
            account.add_credit(Credit { expires: Some(window.end), ..Credit::default() }, false);
            self.store.restore_account(&metering.limit, key, &account, None).await.map_err(unavailable)?;
        }
        Ok(())
    }

    /// The credits that can be taken back: those that expire then, or all. Taking more would eat into the next purchase.
    pub(crate) async fn credits_left(
        &self,
        metering: &Arc<Metering>,
        key: &str,
        expires: Option<u64>,
    ) -> Result<i64, Unavailable> {
        self.review_account(metering, key).await?;
        let account = self.store.account(&metering.limit, key).await.map_err(unavailable)?;
        let chosen = account.credits().filter(|(own, _)| expires.is_none() || *own == expires);
        Ok(chosen.fold(0, |sum, (_, left)| (left as i64).saturating_add(sum)))
    }

    /// Takes what a quota has counted out of what it may be raised to. It must come before the reset itself.
    pub(crate) async fn prepare_reset(&self, metering: &Arc<Metering>, key: &str) -> Result<(), Unavailable> {
        let account = self.store.account(&metering.limit, key).await.map_err(unavailable)?;
        let window = KeyWindow::from(account.window());
        self.write_use().await?;
        let row = self.read_row(&metering.name, window.span, &short_key(key)).await?;
        // Other nodes may have use that the quota has counted and the row does not have yet.
        let tokens = account.count().max(row.counted().saturating_sub(row.paid_by_credits()));
        if tokens > 0 {
            metering.add_use(
                key,
                window.span,
                Use::of(Row { lag: window.lag(), ..Row::uncounted(tokens as i64) }),
            );
            self.write_use().await?;
        }
        Ok(())
    }

    async fn review(&self, review: &Review) -> Result<(), Unavailable> {
        let Review { metering, key, refusal, quota } = review;
        if let Some(refusal) = refusal.filter(|_| metering.usage.notify.is_some()) {
            let row = self.read_row(&metering.name, refusal.window.span, key).await?;
            self.observe(Standing {
                metering: metering.clone(),
                key: key.clone(),
                window: refusal.window.range(),
                settled: row.settled(self.now()),
                allowance: refusal.allowance,
                refused_cost: refusal.cost,
            });
        }
        let id = (metering.name.clone(), key.clone());
        if quota.is_none()
            && self.purchases(&id.0, key).is_empty()
            && !self.accounts.known.lock().contains_key(&id)
        {
            return Ok(());
        }
        self.mend(review, self.store.account(&metering.limit, key).await.map_err(unavailable)?).await
    }

    async fn mend(&self, review: &Review, stored: Account) -> Result<(), Unavailable> {
        let (Review { metering, key, .. }, now) = (review, self.now());
        let id = (metering.name.clone(), key.clone());
        let (purchases, known) = (self.purchases(&id.0, key), self.accounts.known.lock().get(&id).cloned());
        let mut mended = credits::mended(&stored, known.as_ref(), &purchases, now);
        let (present, mut used) = (mended.as_ref().unwrap_or(&stored).window(), None);
        // A lost account may have been made anew in another window than its row's.
        let is_lost = |window: &KeyWindow| window.start > present.start || stored.is_unused();
        let is_present =
            |it: &KeyWindow| it.start == present.start || it.range().contains(&now) && is_lost(it);
        if let Some((window, suspicion)) = review.quota.filter(|(window, _)| is_present(window)) {
            // The row is read after the account, so it knows of any reset that the account shows.
            let row = self.read_row(&metering.name, window.span, &short_key(key)).await?;
            let counted = present.used.filter(|_| window.start == present.start).unwrap_or(0);
            match suspicion.judge(counted, &row, self.is_use_whole(), now) {
                Verdict::Sound => {}
                Verdict::Raise => {
                    if window.start != present.start {
                        window.resume(mended.get_or_insert_with(|| stored.clone()));
                    }
                    // Credits that the account has yet to hear of must not become a debt.
                    let credits = present.credits_spent.saturating_sub(present.credits_refunded);
                    let unheard = row.paid_by_credits().saturating_sub(credits);
                    used = Some((window.start, row.counted().saturating_sub(unheard)));
                }
                Verdict::ResetAgain => {
                    self.store.reset(&metering.limit, key).await.map_err(unavailable)?;
                    used = Some((window.start, row.counted()));
                }
                Verdict::LookAgain(suspicion) => {
                    let again = Review { quota: Some((window, suspicion)), ..Review::of(metering, key) };
                    self.accounts.reviews.lock().add_for_later(again, self.now());
                }
            }
        }
        let account = match mended.as_ref().or(used.map(|_| &stored)) {
            Some(account) => {
                self.store.restore_account(&metering.limit, key, account, used).await.map_err(unavailable)?
            }
            None => stored,
        };
        record_credits(metering, key, &account, known.as_ref());
        let mut all = self.accounts.known.lock();
        // Another look at it may have ended meanwhile, and its purchases may be on their way to this node.
        match all.get_mut(&id) {
            _ if purchases.is_empty() && !account.window().has_credits => _ = all.remove(&id),
            Some(newer) if Some(&*newer) != known.as_ref() => newer.merge(&account),
            _ => _ = all.insert(id, account),
        }
        Ok(())
    }
}

/// Puts the totals of credits into the rows of an account's windows, where they have changed.
fn record_credits(metering: &Arc<Metering>, key: &str, account: &Account, known: Option<&Account>) {
    let totals = |account: &Account| {
        let windows = [Some(account.window()), account.previous_window()];
        windows.map(|it| it.map(|it| (KeyWindow::from(it), [it.credits_spent, it.credits_refunded])))
    };
    let before = known.map(totals).unwrap_or_default();
    for (window, credits) in totals(account).into_iter().filter(|it| !before.contains(it)).flatten() {
        if credits != [0, 0] {
            let mut row = Row { lag: window.lag(), ..Row::default() };
            row.rest_mut().credits = credits;
            let sighting = Sighting { used: Some(u64::MAX), moves_credits: false };
            metering.add_use(key, window.span, Use { sighting, ..Use::of(row) });
        }
    }
}
