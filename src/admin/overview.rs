//! What the API says about this node and its routes.

use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::Node;
use super::guard::Access;
use crate::node::process::Process;
use crate::node::process::store::{batching_name, fault_reason};
use crate::routing::route::Route;
use crate::routing::table::Instance;

pub(super) fn store_health(process: &Process) -> Value {
    let status = process.store.status();
    json!({
        "kind": process.store_watch.kind(),
        "status": if status.fault.is_some() { "degraded" } else { "up" },
        "reason": status.fault_kind.map(fault_reason),
        "fault": status.fault,
        "nodes": status.nodes,
        "batching": status.batching.map(batching_name),
    })
}

pub(super) async fn status(State(process): Node, Extension(access): Extension<Access>) -> Json<Value> {
    let upstreams = process.table.load().upstreams().into_iter().map(|(name, instances)| {
        let instances = instances.iter().map(|Instance { url, condition }| {
            json!({"url": url, "down": condition.is_down(), "condition": condition.name()})
        });
        json!({"name": name, "instances": Value::from_iter(instances)})
    });
    let reloads = &process.reloads;
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": format!("{:.0}", process.started),
        "draining": process.is_draining(),
        "store": store_health(&process),
        "redis": process.store_watch.redis,
        "reloads": {
            "applied": reloads.applied.load(Relaxed),
            "rejected": reloads.rejected.load(Relaxed),
            "stale": reloads.is_behind.load(Relaxed),
        },
        "upstreams": Value::from_iter(upstreams),
        "name": process.fleet.name(),
        "access": access,
    }))
}

pub(super) async fn routes(State(process): Node) -> Json<Value> {
    let describe = |route: &Route| {
        json!({
            "id": route.id,
            "uri": route.uri,
            "predicates": route.conditions.texts,
            "filters": route.filter_names,
            "limits": Value::from_iter(route.limits.iter().map(|limit| limit.policy.name.as_str())),
        })
    };
    Json(json!({"routes": Value::from_iter(process.table.load().routes.all.iter().map(describe))}))
}
