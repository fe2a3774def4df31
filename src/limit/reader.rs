//! The limits of one configuration, while it is being compiled.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use indexmap::IndexMap;
use tollgate_config::{Call, Node, Value, nearest};

use super::fields::Written;
use super::fields::headers::{HeaderStyle, ascii_name};
use super::{Definition, LimitId, RequestLimit, Unit};
use crate::predicate::PredicateReader;
use crate::setting::{Choice, Context, Declarations, Defaulted, Form, Setting};

const LIMITS: Setting<Form> =
    Setting::new("limits", Form::Map(&Form::Group(Definition::SETTINGS)), "Named limits");
pub(crate) const LAYOUT: Defaulted<Choice<Layout>> = Setting::new(
    "redis.layout",
    Choice(&[
        ("native", Layout::Native),
        ("spring", Layout::Spring),
        ("spring-legacy", Layout::SpringLegacy),
    ]),
    "`spring` (4.2 and later) or `spring-legacy` [shares buckets with Spring](migration.md)",
)
.or(Layout::Native);

const MAX_LIMITS_PER_FILTER: usize = 32;

/// How `RequestRateLimiter` keeps its buckets in Redis.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Layout {
    #[default]
    Native,
    Spring,
    SpringLegacy,
}

pub(crate) struct LimitReader<'a> {
    /// `None` where the definition is wrong, which has been reported.
    named: IndexMap<String, (Node<'a>, Option<Definition>)>,
    pub(crate) layout: Layout,
    /// By name. A named limit is compiled when it is first used, since one that only stands in for a
    /// `rate-limiter` bean may leave its numbers to the route.
    compiled: RefCell<IndexMap<String, Arc<RequestLimit>>>,
    lent: RefCell<Vec<String>>,
    added: Cell<usize>,
}

impl<'a> LimitReader<'a> {
    pub(crate) const SETTINGS: Declarations = &[&LIMITS, &LAYOUT];

    pub(crate) fn read(context: &Context<'a>, predicates: &PredicateReader<'_>) -> Self {
        let read = |(name, node): (String, Node<'a>)| {
            if name.contains([':', ',']) {
                node.error(
                    format!("the limit {name} has a colon or a comma in its name"),
                    "use letters, digits, - and _",
                );
            }
            let definition =
                Definition::read(&Written { node: &node, context, predicates, unit: Unit::of(&node) });
            (name, (node, definition))
        };
        let named = LIMITS.node(&context.own).entries().into_iter().map(read).collect();

        Self {
            named,
            layout: LAYOUT.read(&context.own),
            compiled: RefCell::default(),
            lent: RefCell::default(),
            added: Cell::new(0),
        }
    }

    /// The limits that `Limit=a, b` names.
    pub(crate) fn apply(&self, call: &Call<'_>, context: &Context<'_>) -> Option<Vec<Arc<RequestLimit>>> {
        call.shortcut(&["names"; MAX_LIMITS_PER_FILTER]);
        let names =
            ["names", "name", "limits", "limit"].map(|field| call.list(field).unwrap_or_default()).concat();
        if names.is_empty() {
            let filter = call.name().text();
            call.name().error(
                format!("{filter} names no limit"),
                format!("write for example {filter}=api, and declare tollgate.limits.api"),
            );
        }
        let declared = |value: &Value<'_>| {
            let name = self.declared_name(value.text());
            if name.is_none() {
                let guess = nearest(value.text(), self.named.keys().map(String::as_str));
                let help = guess.map_or_else(
                    || format!("declare tollgate.limits.{}", value.text()),
                    |name| format!("did you mean {name}?"),
                );
                value.error(format!("there is no limit {}", value.text()), help);
            }
            self.compile(name?, context)
        };
        let limits: Vec<_> = names.iter().filter_map(declared).collect();
        (limits.len() == names.len().max(1)).then_some(limits)
    }

    fn declared_name(&self, name: &str) -> Option<&str> {
        let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let relaxed = || self.named.keys().find(|known| letters(known) == letters(name));
        self.named.get_key_value(name).map(|found| found.0).or_else(relaxed).map(String::as_str)
    }

    fn compile(&self, name: &str, context: &Context<'_>) -> Option<Arc<RequestLimit>> {
        if let Some(limit) = self.compiled.borrow().get(name) {
            return Some(limit.clone());
        }
        let (node, definition) = self.named.get(name)?;
        let definition = Definition { headers: HeaderStyle::Ietf(ascii_name(name)), ..definition.clone()? };
        let limit = RequestLimit::new(name.into(), name, definition, context);
        let limit = limit.map_err(|(why, help)| node.error(format!("the limit {name} {why}"), help)).ok()?;
        if let Some((cost, capacity)) = limit.policy.unaffordable() {
            let [cost, capacity] = [cost, capacity].map(|tokens| limit.definition.unit.in_words(tokens));
            let message = format!(
                "the limit {name} costs {cost} a request but its burst is {capacity}, so no request could ever pass"
            );
            node.get("cost").error(message, "raise the burst, or lower the cost");
        }
        Some(self.add(limit))
    }

    /// A named limit's fields, for a `rate-limiter` bean. The outer `None` means that it is not declared.
    pub(crate) fn lend(&self, name: &str) -> Option<Option<Definition>> {
        let name = self.declared_name(name)?;
        self.lent.borrow_mut().push(name.into());
        self.named.get(name).map(|found| found.1.clone())
    }

    pub(crate) fn is_free(&self, name: &str) -> bool {
        !self.named.contains_key(name) && !self.compiled.borrow().contains_key(name)
    }

    pub(crate) fn add(&self, mut limit: RequestLimit) -> Arc<RequestLimit> {
        limit.policy.id = LimitId(self.added.replace(self.added.get() + 1));
        let limit = Arc::new(limit);
        self.compiled.borrow_mut().entry(limit.policy.name.clone()).or_insert_with(|| limit.clone());
        limit
    }

    /// Every limit. Those that no route uses still serve the admin port's `/api/decide`.
    pub(crate) fn finish(&self, context: &Context<'_>) -> Vec<Arc<RequestLimit>> {
        for name in self.named.keys().filter(|name| !self.lent.borrow().contains(name)) {
            self.compile(name, context);
        }
        self.compiled.take().into_values().collect()
    }
}
