//! Correcting a charge whose request is gone.

use tollgate_limit::{Claim, Limit, Store};

use super::{Ask, RequestLimit};
use crate::limit::{Charge, TierChoice, Use, spent_in_window, without_bound};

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

    /// Gives back tokens that no receipt vouches for. A key's use falls by no more than it has spent.
    pub(crate) async fn give_back(&self, store: &Store, mut paid: Ask) {
        let (policy, choice) = self.in_force_for(&paid.key, paid.choice.clone(), store);
        let unlimited = self.count_of_unlimited().filter(|_| policy.tier_for(&choice).is_none());
        if self.definition.usage.is_some()
            && let Ok(spent) =
                spent_in_window(store, unlimited.as_ref().unwrap_or(&policy.own.limit), &paid.key).await
        {
            paid.cost = paid.cost.min(spent);
        }
        unlimited.iter().for_each(|count| store.settle(&Claim::new(count, &paid.key).cost(paid.cost), 0, 0));
        self.correct(store, paid, Booking { mark: Some(0), time: store.now_micros() }, 0);
    }

    /// Notes an unlimited key's use in a bucket, so that [`give_back`](Self::give_back) knows its bound.
    pub(crate) fn count_if_unlimited(&self, store: &Store, charge: &Charge) {
        if charge.tier().is_none()
            && let Some((count, key)) = self.count_of_unlimited().zip(charge.key.as_ref())
        {
            store.charge(&Claim::new(&count, key).cost(charge.true_cost.unwrap_or(charge.cost)));
        }
    }

    fn count_of_unlimited(&self) -> Option<Limit> {
        let own = &self.policy.own.limit;
        self.definition.usage.as_ref().map(|_| without_bound(own, &format!("{}:unlimited", own.name())))
    }
}
