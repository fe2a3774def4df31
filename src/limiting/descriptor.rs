//! A limit's `rls`: which of Envoy's descriptors it applies to, and what each asks of it.

use std::sync::Arc;

use tollgate_config::Node;
use tollgate_limit::Window;

use super::{AlgorithmKind, Ask, Cost, Definition, Hits, Numbers, RequestLimit, WrittenRate};
use crate::key::{Entry, Key, Source, Template};
use crate::limit::{TierChoice, parse_cost};
use crate::setting::Context;

#[derive(Clone)]
pub(crate) struct Selector {
    domain: String,
    entries: Vec<(String, String)>,
    hits: Hits,
}

/// What Envoy says of one request.
pub(crate) struct Descriptor<'d> {
    pub(crate) domain: &'d str,
    pub(crate) entries: &'d [Entry<'d>],
    pub(crate) hits: Option<u64>,
    /// In place of the limit's own.
    pub(crate) rate: Option<(u64, Window)>,
}

impl Selector {
    pub(super) fn read(node: &Node<'_>, context: &Context<'_>) -> Option<Self> {
        let entry = |(name, node): (String, Node<'_>)| Some((name, node.value()?.text().to_owned()));
        let entries = node.get("match").dotted_entries(&[]).into_iter().filter_map(entry).collect();
        let domain = node.get("domain").value();
        if domain.is_none() && node.exists() {
            node.error(
                "rls names no domain",
                "write `rls: {domain: NAME}`, with the domain of Envoy's filter",
            );
        }
        Some(Self { domain: domain?.text().trim().into(), entries, hits: Hits::read(node, context) })
    }

    pub(super) fn describe(&self) -> String {
        let entries = self.entries.iter().map(|(name, value)| format!("{name}={value}"));
        let entries = entries.reduce(|all, one| format!("{all} and {one}")).map(|all| format!(" with {all}"));
        format!(
            "also for Envoy's descriptors in {}{}{}",
            self.domain,
            entries.unwrap_or_default(),
            self.hits.describe()
        )
    }
}

impl Definition {
    pub(super) fn check_selector(&self, node: &Node<'_>, context: &Context<'_>) {
        let mut sources = self.key.iter().flat_map(Key::templates).flat_map(Template::sources);
        let reads_entries = sources.any(|source| matches!(source, Source::Descriptor(_)));
        let (rls, key) = (node.get("rls"), node.get("key"));
        if self.rls.is_none() {
            if reads_entries {
                key.warn("this key reads a descriptor, but the limit gets none", "add `rls: {domain: NAME}`");
            }
        } else if self.numbers.concurrency.is_some() || self.numbers.is_bytes() {
            rls.error(
                "Envoy does not say when a request ends or how much it sends",
                "use a rate in requests",
            );
        } else if !reads_entries && self.key.as_ref().is_some_and(|key| key.of_descriptor(&[]).is_none()) {
            key.error(
                "no descriptor can give this key",
                "add its entry: \"{header.x-user|descriptor.user}\"",
            );
        } else if !context.own.get("rls.port").exists() {
            rls.warn("rls has no effect, since the rate limit service is off", "set tollgate.rls.port");
        }
    }
}

impl RequestLimit {
    pub(crate) fn hits(&self) -> &Hits {
        self.definition.rls.as_ref().map_or(&Hits::Asked, |selector| &selector.hits)
    }

    /// `None` if the limit does not apply to it.
    pub(crate) fn ask_for(&self, descriptor: &Descriptor<'_>) -> Option<Ask> {
        let (definition, entries) = (&self.definition, descriptor.entries);
        let selector = definition.rls.as_ref().filter(|selector| selector.domain == descriptor.domain)?;
        selector
            .entries
            .iter()
            .all(|(name, value)| entries.contains(&(name.into(), value.into())))
            .then_some(())?;
        let key = self.key.of_descriptor(entries)?;
        let plan = definition.plan.as_ref().and_then(|plan| plan.of_descriptor(entries));
        let choice = match self.policy.choose_tier(&key, plan.as_deref()) {
            own @ TierChoice::Override(_) => own,
            usual => descriptor.rate.and_then(|rate| self.tier_at(rate)).unwrap_or(usual),
        };
        let cost = descriptor.hits.unwrap_or_else(|| match &definition.cost {
            Cost::Fixed(cost) => *cost,
            // No bucket can pay a cost that is no number, so it is refused, as on a route.
            Cost::Template(cost) => cost
                .of_descriptor(entries)
                .map_or(1, |text| parse_cost(&text).unwrap_or(u64::MAX))
                .max(definition.min_cost),
        });
        let tenant =
            definition.adaptation.fair_by.as_ref().map(|it| it.of_descriptor(entries).unwrap_or_default());
        Some(Ask { key, choice, cost, tenant })
    }

    /// `None` under an operator's override, or if its windows would not be those that use is kept by.
    fn tier_at(&self, (tokens, window): (u64, Window)) -> Option<TierChoice> {
        let (definition, mut rate) = (&self.definition, WrittenRate { tokens, window, is_bytes: false });
        if !matches!(definition.algorithm_kind, AlgorithmKind::FixedWindow(_)) {
            rate = WrittenRate::every(tokens, rate.period());
        }
        let (name, is_own_period) =
            (self.policy.own.limit.name(), definition.numbers.rate?.window == rate.window);
        if self.whole_override().is_some() || definition.usage.is_some() && !is_own_period {
            return None;
        }
        // A shorter period would make a shared bucket forget what the longer one has counted.
        let name = if is_own_period { name.into() } else { format!("{name}:{}s", rate.period().as_secs()) };
        let tier = |rate, burst| {
            definition.tier(
                Numbers { rate: Some(rate), burst, ..Numbers::default() },
                &name,
                &self.header_style,
            )
        };
        let closed = || tier(WrittenRate { tokens: 1, ..rate }, Some(0)).ok().filter(|_| tokens == 0);
        Some(TierChoice::Given(Arc::new(tier(rate, None).ok().or_else(closed)?)))
    }
}
