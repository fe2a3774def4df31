//! `on-store-failure`: what a limit does while Redis is away.

use tollgate_config::Node;
use tollgate_limit::{Claim, OnFailure};

use super::{Field, Written};
use crate::limit::Ask;

/// Without one, the store's own applies.
#[derive(Clone, Default)]
pub(crate) struct StoreFailure(Option<OnFailure>);

pub(crate) fn read_on_failure(node: &Node<'_>) -> Option<OnFailure> {
    let choices = [("local", OnFailure::Local), ("allow", OnFailure::Allow), ("deny", OnFailure::Deny)];
    node.get("on-store-failure").value()?.choice(&choices)
}

impl Field for StoreFailure {
    const IS_INHERITED: bool = true;

    fn read(written: &Written<'_, '_>) -> Option<Self> {
        Some(Self(read_on_failure(written.node)))
    }

    fn inherit(&mut self, defaults: &Self) {
        self.0 = self.0.or(defaults.0);
    }

    fn claim(&self, claim: Claim, _: &Ask) -> Claim {
        if let Some(policy) = self.0 { claim.on_failure(policy) } else { claim }
    }
}
