//! A limit as it is written under `tollgate.limits`.

use std::net::Ipv6Addr;
use std::time::Duration;

use http::StatusCode;
use ipnet::IpNet;
use jiff::tz::TimeZone;
use tollgate_config::Node;
use tollgate_limit::MAX_TOKENS;

use super::adaptation::Adaptation;
use super::descriptor::Selector;
use super::metering::{WrittenBan, read_usage};
use super::numbers::{AlgorithmKind, FIELDS, Numbers};
use super::settle::read_settlement;
use super::treatment::Treatment;
use crate::key::{Key, Part, Source, Template};
use crate::limit::{Direction, OverLimit, Settlement, Usage};
use crate::predicate::PredicateReader;
use crate::setting::{Context, parse_zone};

#[derive(Clone)]
pub(crate) enum Cost {
    Fixed(u64),
    Template(Key),
}

impl Cost {
    fn template(&self) -> Option<&Key> {
        if let Self::Template(cost) = self { Some(cost) } else { None }
    }
}

#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) key: Option<Key>,
    pub(crate) numbers: Numbers,
    pub(crate) algorithm_kind: AlgorithmKind,
    pub(crate) direction: Direction,
    pub(crate) cost: Cost,
    /// A floor under the estimate.
    pub(crate) min_cost: u64,
    pub(crate) adaptation: Adaptation,
    pub(crate) settlement: Option<Settlement>,
    pub(crate) plan: Option<Key>,
    /// `None` is unlimited.
    pub(crate) plans: Vec<(String, Option<Numbers>)>,
    /// Whether a request with no key passes.
    pub(crate) allows_empty_key: Option<bool>,
    pub(crate) empty_key_status: StatusCode,
    pub(crate) treatment: Treatment,
    pub(crate) usage: Option<Usage>,
    pub(crate) ban: Option<WrittenBan>,
    pub(crate) rls: Option<Selector>,
}

impl Default for Definition {
    fn default() -> Self {
        Self {
            key: None,
            numbers: Numbers::default(),
            algorithm_kind: AlgorithmKind::default(),
            direction: Direction::Download,
            cost: Cost::Fixed(1),
            min_cost: 0,
            adaptation: Adaptation::default(),
            settlement: None,
            plan: None,
            plans: Vec::new(),
            allows_empty_key: None,
            empty_key_status: StatusCode::FORBIDDEN,
            treatment: Treatment::default(),
            usage: None,
            ban: None,
            rls: None,
        }
    }
}

impl Definition {
    /// `None` if its numbers are wrong, which has been reported.
    pub(crate) fn read(
        node: &Node<'_>,
        context: &Context<'_>,
        predicates: &PredicateReader<'_>,
    ) -> Option<Self> {
        let adaptation = Adaptation::read(node, context);
        let numbers = adaptation.read_numbers(node);
        let directions = [("download", Direction::Download), ("upload", Direction::Upload)];
        let plans = node.get("plans").dotted_entries(&FIELDS).into_iter();
        let definition = Self {
            key: Key::read(&node.get("key")),
            numbers: numbers.unwrap_or_default(),
            algorithm_kind: read_algorithm(node).unwrap_or_default(),
            direction: node
                .get("direction")
                .value()
                .and_then(|word| word.choice(&directions))
                .unwrap_or(Direction::Download),
            cost: read_cost(&node.get("cost")).unwrap_or(Cost::Fixed(1)),
            min_cost: node.get("min-cost").value().and_then(|cost| cost.number(0..=MAX_TOKENS)).unwrap_or(0),
            adaptation,
            settlement: read_settlement(&node.get("settle")),
            plan: Key::read(&node.get("plan")),
            plans: plans.map(|(name, node)| (name, Numbers::read_other(&node))).collect(),
            allows_empty_key: node
                .get("empty-key")
                .value()
                .and_then(|word| word.choice(&[("deny", false), ("allow", true)])),
            treatment: Treatment::read(node, context, predicates),
            usage: read_usage(node),
            ban: WrittenBan::read(&node.get("ban")),
            rls: Selector::read(&node.get("rls"), context),
            ..Self::default()
        };
        numbers?;
        definition.report_idle_fields(node, context);
        definition.warn_of_likely_slips(node);
        definition.check_metering(node);
        definition.check_selector(node, context);
        Some(definition)
    }

    pub(crate) fn fixed_cost(&self) -> Option<u64> {
        if let Cost::Fixed(cost) = self.cost { Some(cost) } else { None }
    }

    /// What it reads from a request besides the key.
    pub(crate) fn other_templates(&self) -> impl Iterator<Item = &Key> {
        self.plan.iter().chain(self.cost.template()).chain(&self.adaptation.fair_by)
    }

    /// Which body it paces, if its rate is in bytes.
    pub(crate) fn paces(&self) -> Option<Direction> {
        self.numbers.is_bytes().then_some(self.direction)
    }

    /// How long a bucket must be kept, so that a request on a small plan cannot make it new for a large one.
    pub(crate) fn time_to_forget(&self) -> Duration {
        let plans = self.plans.iter().filter_map(|(_, numbers)| Some(numbers.as_ref()?.over(self.numbers)));
        let times = plans.map(Numbers::time_to_fill).collect::<Vec<_>>();
        let (own, longest) = (self.numbers.time_to_fill(), times.iter().max().copied());
        let is_window =
            matches!(self.algorithm_kind, AlgorithmKind::FixedWindow(_) | AlgorithmKind::SlidingWindow);
        // Windows of one length end together, whatever their quotas.
        longest
            .filter(|_| !is_window || times.iter().any(|time| *time != own))
            .map_or(Duration::ZERO, |longest| longest.max(own))
    }

