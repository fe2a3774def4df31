//! What a client is told about a limit: headers on every response, and the refusal itself.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use percent_encoding::utf8_percent_encode;
use tollgate_limit::{Algorithm, Limit, Outcome as Answer};

use super::RequestLimit;
use super::definition::Cost;
use super::numbers::Numbers;
use crate::limit::{Charge, Outcome};
use crate::message::path::RESERVED;
use crate::message::spare_headers;
use crate::message::{Request, Response, Stop, empty_response, number_value};

pub(crate) const TOO_MANY: &str = "too many requests";

static RATE_LIMIT: HeaderName = HeaderName::from_static("ratelimit");
static RATE_LIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");

/// Which headers a limit answers with.
#[derive(Clone)]
pub(crate) enum HeaderStyle {
    /// The IETF draft's fields. Holds the limit's name as ASCII.
    Ietf(String),
    Spring(Arc<SpringHeaders>),
    /// Bucket4j's one header.
    Remaining(HeaderName),
    Silent,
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
    pub(super) fn fixed_headers(
        &self,
        numbers: Numbers,
        limit: &Limit,
        cost: &Cost,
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
                vec![(&RATE_LIMIT_POLICY, format!("\"{name}\";q={quota};w={window}"))]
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
        let Some(tier) = charge.tier() else { return };
        let (outcome, remaining, reset_after) = match charge.decision() {
            Some(decision) => (decision.outcome, decision.remaining, Some(decision.reset_after)),
            None if charge.is_blocked() => (Answer::Refused, 0, None),
            None => return,
        };
        headers.reserve(tier.headers.len() + 1);
        // While the store is away and the policy is to allow, nobody knows what is left.
        if outcome != Answer::Unchecked {
            headers.extend(match &self.header_style {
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

    fn explain_refusal(&self, request: &Request, retry_after: Option<u64>) -> String {
        let too_large = request.ledger.charges.iter().find_map(|charge| {
            let most = charge.tier().filter(|_| charge.outcome == Outcome::Refused)?.limit.capacity();
            (most > 0 && charge.cost > most).then_some((&charge.policy.name, charge.cost, most))
        });
        match (retry_after, too_large, &self.policy.name) {
            (Some(seconds), _, name) => format!("The limit {name} is used up. Try again in {seconds} s."),
            (None, Some((name, cost, most)), _) => {
                format!(
                    "This request costs {cost}, but the limit {name} allows at most {most}. Waiting will not help."
                )
            }
            (None, None, _) => "A limit refuses this request. Waiting will not help.".into(),
        }
    }

    pub(super) async fn refusal(&self, request: &mut Request, route: &str, retry_after: Option<u64>) -> Stop {
        let treatment = &self.definition.treatment;
        let status = treatment.status.unwrap_or(StatusCode::TOO_MANY_REQUESTS);
        let mut response = match (&treatment.page, &self.header_style) {
            (Some(page), _) => {
                let message = self.explain_refusal(request, retry_after);
                Box::pin(page.render(status, request, route, (retry_after, &message))).await
            }
            (None, HeaderStyle::Ietf(name)) => {
                problem(status, name, retry_after.is_none().then(|| self.explain_refusal(request, None)))
            }
            (None, _) => {
                let mut response = empty_response(status);
                *response.headers_mut() = spare_headers();
                response
            }
        };
        add_retry_after(&mut response, request, retry_after);
        if retry_after.is_none() && matches!(self.header_style, HeaderStyle::Ietf(_)) {
            // OpenAI's and Anthropic's clients retry a 429 unless they get this.
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if treatment.has_own_response { Stop::answer(response) } else { Stop::refusal(response, TOO_MANY) }
    }
}

/// `name` is ASCII with nothing to escape.
fn problem(status: StatusCode, name: &str, detail: Option<String>) -> Response {
    const START: &str = r#"{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded","title":"Rate limit exceeded","status":"#;
    let detail =
        detail.map(|text| format!(r#","detail":{}"#, serde_json::Value::from(text))).unwrap_or_default();
    let parts = [START, status.as_str(), &detail, r#","violated-policies":[""#, name, r#""]}"#];
    let mut response = Response::new(parts.concat().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    response
}

pub(crate) fn add_retry_after(response: &mut Response, request: &Request, seconds: Option<u64>) {
    if let Some(seconds) = seconds {
        response.headers_mut().insert(RETRY_AFTER, number_value(seconds));
    }
    // A script on another origin sees only the headers that are exposed to it.
    if request.reply_headers.iter().any(|(name, _)| name == ACCESS_CONTROL_ALLOW_ORIGIN) {
        let names = request.reply_headers.iter().map(|(name, _)| name.as_str());
        let ours = names.filter(|name| *name != "vary" && !name.starts_with("access-control-"));
        let exposed = ["retry-after"].into_iter().chain(ours).collect::<Vec<_>>().join(", ");
        response
            .headers_mut()
            .extend(exposed.try_into().ok().map(|value: HeaderValue| (ACCESS_CONTROL_EXPOSE_HEADERS, value)));
    }
}
