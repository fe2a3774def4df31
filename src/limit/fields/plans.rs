//! `plan` and `plans`: other numbers, chosen by a template's value.

use std::time::Duration;

use indexmap::IndexMap;

use super::algorithm::AlgorithmKind;
use super::numbers::{KEYS, Numbers, OTHER_NUMBERS};
use super::{Definition, Field, Written};
use crate::key::Key;
use crate::limit::{Ask, Caller, RequestLimit, TierChoice};
use crate::message::Failure;
use crate::setting::{Declarations, Form, Setting};

const PLAN: Setting<Form> = Setting::new("plan", Form::Templates, "Names a request's plan");
pub(super) const PLANS: Setting<Form> =
    Setting::new("plans", Form::Map(&OTHER_NUMBERS), "Other numbers by plan");

#[derive(Clone, Default)]
pub(crate) struct Plans {
    template: Option<Key>,
    /// `None` is unlimited.
    pub(crate) numbers: IndexMap<String, Option<Numbers>>,
}

impl Field for Plans {
    const SETTINGS: Declarations = &[&PLAN, &PLANS];

    fn read(written: &Written<'_, '_>) -> Option<Self> {
        let plans = PLANS.node(written.node).dotted_entries(&KEYS).into_iter();
        let numbers = plans.map(|(name, node)| (name, Numbers::read_other(&node, &written.unit))).collect();
        Some(Self { template: written.template(&PLAN), numbers })
    }

    fn check(&self, _: &Definition, written: &Written<'_, '_>) {
        if self.numbers.is_empty() {
            written.report_idle(&[PLAN.key], "there are no plans");
        } else if !PLAN.node(written.node).exists() {
            written.report_idle(&[PLANS.key], "no `plan:` template says which plan a request has");
        }
    }

    fn describe(&self, limit: &Definition, clauses: &mut Vec<String>) {
        clauses.extend((0..self.numbers.len()).filter_map(|position| limit.describe_plan(position)));
    }

    fn template(&self) -> Option<&Key> {
        self.template.as_ref()
    }

    fn ask(&self, _: &RequestLimit, caller: &impl Caller, ask: &mut Ask) -> Result<(), Failure> {
        let Some(template) = &self.template else { return Ok(()) };
        let position = match caller.stated().plan {
            Some(name) => self.numbers.get_index_of(name),
            None => caller.fill(template)?.and_then(|name| self.numbers.get_index_of(name.as_str())),
        };
        ask.choice = position.map(TierChoice::Plan).unwrap_or_default();
        Ok(())
    }
}

impl Definition {
    pub(in crate::limit) fn describe_plan(&self, position: usize) -> Option<String> {
        let (name, numbers) = self.plans.numbers.get_index(position)?;
        Some(format!("plan {name}: {}", numbers.map_or("unlimited".into(), |it| self.describe_numbers(it))))
    }

    /// How long a bucket must be kept, so that a request on a small plan cannot make it new for a large one.
    pub(in crate::limit) fn time_to_forget(&self) -> Duration {
        let plans =
            self.plans.numbers.values().filter_map(|numbers| Some(numbers.as_ref()?.over(self.numbers)));
        let times = plans.map(Numbers::time_to_fill).collect::<Vec<_>>();
        let (own, longest) = (self.numbers.time_to_fill(), times.iter().max().copied());
        let is_window =
            matches!(self.algorithm, AlgorithmKind::FixedWindow(_) | AlgorithmKind::SlidingWindow);
        // Windows of one length end together, whatever their quotas.
        longest
            .filter(|_| !is_window || times.iter().any(|time| *time != own))
            .map_or(Duration::ZERO, |longest| longest.max(own))
    }
}
