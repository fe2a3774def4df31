//! `over-limit`, `max-wait` and `fallback-uri`: what becomes of a request that does not fit.

use std::time::Duration;

use tollgate_config::Node;
use tollgate_limit::Claim;

use super::{Definition, Field, Written};
use crate::limit::Ask;
use crate::limit::rate::Period;
use crate::setting::{Choice, Context, Convert, Declarations, Defaulted, Form, Setting, Time};

pub(in crate::limit) const OVER_LIMIT: Defaulted<Choice<OverLimit>> =
    Setting::new("over-limit", Choice(CHOICES), "What becomes of the excess").or(OverLimit::Reject);
const CHOICES: &[(&str, OverLimit)] = &[
    ("reject", OverLimit::Reject),
    ("queue", OverLimit::Queue(MAX_WAIT.default)),
    ("mark", OverLimit::Mark),
    ("fallback", OverLimit::Fallback(String::new())),
    ("shadow", OverLimit::Shadow),
];
pub(in crate::limit) const MAX_WAIT: Defaulted<Time> = Setting::new(
    "max-wait",
    Time::UpTo(LONGEST_WAIT, "a request waits at most 1h"),
    "The longest wait in the queue",
)
.or(Duration::from_secs(1));
pub(in crate::limit) const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const FALLBACK_URI: Setting<Form> =
    Setting::new("fallback-uri", Form::Text, "Where the excess goes").examples(&["forward:/busy"]);

#[derive(Clone, Default)]
pub(crate) struct Excess(pub(crate) Option<OverLimit>);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum OverLimit {
    Reject,
    Queue(Duration),
    Mark,
    /// Holds the path to forward to.
    Fallback(String),
    Shadow,
}

impl OverLimit {
    pub(crate) const NAMES: [&str; 5] = ["reject", "queue", "mark", "fallback", "shadow"];

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Reject => "reject",
            Self::Queue(_) => "queue",
            Self::Mark => "mark",
            Self::Fallback(_) => "fallback",
            Self::Shadow => "shadow",
        }
    }

    /// Whether the excess goes on to the upstream.
    pub(crate) fn is_advisory(&self) -> bool {
        matches!(self, Self::Mark | Self::Shadow)
    }
}

impl Excess {
    pub(super) fn queues(&self) -> bool {
        matches!(self.0, Some(OverLimit::Queue(_)))
    }
}

impl Definition {
    pub(crate) fn over_limit(&self) -> &OverLimit {
        const UNLESS_SET: &OverLimit = &OVER_LIMIT.default;
        self.excess.0.as_ref().unwrap_or(UNLESS_SET)
    }
}

impl Field for Excess {
    const SETTINGS: Declarations = &[&OVER_LIMIT, &MAX_WAIT, &FALLBACK_URI];
    const IS_INHERITED: bool = true;

    fn read(Written { node, context, .. }: &Written<'_, '_>) -> Option<Self> {
        Some(Self(read_over_limit(node, context)))
    }

    fn inherit(&mut self, defaults: &Self) {
        self.0 = self.0.take().or_else(|| defaults.0.clone());
    }

    fn describe(&self, limit: &Definition, clauses: &mut Vec<String>) {
        clauses.extend(match limit.over_limit() {
            OverLimit::Reject => None,
            OverLimit::Queue(wait) => {
                Some(format!("the excess queues (longest wait: {})", Period(*wait).counted()))
            }
            OverLimit::Mark => Some("the excess is marked and passes".into()),
            OverLimit::Fallback(path) => Some(format!("the excess goes to {path}")),
            OverLimit::Shadow => Some("the excess is only counted".into()),
        });
    }

    fn claim(&self, claim: Claim, _: &Ask) -> Claim {
        match self.0 {
            None | Some(OverLimit::Reject | OverLimit::Fallback(_)) => claim,
            Some(OverLimit::Queue(max_wait)) => claim.max_wait(max_wait),
            Some(OverLimit::Mark | OverLimit::Shadow) => claim.advisory(),
        }
    }
}

fn read_over_limit(node: &Node<'_>, context: &Context<'_>) -> Option<OverLimit> {
    let [word, mut max_wait, mut fallback] =
        [OVER_LIMIT.value(node), MAX_WAIT.value(node), FALLBACK_URI.value(node)];
    let mut chosen = match &word {
        Some(word) => Some(OVER_LIMIT.kind.convert(word)?),
        None => None,
    };
    match &mut chosen {
        Some(OverLimit::Queue(wait)) => {
            if let Some(value) = max_wait.take() {
                *wait = MAX_WAIT.kind.convert(&value)?;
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
