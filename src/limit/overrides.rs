//! The overrides and grants that are in force on one limit, ready for requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use compact_str::CompactString;
use parking_lot::RwLock;
use tollgate_limit::{MAX_TOKENS, Store};

use super::fields::numbers::Numbers;
use super::{Ask, Charge, Policy, RequestLimit, TierChoice, WrittenRate, short_key};

#[derive(Default)]
pub(super) struct Overrides {
    /// A limit with none pays only for this.
    is_any: AtomicBool,
    in_force: RwLock<InForce>,
}

#[derive(Default)]
pub(crate) struct InForce {
    pub(crate) whole: Option<Arc<Policy>>,
    /// By [`short_key`].
    pub(crate) keys: HashMap<CompactString, KeyOverride>,
}

pub(crate) struct KeyOverride {
    pub(crate) choice: Option<TierChoice>,
    pub(crate) grant: Option<Grant>,
}

/// Tokens on top of a window's quota.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub(crate) tokens: u64,
    /// The window's end, in microseconds since the Unix epoch.
    pub(crate) until: u64,
}

impl RequestLimit {
    pub(crate) fn change_overrides<T>(&self, change: impl FnOnce(&mut InForce) -> T) -> T {
        let mut in_force = self.overrides.in_force.write();
        let outcome = change(&mut in_force);
        self.overrides.is_any.store(in_force.whole.is_some() || !in_force.keys.is_empty(), Relaxed);
        outcome
    }

    pub(crate) fn whole_override(&self) -> Option<Arc<Policy>> {
        self.overrides.is_any.load(Relaxed).then(|| self.overrides.in_force.read().whole.clone())?
    }

    /// With any override of the whole limit.
    pub(crate) fn policy_in_force(&self) -> Arc<Policy> {
        self.whole_override().unwrap_or_else(|| self.local_policy().clone())
    }

    /// What the file has chosen, as the overrides leave it.
    pub(crate) fn charge(&self, ask: Ask, store: &Store) -> Charge {
        if !self.overrides.is_any.load(Relaxed) {
            return Charge::new(self.local_policy(), ask);
        }
        let (policy, choice) = self.in_force_for(&ask.key, ask.choice, store);
        Charge::new(&policy, Ask { choice, ..ask })
    }

    pub(crate) fn in_force_for(
        &self,
        key: &str,
        choice: TierChoice,
        store: &Store,
    ) -> (Arc<Policy>, TierChoice) {
        let in_force = self.overrides.in_force.read();
        let policy = in_force.whole.as_ref().unwrap_or_else(|| self.local_policy()).clone();
        let Some(own) = in_force.keys.get(&*short_key(key)) else { return (policy, choice) };
        let choice = own.choice.clone().unwrap_or(choice);
        let grant = own.grant.filter(|grant| store.now_micros() < grant.until);
        let raised = grant.and_then(|grant| self.raised(&policy, &choice, grant.tokens));
        (policy, raised.unwrap_or(choice))
    }

    fn raised(&self, policy: &Policy, choice: &TierChoice, tokens: u64) -> Option<TierChoice> {
        let limit = &policy.tier_for(choice).filter(|_| !matches!(choice, TierChoice::Blocked(_)))?.limit;
        let tokens = limit.capacity().saturating_add(tokens).min(MAX_TOKENS);
        let numbers = Numbers {
            rate: Some(WrittenRate { tokens, ..self.definition.numbers.rate? }),
            ..Numbers::default()
        };
        Some(TierChoice::Given(Arc::new(self.definition.tier(numbers, limit.name()).ok()?)))
    }
}
