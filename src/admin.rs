//! The admin port: probes, metrics, the API and the dashboard. It runs on the control thread, but for
//! `decide` and `settle`.

pub(crate) mod actuator;
mod dashboard;
mod decide;
mod fleet;
mod guard;
mod handover;
mod keys;
mod listener;
mod overrides;
mod overview;
mod problem;
mod settings;
mod settle;
mod usage;

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use jiff::Timestamp;
use serde_json::json;
use tokio::runtime::Handle;

pub(crate) use self::guard::Tokens;
use self::handover::Handover;
use self::problem::Problem;
pub(crate) use self::settings::AdminSettings;
use crate::limit::RequestLimit;
use crate::node::metrics::render_metrics;
use crate::node::process::Process;
use crate::telemetry::stats::exposition::METRICS_TYPE;

const MAX_BODY: usize = 64 << 10;

type Node = State<Arc<Process>>;
type Answer = Result<Json<serde_json::Value>, Problem>;

fn find_limit(process: &Process, name: &str) -> Result<Arc<RequestLimit>, Problem> {
    let found = process.table.load().limits.iter().find(|limit| limit.policy.name == name).cloned();
    found.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, format!("there is no limit {name}")))
}

fn hundredths(number: f64) -> f64 {
    (100.0 * number).round() / 100.0
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX)
}

fn timestamp(micros: u64) -> Option<Timestamp> {
    Timestamp::from_microsecond(micros.try_into().ok()?).ok()
}

/// Serves until the current runtime ends, and returns where.
pub(crate) fn serve(
    settings: &AdminSettings,
    process: &Arc<Process>,
    workers: &[Handle],
) -> io::Result<SocketAddr> {
    let handover = Rc::new(Handover::new(router(settings, process.clone()), workers));
    listener::spawn(settings.address, process.clone(), move |stream, _| handover.clone().serve(stream))
}

fn router(settings: &AdminSettings, process: Arc<Process>) -> Router {
    let description = ([(CONTENT_TYPE, "application/json")], include_str!("admin/openapi.json"));
    Router::new()
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(description))
        .route("/api/status", get(overview::status))
        .route("/api/routes", get(overview::routes))
        .route("/api/limits", get(fleet::limits))
        .route("/api/fleet", get(fleet::fleet))
        .route("/api/overrides", get(overrides::list))
        .route("/api/changes", get(overrides::changes))
        .route("/api/limits/{name}/override", put(overrides::set_for_limit).delete(overrides::undo_for_limit))
        .route("/api/limits/{name}/usage", get(usage::read))
        .route(
            "/api/limits/{name}/keys/{*key}",
            get(keys::read).delete(keys::delete).post(keys::grant).put(keys::put),
        )
        .route("/api/decide", post(decide::decide))
        .route("/api/settle", post(settle::settle))
        .fallback(Problem::new(StatusCode::NOT_FOUND, "there is no such path; /openapi.json lists them"))
        .layer(from_fn_with_state(settings.tokens, guard::require_token))
        .merge(dashboard::router())
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(from_fn_with_state(settings.tokens.admin, guard::screen))
        .with_state(process)
}

async fn metrics(State(process): Node) -> impl IntoResponse {
    ([(CONTENT_TYPE, METRICS_TYPE)], render_metrics(&process))
}

/// Up whatever the store does: a restart would cure nothing, and every node would go at once.
async fn liveness(State(process): Node) -> impl IntoResponse {
    probe(&process, false)
}

async fn readiness(State(process): Node) -> impl IntoResponse {
    probe(&process, process.is_draining())
}

fn probe(process: &Process, is_draining: bool) -> (StatusCode, Json<serde_json::Value>) {
    let store = overview::store_health(process);
    let (code, document) = match process.liveness.problem() {
        Some(why) => {
            (StatusCode::SERVICE_UNAVAILABLE, json!({"status": "down", "reason": why, "store": store}))
        }
        None if is_draining => {
            (StatusCode::SERVICE_UNAVAILABLE, json!({"status": "draining", "store": store}))
        }
        None => (StatusCode::OK, json!({"status": "up", "store": store})),
    };
    (code, Json(document))
}
