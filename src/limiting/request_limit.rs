//! A limit as requests meet it: how one becomes a claim on a bucket.

use std::sync::{Arc, OnceLock};

use compact_str::CompactString;
use indexmap::IndexMap;
use thread_local::ThreadLocal;
use tollgate_limit::Limit;

use super::definition::{Cost, Definition};
use super::numbers::{InvalidNumbers, Numbers};
use super::overrides::Overrides;
use super::report::HeaderStyle;
use crate::key::{Key, Part, Source, Template};
use crate::limit::{Meter, Metering, Policy, Tally, Tier, TierChoice, parse_cost};
use crate::message::{Failure, Request, Stop};
use crate::setting::Context;

pub(crate) struct RequestLimit {
    pub(crate) policy: Policy,
    /// What charges hold on to.
    copies: OnceLock<Box<ThreadLocal<Arc<Policy>>>>,
    pub(crate) key: Key,
    pub(crate) definition: Definition,
    pub(super) header_style: HeaderStyle,
    pub(super) overrides: Overrides,
}

/// What a request asks of a limit.
pub(crate) struct Ask {
    pub(crate) key: CompactString,
    pub(crate) choice: TierChoice,
    pub(crate) cost: u64,
    pub(crate) tenant: Option<CompactString>,
}

impl Definition {
    pub(super) fn tier(
        &self,
        numbers: Numbers,
        stored_as: &str,
        header_style: &HeaderStyle,
    ) -> Result<Tier, InvalidNumbers> {
        if numbers.is_bytes() != self.numbers.is_bytes() {
            return Err((
                "mixes rates in bytes with rates in requests".into(),
                "write all as sizes, or none",
            ));
        }
        let limit = Limit::new(stored_as, numbers.algorithm(&self.algorithm_kind, self.treatment.queues())?);
        let limit = limit.map_err(|why| (format!("cannot work: {why}"), ""))?;
        let limit = self.adaptation.apply(limit, numbers)?.kept_for(self.time_to_forget());
        let per_second = numbers.rate.map(|rate| rate.tokens as f64 / rate.period().as_secs_f64());
        let period = numbers.rate.map(|rate| rate.period()).unwrap_or_default();
        Ok(Tier {
            period,
            headers: header_style.fixed_headers(numbers, &limit, &self.cost),
            limit,
            per_second,
        })
    }

    /// It has no id yet, and counts nothing.
    pub(super) fn policy(
        &self,
        name: String,
        stored_as: &str,
        header_style: &HeaderStyle,
        tally: Arc<Tally>,
    ) -> Result<Policy, InvalidNumbers> {
        let tier = |numbers| self.tier(numbers, stored_as, header_style);
        let tiers = |kind: &str, all: &[(String, Option<Numbers>)]| {
            let one = |(name, numbers): &(String, Option<Numbers>)| {
                let tier = numbers.map(|numbers| tier(numbers.over(self.numbers))).transpose();
                Ok((
                    name.clone(),
                    tier.map_err(|(why, help)| (format!("{why}, in one of its {kind}"), help))?,
                ))
            };
            all.iter().map(one).collect::<Result<IndexMap<_, _>, InvalidNumbers>>()
        };
        let key = self.key.clone().unwrap_or_else(Key::shared);
        let variable =
            |source: &Source| if let Source::Variable(name) = source { Some(name.clone()) } else { None };
        Ok(Policy {
            own: tier(self.numbers)?,
            plans: tiers("plans", &self.plans)?,
            overrides: Arc::new(tiers("overrides", &self.treatment.overrides)?),
            id: 0,
            description: self.describe(&key),
            over_limit: self.treatment.over_limit.clone().unwrap_or_default(),
            on_failure: self.treatment.on_failure,
            settlement: self.settlement.clone(),
            direction: self.paces(),
            fixed_cost: self.fixed_cost(),
            key_variables: [&key]
                .into_iter()
                .chain(&self.adaptation.fair_by)
                .flat_map(Key::templates)
                .flat_map(Template::sources)
                .filter_map(variable)
                .collect(),
            kept_for: self.time_to_forget(),
            tally,
            is_counted: false,
            metering: None,
            governor: self.adaptation.governor(self.numbers).cloned(),
            name,
        })
    }
}

impl RequestLimit {
    pub(crate) fn new(
        name: String,
        stored_as: &str,
        definition: Definition,
        header_style: HeaderStyle,
        context: &Context<'_>,
    ) -> Result<Self, InvalidNumbers> {
        let tally = context.state.get(&name, Tally::default);
        let mut policy = definition.policy(name, stored_as, &header_style, tally)?;
        policy.is_counted = context.counts_limits;
        if !context.is_lenient && (definition.usage.is_some() || definition.ban.is_some()) {
            policy.metering = Some(Arc::new(Metering {
                name: policy.name.as_str().into(),
                limit: policy.own.limit.clone(),
                usage: definition.usage.clone(),
                ban: definition.ban.and_then(|ban| ban.compile(&policy.name)),
                meter: context.state.get("", Meter::default),
            }));
        }
        let key = definition.key.clone().unwrap_or_else(Key::shared);
        Ok(Self {
            policy,
            copies: OnceLock::new(),
            key,
            definition,
            header_style,
            overrides: Overrides::default(),
        })
    }

    /// This thread's copy.
    pub(crate) fn local_policy(&self) -> &Arc<Policy> {
        self.copies.get_or_init(Box::default).get_or(|| Arc::new(self.policy.copy_for_worker()))
    }

    /// The key of a limit that has one bucket for all.
    pub(crate) fn sole_key(&self) -> Option<String> {
        match self.key.templates().first()?.parts() {
            [Part::Text(key)] => Some(key.clone()),
            _ => None,
        }
    }

    pub(super) fn awaits_body(&self, request: &Request) -> bool {
        [&self.key].into_iter().chain(self.definition.other_templates()).any(|key| key.awaits_body(request))
    }

    /// `None` if the request has no key.
    pub(crate) async fn ask(&self, request: &mut Request, route: &str) -> Result<Option<Ask>, Stop> {
        let Some(key) = self.key.resolve(request, route).await? else { return Ok(None) };
        let plan = match &self.definition.plan {
            Some(plan) => plan.resolve(request, route).await?,
            None => None,
        };
        let cost = match &self.definition.cost {
            Cost::Fixed(cost) => *cost,
            Cost::Template(cost) => match cost.resolve(request, route).await? {
                Some(text) => parse_cost(&text)
                    .ok_or(Failure::BadRequest("the request's cost is not a whole number"))?,
                None => 1,
            }
            .max(self.definition.min_cost),
        };
        let tenant = match &self.definition.adaptation.fair_by {
            Some(tenant) => Some(Box::pin(tenant.resolve(request, route)).await?.unwrap_or_default()),
            None => None,
        };
        Ok(Some(Ask { choice: self.policy.choose_tier(&key, plan.as_deref()), key, cost, tenant }))
    }
}
