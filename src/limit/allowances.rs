//! Keys' allowances, found without a request, and what they depend on.

use std::collections::HashMap;

use compact_str::CompactString;
use tollgate_limit::Store;

use super::{RequestLimit, Stated, TierChoice};

/// The numbers from which a limit's allowances come, at one time. `None` is unlimited.
#[derive(PartialEq)]
pub(crate) struct Allowances {
    /// The limit's own quota, and that of each plan and each override in the file.
    shared: Vec<(CompactString, Option<u64>)>,
    /// For keys with terms or a grant of their own: the quota that the terms give, and the grant.
    keys: HashMap<CompactString, (Option<Option<u64>>, u64)>,
}

/// Whose allowances may have changed.
pub(crate) enum Affected {
    All,
    Keys(Vec<CompactString>),
}

impl Allowances {
    pub(crate) fn changed_since(&self, before: &Self) -> Affected {
        if self.shared != before.shared {
            return Affected::All;
        }
        let changed = self.keys.iter().filter(|(key, numbers)| before.keys.get(*key) != Some(numbers));
        let gone = before.keys.iter().filter(|(key, _)| !self.keys.contains_key(*key));
        Affected::Keys(changed.chain(gone).map(|(key, _)| key.clone()).collect())
    }
}

impl RequestLimit {
    pub(crate) fn allowances(&self) -> Allowances {
        let policy = self.policy_in_force();
        let others = policy.plans.iter().chain(policy.overrides.iter());
        let others =
            others.map(|(name, tier)| (name.into(), tier.as_ref().map(|tier| tier.limit.capacity())));
        let shared = others.chain([("".into(), Some(policy.own.limit.capacity()))]).collect();
        let quota = |choice: &TierChoice| policy.tier_for(choice).map(|tier| tier.limit.capacity());
        let keys = self.read_overrides(|in_force| {
            let own = in_force.keys.iter().filter(|(_, own)| own.choice.is_some() || own.grant.is_some());
            own.map(|(key, own)| {
                (key.clone(), (own.choice.as_ref().map(quota), own.grant.as_ref().map_or(0, |it| it.tokens)))
            })
            .collect()
        });
        Allowances { shared, keys }
    }

    /// What a request of this key and plan would be allowed in its window. 0 if it is unlimited or blocked.
    pub(crate) fn allowance_of(&self, key: &str, plan: Option<&str>, store: &Store) -> u64 {
        let asked = self.ask(&Stated { key: Some(key), plan, ..Stated::default() }).ok().flatten();
        match self.in_force_for(key, asked.unwrap_or_default().choice, store) {
            (_, TierChoice::Blocked(_)) => 0,
            (policy, choice) => policy.tier_for(&choice).map_or(0, |tier| tier.limit.capacity()),
        }
    }
}
