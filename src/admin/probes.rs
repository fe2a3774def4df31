//! The liveness and readiness probes. Both pass while Redis is away: a restart would cure nothing, and every node
//! would go at once.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::ProcessState;
use super::overview::Store;
use crate::node::process::Process;

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    status: HealthStatus,
    /// Why it is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    reason: Option<String>,
    store: Store,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum HealthStatus {
    Up,
    Draining,
    Down,
}

/// Whether the node is alive
#[utoipa::path(
    get, path = "/healthz", security(()),
    responses(
        (status = 200, description = "It is, whatever the store's state.", body = Health),
        (status = 503, description = "A worker or an essential task hangs or has died.", body = Health),
    ),
)]
pub(super) async fn liveness(State(process): ProcessState) -> (StatusCode, Json<Health>) {
    probe(&process, false)
}

/// Whether the node should get traffic
#[utoipa::path(
    get, path = "/readyz", security(()),
    responses(
        (status = 200, description = "It should, whatever the store's state.", body = Health),
        (status = 503, description = "It is stopping.", body = Health),
    ),
)]
pub(super) async fn readiness(State(process): ProcessState) -> (StatusCode, Json<Health>) {
    probe(&process, process.is_draining())
}

fn probe(process: &Process, is_draining: bool) -> (StatusCode, Json<Health>) {
    let reason = process.liveness.problem();
    let (code, status) = match reason {
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, HealthStatus::Down),
        None if is_draining => (StatusCode::SERVICE_UNAVAILABLE, HealthStatus::Draining),
        None => (StatusCode::OK, HealthStatus::Up),
    };
    (code, Json(Health { status, reason, store: Store::of(process) }))
}
