//! When a limit applies and what it does with the excess: the fields that `tollgate.request-rate-limiter`
//! shares with a named limit.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tollgate_config::{Call, Node};
use tollgate_limit::OnFailure;

use super::numbers::{FIELDS, Numbers};
use crate::java_regex::surely;
use crate::limit::OverLimit;
use crate::message::Request;
use crate::page::Page;
use crate::predicate::{Conditions, PredicateReader, Role};
use crate::setting::{Context, parse_status};

pub(super) const DEFAULT_WAIT: Duration = Duration::from_secs(1);
pub(super) const MAX_WAIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Default)]
pub(crate) struct Treatment {
    pub(crate) over_limit: Option<OverLimit>,
    pub(crate) status: Option<StatusCode>,
    /// Whether it has a `response`, which `tollgate.errors` leaves alone.
    pub(crate) has_own_response: bool,
    pub(crate) page: Option<Arc<Page>>,
    pub(crate) when: Option<Arc<Conditions>>,
    pub(crate) unless: Option<Arc<Conditions>>,
    /// `None` is unlimited.
    pub(crate) overrides: Vec<(String, Option<Numbers>)>,
    pub(crate) on_failure: Option<OnFailure>,
}

pub(crate) fn read_on_failure(node: &Node<'_>) -> Option<OnFailure> {
    let choices = [("local", OnFailure::Local), ("allow", OnFailure::Allow), ("deny", OnFailure::Deny)];
    node.get("on-store-failure").value()?.choice(&choices)
}

impl Treatment {
    pub(crate) fn read(node: &Node<'_>, context: &Context<'_>, predicates: &PredicateReader<'_>) -> Self {
        let conditions = |name: &str, role| {
            let calls: Vec<_> = node.get(name).list().iter().filter_map(Call::read).collect();
            (!calls.is_empty()).then(|| Arc::new(Conditions::read(&calls, predicates, role)))
        };
        let (response, overrides) = (node.get("response"), node.get("overrides").dotted_entries(&FIELDS));
        let [status, content_type, body] =
            ["status", "content-type", "body"].map(|name| response.get(name).value());
        if let (Some(content_type), None) = (&content_type, &body) {
            content_type.error("response.content-type is set, but there is no response.body", "add a body");
        }
        let page = body.and_then(|body| Page::read(content_type, &body, "application/problem+json"));
        Self {
            over_limit: read_over_limit(node, context),
            has_own_response: status.is_some() || page.is_some(),
            status: status.and_then(|status| status.convert(parse_status)),
            page: page.map(Arc::new),
            when: conditions("when", Role::When),
            unless: conditions("unless", Role::Unless),
            overrides: overrides.into_iter().map(|(key, node)| (key, Numbers::read_other(&node))).collect(),
            on_failure: read_on_failure(node),
        }
    }

    /// These fields, and `base`'s where these are not set.
    pub(crate) fn over(self, base: &Self) -> Self {
        let base = base.clone();
        Self {
            over_limit: self.over_limit.or(base.over_limit),
            status: self.status.or(base.status),
            has_own_response: self.has_own_response || base.has_own_response,
            page: self.page.or(base.page),
            when: self.when.or(base.when),
            unless: self.unless.or(base.unless),
            overrides: [base.overrides, self.overrides].concat(),
            on_failure: self.on_failure.or(base.on_failure),
        }
    }

    pub(crate) fn is_conditional(&self) -> bool {
        self.when.is_some() || self.unless.is_some()
    }

    /// A regular expression that gives up lets nobody around the limit.
    pub(crate) fn applies_to(&self, request: &Request) -> bool {
        self.when.as_ref().is_none_or(|when| surely(|| when.all_hold(request)).unwrap_or(true))
            && self.unless.as_ref().is_none_or(|unless| !unless.any_holds(request))
    }

    pub(crate) fn queues(&self) -> bool {
        matches!(self.over_limit, Some(OverLimit::Queue(_)))
    }
}

fn read_over_limit(node: &Node<'_>, context: &Context<'_>) -> Option<OverLimit> {
    let [word, mut max_wait, mut fallback] =
        ["over-limit", "max-wait", "fallback-uri"].map(|name| node.get(name).value());
    let choices = [
        ("reject", OverLimit::Reject),
        ("queue", OverLimit::Queue(DEFAULT_WAIT)),
        ("mark", OverLimit::Mark),
        ("fallback", OverLimit::Fallback(String::new())),
        ("shadow", OverLimit::Shadow),
    ];
    let mut chosen = match &word {
        Some(word) => Some(word.choice(&choices)?),
        None => None,
    };
    match &mut chosen {
        Some(OverLimit::Queue(wait)) => {
            if let Some(value) = max_wait.take() {
                let given = value.positive_duration()?;
                *wait = value.convert(|_| {
                    if given <= MAX_WAIT { Ok(given) } else { Err("a request waits at most 1h") }
                })?;
            }
        }
        Some(OverLimit::Fallback(path)) => match fallback.take() {
            Some(uri) => *path = context.forward_path(&uri)?,
            None => word?.error(
                "over-limit is fallback, but there is no fallback-uri",
                "add for example `fallback-uri: forward:/busy`",
            ),
        },
        _ => {}
    }
    if let Some(value) = max_wait {
        value.error(
            "max-wait has no effect, since this limit does not queue",
            "add `over-limit: queue`, or remove max-wait",
        );
    }
    if let Some(value) = fallback {
        value.error(
            "fallback-uri has no effect, since this limit does not fall back",
            "add `over-limit: fallback`, or remove fallback-uri",
        );
    }
    chosen
}
