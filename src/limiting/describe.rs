//! A limit in plain words.

use std::collections::HashSet;

use super::definition::Definition;
use super::descriptor::Selector;
use super::metering::WrittenBan;
use super::numbers::Numbers;
use super::rate::Period;
use super::settle;
use crate::key::Key;
use crate::limit::OverLimit;

impl Definition {
    /// What every request costs, if no response changes it.
    pub(crate) fn constant_cost(&self) -> Option<u64> {
        self.fixed_cost()
            .filter(|_| self.settlement.as_ref().is_none_or(|settlement| !settlement.states_cost()))
    }

    pub(super) fn describe_numbers(&self, numbers: Numbers) -> String {
        numbers.over(self.numbers).describe(
            &self.algorithm_kind,
            self.treatment.queues(),
            self.constant_cost(),
        )
    }

    /// "1 request per 5 s, bursts of 2, per token and path"
    pub(super) fn describe(&self, key: &Key) -> String {
        let Definition { treatment, settlement, .. } = self;
        let numbers = |numbers: Numbers| self.describe_numbers(numbers);
        let overrides = treatment.overrides.iter().map(|(key, _)| key).collect::<HashSet<_>>().len();
        let auto = self.adaptation.describe_auto(self.numbers);
        let mut parts =
            vec![auto.unwrap_or_else(|| format!("{}, {}", numbers(self.numbers), key.describe()))];
        parts.extend(self.paces().map(|direction| format!("paces {}s", direction.name())));
        for (name, plan) in &self.plans {
            parts.push(format!("plan {name}: {}", plan.map_or("unlimited".into(), numbers)));
        }
        parts.extend(
            (!treatment.overrides.is_empty())
                .then(|| format!("keys with numbers of their own: {}", overrides)),
        );
        parts.extend(treatment.when.iter().map(|when| format!("when {}", when.texts.join(" and "))));
        parts.extend(treatment.unless.iter().map(|unless| format!("unless {}", unless.texts.join(" or "))));
        parts.extend(
            (self.min_cost > 0).then(|| format!("a request's estimate is at least {}", self.min_cost)),
        );
        parts.extend(settlement.iter().flat_map(settle::describe).chain(self.adaptation.describe()));
        parts.extend(match treatment.over_limit.as_ref().unwrap_or(&OverLimit::Reject) {
            OverLimit::Reject => None,
            OverLimit::Queue(wait) => {
                Some(format!("the excess queues (longest wait: {})", Period(*wait).counted()))
            }
            OverLimit::Mark => Some("the excess is marked and passes".into()),
            OverLimit::Fallback(path) => Some(format!("the excess goes to {path}")),
            OverLimit::Shadow => Some("the excess is only counted".into()),
        });
        if let Some(usage) = &self.usage {
            parts.push(format!("use is kept for {} more windows", usage.keep));
            let at = usage.notify.iter().flat_map(|notify| &notify.at).map(|percent| format!("{percent}%"));
            parts.extend(at.reduce(|all, one| format!("{all}, {one}")).map(|at| format!("notices at {at}")));
        }
        parts.extend(self.ban.map(WrittenBan::describe));
        parts.extend(self.rls.as_ref().map(Selector::describe));
        parts.join("; ")
    }
}
