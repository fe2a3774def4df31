//! Reading accounts, and writing back what a store has lost of one.

use super::{Store, StoreError};
use crate::claim::Bucket;
use crate::memory::Fingerprint;
use crate::rule::{Account, AccountTerms, State, Verb};
use crate::{AccountWindow, Limit, MAX_TOKENS, Starts};

fn kept_start(state: Option<&State>) -> Option<f64> {
    if let Some(State::Account(account)) = state { account.kept_start() } else { None }
}

impl Store {
    /// An account as the store has it, at the present time. One that was never used is blank.
    pub async fn account(&self, limit: &Limit, key: &str) -> Result<Account, StoreError> {
        self.ask_for_account(limit, key, Verb::Peek, None).await
    }

    /// Merges `known` into the account, and gives the result. This is also how credits are added.
    ///
    /// `used` is a window's start, and what is known to have been used in it, credits included. The account is raised to
    /// that, and never added to, so any number of processes may do this any number of times.
    pub async fn restore_account(
        &self,
        limit: &Limit,
        key: &str,
        known: &Account,
        used: Option<(u64, u64)>,
    ) -> Result<Account, StoreError> {
        let (start, used) = used.unwrap_or_default();
        let verb = Verb::Restore { used: used.min(MAX_TOKENS) as f64, start: start as f64 };
        self.ask_for_account(limit, key, verb, Some(known)).await
    }

    /// The account's window that holds this time, going by what this process last saw of it.
    pub fn account_window(&self, limit: &Limit, key: &str, time: u64) -> Option<AccountWindow> {
        self.window_of(self.0.shared.memory.fingerprint(limit, key), time as f64)
    }

    pub(crate) fn window_of(&self, fingerprint: Fingerprint, time: f64) -> Option<AccountWindow> {
        self.0.shared.memory.read(fingerprint, |state| match state {
            Some(State::Account(account)) => account.window_at(time),
            _ => None,
        })
    }

    async fn ask_for_account(
        &self,
        limit: &Limit,
        key: &str,
        verb: Verb,
        known: Option<&Account>,
    ) -> Result<Account, StoreError> {
        let (memory, starts) =
            (&self.0.shared.memory, limit.rule().account.as_ref().map(|terms| terms.starts));
        let starts = starts.ok_or(StoreError::Unavailable)?;
        let on_terms = |kept: Option<f64>, known: Option<&Account>| {
            let recalled = kept.filter(|_| starts == Starts::AsKept);
            limit.on_terms(AccountTerms { recalled, known: known.cloned(), ..AccountTerms::new(starts) })
        };
        let (asking, fingerprint) =
            (on_terms(known.and_then(Account::kept_start), known), memory.fingerprint(limit, key));
        self.run(Bucket { limit: asking.clone(), key: key.into(), fingerprint }, verb).await?;
        let state = match self.remote() {
            Some(_) => asking.rule().account.as_ref().and_then(|terms| terms.answer.get().cloned()),
            None => Some(memory.read(fingerprint, |state| state.cloned())),
        };
        let (state, now) = (state.ok_or(StoreError::Unavailable)?, self.now());
        let rolling = on_terms(kept_start(state.as_ref()), None);
        let mut state = state.unwrap_or_else(|| rolling.rule().fresh(now));
        rolling.rule().apply(&mut state, Verb::Peek, now);
        if let State::Account(account) = state { Ok(*account) } else { Err(StoreError::Unavailable) }
    }

    /// Has this process see an account that it has not seen, so that it can recall its edges.
    pub(super) async fn learn_account(&self, limit: &Limit, key: &str) -> Result<(), StoreError> {
        let memory = &self.0.shared.memory;
        if self.remote().is_some() && memory.read(memory.fingerprint(limit, key), |state| state.is_none()) {
            self.account(limit, key).await?;
        }
        Ok(())
    }

    /// The limit with the edges that the account was last seen to keep.
    pub(super) fn recall(&self, limit: &Limit, fingerprint: Fingerprint) -> Limit {
        match self.0.shared.memory.read(fingerprint, kept_start) {
            None => limit.clone(),
            recalled => limit.on_terms(AccountTerms { recalled, ..AccountTerms::new(Starts::AsKept) }),
        }
    }
}