    fn warn_of_likely_slips(&self, node: &Node<'_>) {
        let templates = self.key.iter().flat_map(Key::templates);
        let is_bare_source = |text: &str| Template::parse(&format!("{{{text}}}")).is_ok();
        if templates
            .clone()
            .any(|template| matches!(template.parts(), [Part::Text(text)] if is_bare_source(text)))
        {
            node.get("key").warn(
                "this key is plain text, so everyone shares one bucket",
                "put the source in braces: \"{ip}\"",
            );
        }
        let burst = self.numbers.burst.or(self.numbers.rate.map(|rate| rate.tokens)).unwrap_or(0);
        if self.adaptation.fair_by.is_some() && burst / self.fixed_cost().unwrap_or(1).max(1) < 10 {
            let help =
                "quiet tenants are served from a part of the burst; allow a burst of 10 requests or more";
            node.get("fair-by").warn("with so small a burst, the shares are only roughly fair", help);
        }
        let is_by_address = templates.flat_map(Template::sources).any(|source| *source == Source::Ip);
        let never_matches = |key: &str| match key.parse() {
            Ok(IpNet::V6(range)) => range.prefix_len() != 64,
            Ok(IpNet::V4(_)) => true,
            Err(_) => key.parse::<Ipv6Addr>().is_ok(),
        };
        if is_by_address && self.treatment.overrides.iter().any(|(key, _)| never_matches(key)) {
            let help = "an override names one IPv4 address or one IPv6 /64; spare a range with `unless: [RemoteAddr=…]`";
            node.get("overrides").warn("an override here can never match a key", help);
        }
    }

    fn report_idle_fields(&self, node: &Node<'_>, context: &Context<'_>) {
        let idle = |fields: &[&str], why: &str| {
            for field in fields.iter().filter(|&field| node.get(field).exists()) {
                node.get(field).error(
                    format!("{field} has no effect, since {why}"),
                    format!("remove {field}, or change the limit"),
                );
            }
        };
        if self.numbers.is_bytes() {
            idle(
                &["cost", "settle", "response", "fair-by"],
                "a rate in bytes paces bodies and refuses no request",
            );
            if self.treatment.over_limit != Some(OverLimit::Shadow) {
                idle(&["over-limit"], "a rate in bytes always slows the body down (or is a shadow)");
            }
        } else {
            idle(&["direction"], "the rate is not a size such as 1MB/s");
        }
        if self.numbers.concurrency.is_some() {
            idle(&["cost", "settle"], "a request in flight holds exactly one slot");
        }
        if !self.numbers.is_auto {
            idle(&["min-concurrency", "max-concurrency"], "concurrency is not `auto`");
        }
        if self.fixed_cost().is_some() {
            idle(&["min-cost"], "the cost is no template");
        }
        if !matches!(self.algorithm_kind, AlgorithmKind::FixedWindow(_)) {
            idle(&["zone"], "only a fixed-window follows the clock");
        }
        if self.plans.is_empty() {
            idle(&["plan"], "there are no plans");
        } else if !node.get("plan").exists() {
            idle(&["plans"], "no `plan:` template says which plan a request has");
        }
        let (cost, fair_by) = (self.cost.template(), self.adaptation.fair_by.as_ref());
        for (field, key) in
            [("key", self.key.as_ref()), ("plan", self.plan.as_ref()), ("cost", cost), ("fair-by", fair_by)]
        {
            let node = node.get(field);
            if let Some(origin) = node.origin().filter(|_| key.is_some_and(Key::reads_claims)) {
                context.require_tokens(origin, &node.name());
            }
        }
    }
}

fn read_algorithm(node: &Node<'_>) -> Option<AlgorithmKind> {
    let zone = node.get("zone").value().and_then(|zone| zone.convert(parse_zone));
    node.get("algorithm").value()?.choice(&[
        ("token-bucket", AlgorithmKind::TokenBucket),
        ("leaky-bucket", AlgorithmKind::LeakyBucket),
        ("sliding-window", AlgorithmKind::SlidingWindow),
        ("fixed-window", AlgorithmKind::FixedWindow(zone.unwrap_or(TimeZone::UTC))),
    ])
}

fn read_cost(node: &Node<'_>) -> Option<Cost> {
    match node.value().filter(|cost| !cost.text().contains('{')) {
        Some(cost) => cost.number(0..=MAX_TOKENS).map(Cost::Fixed),
        None => {
            let cost = Key::read(node)?;
            let is_digit = |character: char| character.is_ascii_digit() || character == ' ';
            let is_other = |part: &Part| matches!(part, Part::Text(text) if !text.chars().all(is_digit));
            if cost.templates().iter().flat_map(Template::parts).any(is_other) {
                let help =
                    "a template does no arithmetic; work the cost out in a script, and write {script.NAME}";
                node.error("this cost can never be a whole number", help);
            }
            Some(Cost::Template(cost))
        }
    }
}
