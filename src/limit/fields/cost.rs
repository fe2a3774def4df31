//! `cost` and `min-cost`: how many tokens a request takes.

use tollgate_limit::MAX_TOKENS;

use super::{Definition, Field, Written};
use crate::key::{Key, Part, Template};
use crate::limit::{Ask, Caller, RequestLimit, StatedCost};
use crate::message::Failure;
use crate::setting::{Convert, Declarations, Defaulted, Form, Number, Setting};

pub(super) const COST: Defaulted<Number<u64>> =
    Setting::new("cost", Number(0, MAX_TOKENS), "The tokens that a request takes")
        .also(Form::Templates)
        .or(1);
const MIN_COST: Defaulted<Number<u64>> =
    Setting::new("min-cost", Number(0, MAX_TOKENS), "A floor under the estimate that a template gives").or(0);

#[derive(Clone)]
pub(crate) enum Cost {
    Fixed(u64),
    Template { template: Key, least: u64 },
}

impl Default for Cost {
    fn default() -> Self {
        Self::Fixed(COST.default)
    }
}

impl Cost {
    pub(crate) fn fixed(&self) -> Option<u64> {
        if let Self::Fixed(cost) = *self { Some(cost) } else { None }
    }
}

impl Definition {
    /// What every request costs, if no response changes it.
    pub(crate) fn constant_cost(&self) -> Option<u64> {
        self.cost.fixed().filter(|_| !self.settle.states_cost())
    }
}

/// A number too large to hold is still a cost, and one that no bucket can pay.
pub(super) fn parse_cost(text: &str) -> Option<u64> {
    let text = text.trim();
    (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| text.parse().unwrap_or(u64::MAX))
}

impl Field for Cost {
    const SETTINGS: Declarations = &[&COST, &MIN_COST];

    fn read(written: &Written<'_, '_>) -> Option<Self> {
        let least = MIN_COST.read(written.node);
        let cost = match COST.value(written.node).filter(|cost| !cost.text().contains('{')) {
            Some(cost) => COST.kind.convert(&cost).map(Self::Fixed),
            None => written.template(&COST).map(|template| Self::Template { template, least }),
        };
        Some(cost.unwrap_or_default())
    }

    fn check(&self, limit: &Definition, written: &Written<'_, '_>) {
        if limit.numbers.concurrency.is_some() {
            written.report_idle(&[COST.key], "a request in flight holds exactly one slot");
        }
        let Some(template) = self.template() else {
            return written.report_idle(&[MIN_COST.key], "the cost is no template");
        };
        let is_digit = |character: char| character.is_ascii_digit() || character == ' ';
        let is_other = |part: &Part| matches!(part, Part::Text(text) if !text.chars().all(is_digit));
        if template.templates().iter().flat_map(Template::parts).any(is_other) {
            let help =
                "a template does no arithmetic; work the cost out in a script, and write {script.NAME}";
            COST.node(written.node).error("this cost can never be a whole number", help);
        }
    }

    fn describe(&self, _: &Definition, clauses: &mut Vec<String>) {
        if let Self::Template { least: least @ 1.., .. } = self {
            clauses.push(format!("a request's estimate is at least {least}"));
        }
    }

    fn template(&self) -> Option<&Key> {
        if let Self::Template { template, .. } = self { Some(template) } else { None }
    }

    fn ask(&self, _: &RequestLimit, caller: &impl Caller, ask: &mut Ask) -> Result<(), Failure> {
        ask.cost = match (caller.stated().cost, self) {
            (Some(StatedCost::Estimate(cost)), Self::Template { least, .. }) => cost.max(*least),
            (Some(StatedCost::Estimate(cost) | StatedCost::Exact(cost)), _) | (None, &Self::Fixed(cost)) => {
                cost
            }
            (None, Self::Template { template, least }) => {
                let cost = caller.fill(template)?.map_or(Some(COST.default), |text| parse_cost(&text));
                cost.ok_or(Failure::BadRequest("the request's cost is not a whole number"))?.max(*least)
            }
        };
        Ok(())
    }
}
