//! Correcting a charge that `decide` made, on whichever node.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tollgate_limit::StoreError;
use utoipa::ToSchema;

use super::decide::begin_decision;
use super::{Answer, Problem, ProcessState, find_limit};
use crate::fleet::{ReceiptCharge, Unsettleable};
use crate::limit::{Amount, Booking, Stated, StatedCost};
use crate::node::process::Process;

const SETTLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Correction {
    receipt: String,
    cost: Amount,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Settlement {
    settled: Vec<String>,
}

/// Replace the estimate on a receipt with the true cost
///
/// A repeat gets 409, an unknown or expired receipt 404, and an outage of Redis 503.
#[utoipa::path(
    post, path = "/api/settle", request_body = Correction,
    responses((status = 200, description = "The limits whose charges were corrected.", body = Settlement)),
)]
pub(super) async fn settle(
    State(process): ProcessState,
    correction: Result<Json<Correction>, JsonRejection>,
) -> Answer<Settlement> {
    let Json(correction) = correction?;
    if correction.cost < Amount::default() {
        return Err(Problem::bad_request("a cost cannot be below zero"));
    }
    // A receipt is redeemed only once, so a task settles it even if the caller has left.
    let settling = tokio::spawn(redeem(process, correction));
    timeout(SETTLE_TIMEOUT, settling).await.ok().and_then(Result::ok).ok_or(StoreError::Unavailable)?
}

async fn redeem(process: Arc<Process>, Correction { receipt, cost }: Correction) -> Answer<Settlement> {
    let _in_flight = begin_decision(&process)?;
    let charges = process.fleet.receipts.read(&receipt).await?;
    for limit in charges.iter().filter_map(|charge| find_limit(&process, &charge.limit).ok()) {
        limit.definition.unit.read_cost(&cost).map_err(Problem::bad_request)?;
    }
    process.fleet.receipts.redeem(&receipt).await?;
    let settled = charges.into_iter().filter_map(|charge| correct(&process, charge, cost));
    Ok(Json(Settlement { settled: settled.collect() }))
}

impl From<Unsettleable> for Problem {
    fn from(why: Unsettleable) -> Self {
        match why {
            Unsettleable::Settled => Self::new(StatusCode::CONFLICT, "this receipt has been settled"),
            Unsettleable::Unknown => {
                Self::new(StatusCode::NOT_FOUND, "there is no such receipt, or it has expired")
            }
            Unsettleable::Unavailable(why) => why.into(),
        }
    }
}

/// Corrects one charge on a receipt and returns its limit's name, or `None` if that limit is gone.
fn correct(process: &Process, charge: ReceiptCharge, true_cost: Amount) -> Option<String> {
    let ReceiptCharge { limit: name, key, plan, tenant, cost, mark, time, billed } = charge;
    let limit = find_limit(process, &name).ok()?;
    let (key, plan, tenant) = (Some(key.as_str()), plan.as_deref(), tenant.as_deref());
    let paid = limit
        .ask(&Stated { key, plan, tenant, cost: Some(StatedCost::Exact(cost)), ..Stated::default() })
        .ok()??;
    let true_cost = limit.definition.unit.round_up(true_cost);
    // On a receipt, a time of 0 means that the charge was not recorded as use.
    limit.correct(
        process.local_store(),
        paid,
        Booking { mark, time: (time > 0).then_some(time), billed },
        true_cost,
    );
    Some(name)
}
