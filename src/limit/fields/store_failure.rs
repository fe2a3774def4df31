//! `on-store-failure`: what a limit does while Redis is away.

use tollgate_limit::{Claim, OnFailure};

use super::{Field, Written};
use crate::limit::Ask;
use crate::setting::{Choice, Declarations, Defaulted, Setting};

const KEY: &str = "on-store-failure";
const CHOICES: Choice<OnFailure> =
    Choice(&[("local", OnFailure::Local), ("allow", OnFailure::Allow), ("deny", OnFailure::Deny)]);
const HELP: &str = "What happens [while Redis is away](guarantees.md#outages)";
const OF_LIMIT: Setting<Choice<OnFailure>> =
    Setting::new(KEY, CHOICES, HELP).unless_set("`tollgate.on-store-failure`");
/// Below `tollgate`, for limits that do not say.
pub(crate) const ON_STORE_FAILURE: Defaulted<Choice<OnFailure>> =
    Setting::new(KEY, CHOICES, HELP).or(OnFailure::Local);

/// Without one, the store's own applies.
#[derive(Clone, Default)]
pub(crate) struct StoreFailure(Option<OnFailure>);

impl Field for StoreFailure {
    const SETTINGS: Declarations = &[&OF_LIMIT];
    const IS_INHERITED: bool = true;

    fn read(written: &Written<'_, '_>) -> Option<Self> {
        Some(Self(OF_LIMIT.read(written.node)))
    }

    fn inherit(&mut self, defaults: &Self) {
        self.0 = self.0.or(defaults.0);
    }

    fn claim(&self, claim: Claim, _: &Ask) -> Claim {
        if let Some(policy) = self.0 { claim.on_failure(policy) } else { claim }
    }
}
