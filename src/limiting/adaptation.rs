//! A limit's `fair-by`, `warm-up` and `concurrency: auto`.

use std::sync::Arc;
use std::time::Duration;

use tollgate_config::Node;
use tollgate_limit::Limit;

use super::numbers::{InvalidNumbers, MAX_SLOTS, Numbers};
use super::rate::Period;
use crate::key::Key;
use crate::limit::Governor;
use crate::setting::Context;

#[derive(Clone, Default)]
pub(crate) struct Adaptation {
    pub(crate) fair_by: Option<Key>,
    pub(crate) warm_up: Option<Duration>,
    auto: Option<Auto>,
}

#[derive(Clone)]
struct Auto {
    least: u64,
    most: u64,
    governor: Arc<Governor>,
}

impl Auto {
    fn read(node: &Node<'_>, context: &Context<'_>) -> Option<Self> {
        let bounds = ["min-concurrency", "max-concurrency"].map(|field| node.get(field).value());
        node.get("concurrency").value().filter(|word| word.text().trim().eq_ignore_ascii_case("auto"))?;
        let [least, most] = bounds.map(|slots| slots?.number(1..=MAX_SLOTS));
        let most = most.unwrap_or(least.unwrap_or(0).max(1000));
        let least = least.unwrap_or(most.min(2));
        if least > most {
            node.get("min-concurrency").error("min-concurrency is above max-concurrency", "swap them");
        }
        for field in ["key", "plans", "overrides"].into_iter().filter(|&field| node.get(field).exists()) {
            let help = "it finds the capacity of one upstream; declare a limit for each upstream";
            node.get(field).error(format!("a limit with `concurrency: auto` takes no {field}"), help);
        }
        let governor =
            context.state.get(&format!("{} {least} {most}", node.name()), || Governor::new(least, most));
        Some(Self { least, most, governor })
    }
}

impl Adaptation {
    pub(super) fn read(node: &Node<'_>, context: &Context<'_>) -> Self {
        Self {
            fair_by: Key::read(&node.get("fair-by")),
            warm_up: node.get("warm-up").value().and_then(|time| time.positive_duration()),
            auto: Auto::read(node, context),
        }
    }

    /// The limit's own. `None` if one is wrong, which has been reported.
    pub(super) fn read_numbers(&self, node: &Node<'_>) -> Option<Numbers> {
        let Some(auto) = &self.auto else { return Numbers::read(node) };
        Some(Numbers {
            concurrency: Some(auto.most),
            is_auto: true,
            ..Numbers::read(&node.without("concurrency"))?
        })
    }

    /// `None` where an override has fixed the concurrency.
    pub(super) fn governor(&self, numbers: Numbers) -> Option<&Arc<Governor>> {
        self.auto.as_ref().filter(|_| numbers.is_auto).map(|auto| &auto.governor)
    }

    pub(super) fn apply(&self, mut limit: Limit, numbers: Numbers) -> Result<Limit, InvalidNumbers> {
        if self.fair_by.is_some() {
            let help = "it needs a rate in a token-bucket, or in a leaky-bucket that does not queue, and the native layout";
            limit = limit.fair().map_err(|_| ("cannot have fair-by".into(), help))?;
        }
        if let Some(time) = self.warm_up {
            let help = "it needs a rate in a token-bucket or a leaky-bucket, and the native layout";
            limit = limit.warming(time).map_err(|_| ("cannot have this warm-up".into(), help))?;
        }
        match self.governor(numbers) {
            Some(governor) => {
                limit.with_variable_slots(governor.slots.clone()).map_err(|why| (why.to_string(), ""))
            }
            None => Ok(limit),
        }
    }

    pub(super) fn describe_auto(&self, numbers: Numbers) -> Option<String> {
        let Auto { least, most, .. } = self.auto.as_ref().filter(|_| numbers.is_auto)?;
        Some(format!(
            "as many requests in flight as the upstream's latency allows, from {least} to {most} on each node"
        ))
    }

    pub(super) fn describe(&self) -> impl Iterator<Item = String> {
        let shares =
            self.fair_by.as_ref().map(|key| format!("when it runs low, equal shares {}", key.describe()));
        let climb =
            |time| format!("after idleness the rate climbs from a third over {}", Period(time).counted());
        shares.into_iter().chain(self.warm_up.map(climb))
    }
}
