//! Max-min fair shares of one bucket.
//!
//! A tenant's lead is what it has taken beyond an equal share: each token adds to it, and the refill drains all leads
//! at one pace. While the bucket is low, a tenant with a lead must wait. The drain is faster above a reserve and slower
//! below it, which holds the level there, and from that reserve the tenants with no lead are served at once.

use super::{Rule, SECOND};

/// A claim that names no tenant.
pub(crate) const ANONYMOUS: f64 = 1.0;
/// The smallest lead is forgotten first.
pub(super) const MAX_LEADS: usize = 128;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Shares {
    pub(super) last_tenant: f64,
    /// Until then the bucket has more than one tenant, and keeps its reserve.
    pub(super) shared_until: f64,
    /// Each tenant and its lead, the largest first.
    pub(super) leads: Vec<(f64, f64)>,
}

/// How long a tenant is expected back.
pub(crate) fn memory(rule: &Rule) -> f64 {
    rule.period.max(60.0 * SECOND)
}

/// A fifth of the burst, or of a second's refill if that is less; more of a very small burst.
fn reserve(rule: &Rule) -> f64 {
    let refill = rule.tokens * (SECOND / rule.period).max(1.0);
    (rule.burst.min(refill) / 5.0).max(0.4 * rule.burst.clamp(1.0, 10.0))
}

impl Shares {
    pub(super) fn drain(&mut self, rule: &Rule, level: f64, elapsed: f64) {
        let mut left = elapsed * rule.tokens / rule.period * (0.5 + 0.5 * level.max(0.0) / reserve(rule));
        let mut each = 0.0;
        while let Some(&(_, least)) = self.leads.last() {
            let needed = (least - each) * self.leads.len() as f64;
            if needed > left {
                each += left / self.leads.len() as f64;
                break;
            }
            (left, each) = (left - needed, least);
            self.leads.pop();
        }
        self.leads.iter_mut().for_each(|(_, lead)| *lead -= each);
    }

    /// Whether a claim of this tenant would end another's time alone.
    pub(super) fn is_news(&self, tenant: f64, now: f64) -> bool {
        tenant != self.last_tenant && now >= self.shared_until
    }

    /// How long the rule's tenant must wait for its lead to drain, if it must.
    pub(super) fn judge(&mut self, rule: &Rule, level: f64, cost: f64, now: f64) -> Option<f64> {
        if rule.tenant == 0.0 {
            return None;
        }
        if rule.tenant != self.last_tenant && self.last_tenant != 0.0 {
            self.shared_until = now + memory(rule);
        }
        self.last_tenant = rule.tenant;
        let position = self.leads.iter().position(|&(tenant, _)| tenant == rule.tenant)?;
        let excess = Some(self.leads[position].1 - reserve(rule) / 4.0).filter(|excess| *excess > 0.0)?;
        if now < self.shared_until && level - cost < 2.0 * reserve(rule) {
            return Some((excess * self.leads.len() as f64 * rule.period / rule.tokens).ceil());
        }
        // What nobody else wanted is not held against it later.
        self.spend(rule.tenant, -excess);
        None
    }

    /// Negative tokens are a refund.
    pub(super) fn spend(&mut self, tenant: f64, tokens: f64) {
        if tenant == 0.0 || tokens == 0.0 {
            return;
        }
        let known = self.leads.iter().position(|&(known, _)| known == tenant);
        let lead = known.map_or(0.0, |position| self.leads.remove(position).1) + tokens;
        if lead > 0.0 {
            let position = self.leads.iter().position(|&(_, other)| other < lead);
            self.leads.insert(position.unwrap_or(self.leads.len()), (tenant, lead));
            self.leads.truncate(MAX_LEADS);
        }
    }
}
