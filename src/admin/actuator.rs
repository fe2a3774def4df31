//! The read-only part of Spring Boot's actuator that probes, Prometheus and scripts rely on.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};
use hyper::body::Incoming;
use hyper::service::service_fn;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::listener;
use super::overview::store_health;
use crate::message::{Body, Failure, Peer, Request, Response, Stop, new_request_id};
use crate::node::metrics::render_metrics;
use crate::node::process::Process;
use crate::routing::route::Route;
use crate::routing::table::{Actuator, Endpoint, Table};
use crate::telemetry::stats::exposition::METRICS_TYPE;

/// For a request that the actuator has admitted.
pub(crate) fn answer(request: &Request, process: &Process, table: &Table) -> Result<Response, Stop> {
    let (endpoint, rest) = table.actuator.find(request.path()).ok_or(Failure::NoRoute)?;
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return Err(Failure::MethodNotAllowed.into());
    }
    let document = match (endpoint, rest) {
        (Endpoint::Prometheus, "") => return Ok(typed(METRICS_TYPE, render_metrics(process))),
        (Endpoint::Health, group) => health(&table.actuator, group, process),
        (Endpoint::Info, "") => Some(json!({})),
        (Endpoint::Gateway, "routes") => Some(table.routes.all.iter().map(describe).collect()),
        (Endpoint::Gateway, rest) => rest.strip_prefix("routes/").and_then(|id| {
            let id = percent_decode_str(id).decode_utf8_lossy();
            table.routes.all.iter().find(|route| route.id == id).map(describe)
        }),
        _ => None,
    };
    let document = document.ok_or(Failure::NoRoute)?;
    let mut response = typed("application/json", document.to_string());
    if ["OUT_OF_SERVICE", "DOWN"].iter().any(|status| document["status"] == *status) {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    Ok(response)
}

/// Unlike Spring's, it stays up without Redis, since the limits go on working.
fn health(actuator: &Actuator, group: &str, process: &Process) -> Option<Value> {
    let liveness = if process.liveness.problem().is_some() { "DOWN" } else { "UP" };
    let readiness = if process.is_draining() { "OUT_OF_SERVICE" } else { liveness };
    match group {
        "" if actuator.shows_components => {
            let details = store_health(process);
            let mut store = json!({"status": if details["fault"].is_null() { "UP" } else { "DEGRADED" }});
            if actuator.shows_details {
                store["details"] = details;
            }
            Some(json!({"status": readiness, "components": {process.store_watch.kind(): store}}))
        }
        "" => Some(json!({"status": readiness})),
        "readiness" if actuator.has_probes => Some(json!({"status": readiness})),
        "liveness" if actuator.has_probes => Some(json!({"status": liveness})),
        _ => None,
    }
}

/// Serves `management.server.port` until the current runtime ends, and returns where.
pub(crate) fn serve(address: SocketAddr, process: Arc<Process>) -> io::Result<SocketAddr> {
    listener::spawn(address, process.clone(), move |stream, peer| {
        let (peer, process) = (Peer::new(peer, false), process.clone());
        listener::converse(
            stream,
            service_fn(move |request| on_own_port(request, peer.clone(), process.clone())),
        )
    })
}

async fn on_own_port(
    request: http::Request<Incoming>,
    peer: Rc<Peer>,
    process: Arc<Process>,
) -> Result<Response, Infallible> {
    let table = process.table.load_full();
    let mut request = match table.arrive(request.map(|_| Body::default()), &peer) {
        Ok(request) => request,
        Err(failure) => return Ok(failure.page("", &new_request_id())),
    };
    let admitted = admit(&mut request, &table).await;
    let response = admitted.and_then(|()| answer(&request, &process, &table));
    Ok(response.unwrap_or_else(|stop| stop.into_response(&request)))
}

async fn admit(request: &mut Request, table: &Table) -> Result<(), Stop> {
    table.actuator.find(request.path()).ok_or(Failure::NoRoute)?;
    let is_protected = !table.actuator.is_health(request);
    let identified = match table.authentication.as_ref().filter(|_| is_protected || !table.access.is_empty())
    {
        Some(authentication) => authentication.identify(request, &table.client).await?,
        None => Ok(()),
    };
    table.judge_caller(request, is_protected).0.enforce(identified)
}

fn typed(content_type: &'static str, text: String) -> Response {
    let mut response = Response::new(text.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn describe(route: &Route) -> Value {
    let mut document = json!({
        "predicate": route.conditions.texts.join(" && "),
        "route_id": route.id,
        "filters": route.filter_names,
        "uri": route.uri,
        "order": route.order,
    });
    if !route.metadata.is_empty() {
        document["metadata"] = route.metadata.iter().cloned().collect();
    }
    document
}
