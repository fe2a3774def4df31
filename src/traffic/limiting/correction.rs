//! Correcting a charge whose request is gone.

use tollgate_limit::Store;

use super::{Ask, RequestLimit};
use crate::limit::{TierChoice, Use};

/// Where a charge was booked.
pub(crate) struct Booking {
    /// `None` if no bucket paid.
    pub(crate) mark: Option<u64>,
    /// When it counted as use. 0 if it did not.
    pub(crate) time: u64,
}

impl RequestLimit {
    /// Corrects the bucket, and the key's use.
    pub(crate) fn correct(&self, store: &Store, paid: Ask, Booking { mark, time }: Booking, true_cost: u64) {
        let Ask { key, choice, cost, tenant } = paid;
        let (policy, in_force) = self.in_force_for(&key, choice.clone(), store);
        // A block has no numbers of its own.
        let tier =
            policy.tier_for(if matches!(in_force, TierChoice::Blocked(_)) { &choice } else { &in_force });
        if let Some((tier, mark)) = tier.zip(mark) {
            let claim =
                tenant.iter().fold(policy.claim(tier, &key, cost), |claim, tenant| claim.tenant(tenant));
            store.settle(&claim, mark, true_cost);
        }
        if let Some(metering) = policy.metering.as_ref().filter(|_| time > 0) {
            let allowance = tier.map_or(0, |tier| tier.limit.capacity());
            metering.add_use(&key, time, Use::between(cost, true_cost, allowance));
        }
    }
}
