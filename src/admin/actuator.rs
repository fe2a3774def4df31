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
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::listener;
use super::overview::{Store, StoreStatus};
use crate::message::{Body, Failure, Peer, Request, Response, Stop, new_request_id};
use crate::node::metrics::render_metrics;
use crate::node::process::Process;
use crate::routing::route::Route;
use crate::routing::table::{Actuator, Endpoint, Table};
use crate::telemetry::stats::exposition::METRICS_TYPE;

#[derive(Serialize)]
struct Health {
    status: HealthStatus,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    components: IndexMap<&'static str, Component>,
}

#[derive(Serialize)]
struct Component {
    status: HealthStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Store>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum HealthStatus {
    Up,
    Degraded,
    OutOfService,
    Down,
}

#[derive(Serialize)]
struct Info {}

#[derive(Serialize)]
struct GatewayRoute<'r> {
    predicate: String,
    route_id: &'r str,
    filters: &'r [String],
    uri: &'r str,
    order: i32,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    metadata: IndexMap<&'r String, &'r String>,
}

/// Answers a request to the actuator whose caller has passed the access rules.
pub(crate) fn answer(request: &Request, process: &Process, table: &Table) -> Result<Response, Stop> {
    let (endpoint, rest) = table.actuator.find(request.path()).ok_or(Failure::NoRoute)?;
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return Err(Failure::MethodNotAllowed.into());
    }
    let response = match (endpoint, rest) {
        (Endpoint::Prometheus, "") => Some(response_of(METRICS_TYPE, render_metrics(process))),
        (Endpoint::Health, group) => health(&table.actuator, group, process).map(|health| {
            let mut response = json_response(&health);
            if health.status != HealthStatus::Up {
                *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
            }
            response
        }),
        (Endpoint::Info, "") => Some(json_response(&Info {})),
        (Endpoint::Gateway, "routes") => {
            Some(json_response(&Vec::from_iter(table.routes.all.iter().map(describe))))
        }
        (Endpoint::Gateway, rest) => rest.strip_prefix("routes/").and_then(|id| {
            let id = percent_decode_str(id).decode_utf8_lossy();
            table.routes.all.iter().find(|route| route.id == id).map(|route| json_response(&describe(route)))
        }),
        _ => None,
    };
    Ok(response.ok_or(Failure::NoRoute)?)
}

/// Unlike in Spring, health stays up without Redis, since the limits go on working.
fn health(actuator: &Actuator, group: &str, process: &Process) -> Option<Health> {
    let liveness = if process.liveness.problem().is_some() { HealthStatus::Down } else { HealthStatus::Up };
    let readiness = if process.is_draining() { HealthStatus::OutOfService } else { liveness };
    let status = match group {
        "" => readiness,
        "readiness" if actuator.has_probes => readiness,
        "liveness" if actuator.has_probes => liveness,
        _ => return None,
    };
    let store = (group.is_empty() && actuator.shows_components).then(|| {
        let store = Store::of(process);
        let status = match store.status {
            StoreStatus::Up => HealthStatus::Up,
            StoreStatus::Degraded => HealthStatus::Degraded,
        };
        (process.store_watch.kind(), Component { status, details: actuator.shows_details.then_some(store) })
    });
    Some(Health { status, components: store.into_iter().collect() })
}

/// Serves `management.server.port` until the current runtime ends, and returns the address that it listens on.
pub(crate) fn serve(address: SocketAddr, process: Arc<Process>) -> io::Result<SocketAddr> {
    listener::spawn(address, process.clone(), move |stream, peer| {
        let (peer, process) = (Peer::new(peer, false), process.clone());
        listener::serve_connection(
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

fn response_of(content_type: &'static str, text: String) -> Response {
    let mut response = Response::new(text.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn json_response(body: &impl Serialize) -> Response {
    response_of("application/json", serde_json::to_string(body).unwrap_or_default())
}

fn describe(route: &Route) -> GatewayRoute<'_> {
    GatewayRoute {
        predicate: route.conditions.texts.join(" && "),
        route_id: &route.id,
        filters: &route.filter_names,
        uri: &route.uri,
        order: route.order,
        metadata: route.metadata.iter().map(|(name, value)| (name, value)).collect(),
    }
}
