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

use super::{Answer, Node, Problem, find_limit};
use crate::fleet::{Item, Redeemed};
use crate::limit::Paid;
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
    match process.fleet.receipts.redeem(&receipt).await? {
        Redeemed::Items(items) => {
            let settled = items.iter().filter_map(|item| correct(&process, item, cost));
            Ok(Json(json!({"settled": Vec::from_iter(settled)})))
        }
        Redeemed::Before => Err(Problem::new(StatusCode::CONFLICT, "this receipt has been settled")),
        Redeemed::Unknown => {
            Err(Problem::new(StatusCode::NOT_FOUND, "there is no such receipt, or it has expired"))
        }
    }
}

/// Gives the limit's name, unless it is gone.
fn correct<'i>(process: &Process, item: &'i Item, true_cost: u64) -> Option<&'i str> {
    let (key, limit, store) = (&item.key, find_limit(process, &item.limit).ok()?, process.local_store());
    let (policy, choice) =
        limit.in_force_for(key, limit.policy.choose_tier(key, item.plan.as_deref()), store);
    policy.settle(
        store,
        Paid { key, choice: &choice, cost: item.cost, mark: item.mark, time: item.time },
        true_cost,
    );
    Some(&item.limit)
}
