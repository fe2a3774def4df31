//! The headers that tell a client where it stands under a limit.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use percent_encoding::utf8_percent_encode;
use tollgate_limit::{Algorithm, Limit, Outcome as Answer};

use super::cost::Cost;
use super::numbers::Numbers;
use super::{Definition, Field, Written};
use crate::limit::{Charge, RequestLimit};
use crate::message::number_value;
use crate::message::path::RESERVED;
use crate::setting::{Declarations, Defaulted, Flag, Setting};

const HEADERS: Defaulted<Flag> =
    Setting::new("headers", Flag, "Whether clients get the limit's `RateLimit` headers").or(true);

static RATE_LIMIT: HeaderName = HeaderName::from_static("ratelimit");
static RATE_LIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");

/// Which headers a limit answers with.
#[derive(Clone, Default)]
pub(crate) enum HeaderStyle {
    /// The IETF draft's fields. Holds the limit's name as ASCII.
    Ietf(String),
    Spring(Arc<SpringHeaders>),
    /// Bucket4j's one header.
    Remaining(HeaderName),
    #[default]
    Silent,
}

/// Whoever makes the limit sets the style, since it needs the limit's name.
impl Field for HeaderStyle {
    const SETTINGS: Declarations = &[];

    fn read(_: &Written<'_, '_>) -> Option<Self> {
        Some(Self::Silent)
    }
}

/// `headers: false`. A refusal keeps its body and its `Retry-After`.
#[derive(Clone, Default)]
pub(crate) struct HidesHeaders(bool);

impl Field for HidesHeaders {
    const SETTINGS: Declarations = &[&HEADERS];

    fn read(Written { node, .. }: &Written<'_, '_>) -> Option<Self> {
        Some(Self(!HEADERS.read(node)))
    }

    fn describe(&self, _: &Definition, clauses: &mut Vec<String>) {
        clauses.extend(self.0.then(|| "clients get no headers from it".into()));
    }
}

pub(crate) struct SpringHeaders {
    pub(crate) remaining: HeaderName,
    pub(crate) rate: HeaderName,
    pub(crate) burst: HeaderName,
    pub(crate) cost: HeaderName,
}

pub(crate) fn ascii_name(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}

fn seconds(duration: Duration) -> u64 {
    duration.as_secs() + u64::from(duration.subsec_nanos() > 0)
}

impl HeaderStyle {
    pub(in crate::limit) fn fixed_headers(
        &self,
        numbers: Numbers,
        limit: &Limit,
        Definition { cost, unit, .. }: &Definition,
    ) -> Vec<(HeaderName, HeaderValue)> {
        let texts = match (self, numbers.rate) {
            (Self::Ietf(_), None) if numbers.is_auto => Vec::new(),
            (Self::Ietf(name), None) => vec![(
                &RATE_LIMIT_POLICY,
                format!("\"{name}\";q={};qu=\"concurrent-requests\"", limit.capacity()),
            )],
            (Self::Ietf(name), Some(rate)) => {
                // The draft's window is whole seconds, so a shorter period's quota is scaled to fit.
                let window = seconds(rate.period());
                let quota =
                    u128::from(rate.tokens) * u128::from(window) * 1000 / rate.period().as_millis().max(1);
                // The draft's numbers are whole, so money is told in millionths.
                let unit = unit.currency().map(|code| format!(";tollgate-unit=\"micro-{code}\""));
                vec![(
                    &RATE_LIMIT_POLICY,
                    format!("\"{name}\";q={quota};w={window}{}", unit.unwrap_or_default()),
                )]
            }
            (Self::Spring(names), rate) => {
                let cost =
                    if let Cost::Fixed(cost) = cost { Some((&names.cost, cost.to_string())) } else { None };
                let rate = rate.map(|rate| {
                    (&names.rate, (rate.tokens as f64 / rate.period().as_secs_f64()).to_string())
                });
                [cost, Some((&names.burst, limit.capacity().to_string())), rate]
                    .into_iter()
                    .flatten()
                    .collect()
            }
            (Self::Remaining(_) | Self::Silent, _) => Vec::new(),
        };
        texts.into_iter().filter_map(|(name, text)| Some((name.clone(), text.try_into().ok()?))).collect()
    }
}

/// When to come back, in seconds. Nobody knows when a slot will come free.
pub(crate) fn retry_after(charge: &Charge) -> Option<u64> {
    let is_slot = matches!(charge.tier()?.limit.algorithm(), Algorithm::Concurrency { slots: 1.. });
    let is_slot = is_slot && !charge.is_blocked();
    charge.retry_after().map(|wait| seconds(wait).max(1)).or(is_slot.then_some(1))
}

impl RequestLimit {
    pub(crate) fn report(&self, charge: &Charge, headers: &mut Vec<(HeaderName, HeaderValue)>) {
        let Some(tier) = charge.tier().filter(|_| !self.definition.hides_headers.0) else { return };
        let (outcome, remaining, reset_after) = match charge.decision() {
            Some(decision) => (decision.outcome, decision.remaining, Some(decision.reset_after)),
            None if charge.is_blocked() => (Answer::Refused, 0, None),
            None => return,
        };
        headers.reserve(tier.headers.len() + 1);
        // While the store is away and the policy is to allow, nobody knows what is left.
        if outcome != Answer::Unchecked {
            headers.extend(match &self.definition.headers {
                HeaderStyle::Spring(names) => Some((names.remaining.clone(), number_value(remaining))),
                HeaderStyle::Remaining(name) => Some((name.clone(), number_value(remaining))),
                HeaderStyle::Ietf(name) => {
                    let wait = if outcome == Answer::Refused {
                        retry_after(charge)
                    } else {
                        reset_after.map(seconds)
                    };
                    let wait = tier.per_second.and(wait);
                    let (mut left, mut time) = (itoa::Buffer::new(), itoa::Buffer::new());
                    let (label, time) = wait.map_or(("", ""), |wait| (";t=", time.format(wait)));
                    let text = ["\"", name, "\";r=", left.format(remaining), label, time].concat();
                    text.try_into().ok().map(|value| (RATE_LIMIT.clone(), value))
                }
                HeaderStyle::Silent => None,
            });
        }
        headers.extend_from_slice(&tier.headers);
    }
}
