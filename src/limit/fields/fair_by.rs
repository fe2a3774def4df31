//! `fair-by`: equal shares for tenants when a limit runs low.

use tollgate_limit::{Claim, Limit};

use super::numbers::Numbers;
use super::{Definition, Field, InvalidNumbers, Written};
use crate::key::Key;
use crate::limit::{Ask, Caller, Charge, RequestLimit};
use crate::message::Failure;
use crate::setting::{Declarations, Form, Setting};

pub(super) const FAIR_BY: Setting<Form> = Setting::new(
    "fair-by",
    Form::Templates,
    "Names the tenants that get equal shares while the limit is saturated",
);

#[derive(Clone, Default)]
pub(crate) struct FairBy(pub(crate) Option<Key>);

impl Field for FairBy {
    const SETTINGS: Declarations = &[&FAIR_BY];

    fn read(written: &Written<'_, '_>) -> Option<Self> {
        Some(Self(written.template(&FAIR_BY)))
    }

    fn check(&self, Definition { numbers, cost, .. }: &Definition, written: &Written<'_, '_>) {
        let burst = numbers.burst.or(numbers.rate.map(|rate| rate.tokens)).unwrap_or(0);
        if self.0.is_some() && burst / cost.fixed().unwrap_or(1).max(1) < 10 {
            let help =
                "quiet tenants are served from a part of the burst; allow a burst of 10 requests or more";
            FAIR_BY.node(written.node).warn("with so small a burst, the shares are only roughly fair", help);
        }
    }

    fn describe(&self, _: &Definition, clauses: &mut Vec<String>) {
        clauses
            .extend(self.0.as_ref().map(|key| format!("when it runs low, equal shares {}", key.describe())));
    }

    fn template(&self) -> Option<&Key> {
        self.0.as_ref()
    }

    fn shape(&self, counting: Limit, _: Numbers) -> Result<Limit, InvalidNumbers> {
        let help = "it needs a rate in a token-bucket, or in a leaky-bucket that does not queue, and the native layout";
        if self.0.is_some() {
            counting.fair().map_err(|_| ("cannot have fair-by".into(), help))
        } else {
            Ok(counting)
        }
    }

    /// Callers that name no tenant share one.
    fn ask(&self, _: &RequestLimit, caller: &impl Caller, ask: &mut Ask) -> Result<(), Failure> {
        let Some(template) = &self.0 else { return Ok(()) };
        ask.tenant = Some(match caller.stated().tenant {
            Some(tenant) => tenant.into(),
            None => caller.fill(template)?.unwrap_or_default(),
        });
        Ok(())
    }

    fn claim(&self, claim: Claim, ask: &Ask) -> Claim {
        if let Some(tenant) = &ask.tenant { claim.tenant(tenant) } else { claim }
    }

    fn record(&self, charge: &Charge) {
        if let Some(tenant) =
            charge.ask.tenant.as_ref().filter(|_| charge.outcome.passes() && charge.policy.is_counted)
        {
            charge.policy.tally.record_share(tenant, charge.final_cost());
        }
    }
}
