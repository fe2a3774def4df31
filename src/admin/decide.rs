//! Charging a bucket for work that does not pass through the gateway.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use serde::Deserialize;
use serde_json::json;
use tollgate_limit::StoreError;

use super::{Answer, Node, Problem, find_limit, milliseconds};
use crate::limit::{self, Outcome, Queueing};
use crate::traffic::limiting::Ask;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Question {
    limit: String,
    key: Option<String>,
    cost: Option<u64>,
    plan: Option<String>,
}

pub(super) async fn decide(State(process): Node, question: Result<Json<Question>, JsonRejection>) -> Answer {
    let Json(Question { limit, key, cost, plan }) = question?;
    let limit = find_limit(&process, &limit)?;
    let key = key.filter(|key| !key.is_empty()).or_else(|| limit.sole_key());
    let key = key.ok_or(Problem::bad_request("this limit needs a key"))?;
    if limit.policy.counts_slots() {
        return Err(Problem::bad_request(
            "a concurrency limit's slot lasts only as long as a proxied request",
        ));
    }
    let (choice, cost) = (limit.policy.choose_tier(&key, plan.as_deref()), cost.or(limit.policy.fixed_cost));
    let mut charges =
        [limit
            .charge(Ask { key: key.into(), choice, cost: cost.unwrap_or(1), tenant: None }, &process.store)];
    limit::decide(&process.store, &mut charges, Queueing::Never).await;
    let [charge] = &charges;
    let wait = match charge.outcome {
        Outcome::Unavailable => return Err(StoreError::Unavailable.into()),
        Outcome::Refused => charge.retry_after().map(milliseconds),
        _ => Some(0),
    };
    let remaining = charge.decision().filter(|_| charge.outcome != Outcome::Exempt).map(|it| it.remaining);
    Ok(Json(json!({
        "allowed": charge.outcome != Outcome::Refused,
        "remaining": remaining.or(charge.is_blocked().then_some(0)),
        "retry_after_ms": wait,
        "outcome": charge.outcome.name(),
    })))
}
