//! The list of changes that operators have made.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, ProcessState, names};
use crate::limit::{Amount, Terms};

#[derive(Serialize, ToSchema)]
pub(super) struct ChangeList {
    changes: Vec<Change>,
}

#[derive(Deserialize, Serialize, ToSchema)]
struct Change {
    time: Timestamp,
    node: String,
    #[schema(value_type = names::Action)]
    action: String,
    limit: String,
    #[schema(value_type = names::OverrideScope)]
    scope: String,
    #[schema(required)]
    terms: Option<Terms>,
    #[schema(required)]
    tokens: Option<Amount>,
    /// Null if it lasts until it is undone.
    #[schema(required)]
    until: Option<Timestamp>,
    #[schema(required)]
    reason: Option<String>,
}

/// The last 1,000 changes by operators
#[utoipa::path(
    get, path = "/api/changes", operation_id = "changes",
    responses((status = 200, description = "The newest first, with no keys.", body = ChangeList)),
)]
pub(super) async fn list(State(process): ProcessState) -> Answer<ChangeList> {
    let stored = process.fleet.changes().await?.into_iter();
    Ok(Json(ChangeList {
        changes: stored.filter_map(|change| serde_json::from_value(change).ok()).collect(),
    }))
}
