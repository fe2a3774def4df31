//! Correcting a charge that `decide` made, on whichever node.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;
use tollgate_limit::StoreError;

use super::decide::begin_decision;
use super::{Answer, Node, Problem, find_limit};
use crate::fleet::{Item, Redeemed};
use crate::limit::{Booking, Stated, StatedCost};
use crate::node::process::Process;

const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Correction {
    receipt: String,
    cost: u64,
}

pub(super) async fn settle(
    State(process): Node,
    correction: Result<Json<Correction>, JsonRejection>,
) -> Answer {
    let Json(correction) = correction?;
    // In a task, so that a receipt that Redis has handed out is settled even if the caller has left.
    let settling = tokio::spawn(redeem(process, correction));
    timeout(PATIENCE, settling).await.ok().and_then(Result::ok).ok_or(StoreError::Unavailable)?
}

async fn redeem(process: Arc<Process>, Correction { receipt, cost }: Correction) -> Answer {
    let _in_flight = begin_decision(&process)?;
    match process.fleet.receipts.redeem(&receipt).await? {
        Redeemed::Items(items) => {
            let settled = items.into_iter().filter_map(|item| correct(&process, item, cost));
            Ok(Json(json!({"settled": Vec::from_iter(settled)})))
        }
        Redeemed::Before => Err(Problem::new(StatusCode::CONFLICT, "this receipt has been settled")),
        Redeemed::Unknown => {
            Err(Problem::new(StatusCode::NOT_FOUND, "there is no such receipt, or it has expired"))
        }
    }
}

/// Gives the limit's name, unless it is gone.
fn correct(process: &Process, item: Item, true_cost: u64) -> Option<String> {
    let Item { limit: name, key, plan, tenant, cost, mark, time } = item;
    let limit = find_limit(process, &name).ok()?;
    let (key, plan, tenant) = (Some(key.as_str()), plan.as_deref(), tenant.as_deref());
    let paid = limit
        .ask(&Stated { key, plan, tenant, cost: Some(StatedCost::Exact(cost)), ..Stated::default() })
        .ok()??;
    // A receipt keeps 0 for a charge that was no use.
    limit.correct(process.local_store(), paid, Booking { mark, time: (time > 0).then_some(time) }, true_cost);
    Some(name)
}
