//! Sending a request on to a service.

mod endpoint;
mod headers;
mod multiplexed;
mod name;
mod pool;
mod service;
mod settings;
mod target;

use http::header::{CONTENT_TYPE, HOST, UPGRADE};
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, StatusCode, Uri, Version};

use self::endpoint::Endpoint;
pub(crate) use self::pool::close_idle_connections;
use self::pool::{Manner, Protocol};
pub(crate) use self::service::{Service, Services};
pub(crate) use self::settings::{ClientSettings, Timeouts};
pub(crate) use self::target::{Destination, Target, without_login};
use crate::filter::Next;
use crate::limiting::{Direction, Pacer};
use crate::message::{Body, Failure, Request, Response, Stop, empty_response};
use crate::route::{Route, Table};

pub(crate) fn is_grpc(request: &Request) -> bool {
    let kind = || request.headers.get(CONTENT_TYPE)?.as_bytes().strip_prefix(b"application/grpc");
    request.version == Version::HTTP_2 && kind().is_some_and(|rest| !rest.starts_with(b"-web"))
}

fn is_websocket(request: &Request) -> bool {
    request.extensions.get::<hyper::upgrade::OnUpgrade>().is_some()
        && request.method == Method::GET
        && request
            .headers
            .get(UPGRADE)
            .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Proxies the request to its route's upstream.
pub(crate) async fn send(request: &mut Request, next: Next<'_>) -> Result<Response, Stop> {
    let protocol = match request {
        _ if is_grpc(request) => Protocol::Grpc,
        _ if is_websocket(request) => Protocol::WebSocket,
        _ => Protocol::Http,
    };
    let body = Pacer::pace(request.ledger.pacers(Direction::Upload), request.body.copy_or_take());
    let (request, client, replaced) = (&*request, &next.table.client, request.course.url.as_deref());
    let own_destination = replaced.map(|url| Destination::of_url(url, next.table)).transpose()?;
    let destination = match (&own_destination, &next.route.target) {
        (None, Target::Sockets(_)) if request.method != Method::GET => {
            return Err(Failure::MethodNotAllowed.into());
        }
        (None, Target::Sockets(_)) if protocol != Protocol::WebSocket => {
            return Err(Failure::BadRequest("this route serves only WebSockets").into());
        }
        (Some(destination), _) | (None, Target::Proxy(destination) | Target::Sockets(destination)) => {
            destination
        }
        (None, Target::Forward(_) | Target::Nothing) => return Ok(empty_response(StatusCode::OK)),
    };
    let manner = Manner {
        protocol,
        is_idempotent: request.method.is_idempotent(),
        connect_timeout: next.route.timeouts.connect,
    };
    let length = body.length();
    let head = |endpoint: &Endpoint| {
        let mut head = http::Request::new(());
        *head.method_mut() = request.method.clone();
        *head.uri_mut() = replaced.map_or_else(|| request.target().clone(), target_of).into();
        *head.headers_mut() = headers::outgoing(request, endpoint, client, protocol, length);
        head
    };
    let sending = destination.send(client, manner, body, head);
    let mut response = match next.route.timeouts.response {
        Some(limit) => {
            tokio::time::timeout(limit, Box::pin(sending)).await.map_err(|_| Failure::ResponseTimeout)??
        }
        None => sending.await?,
    };
    match response.status() {
        StatusCode::SWITCHING_PROTOCOLS if protocol != Protocol::WebSocket => {
            return Err(Failure::Broken.into());
        }
        StatusCode::SWITCHING_PROTOCOLS => {}
        _ => headers::remove_hop_by_hop(response.headers_mut(), client),
    }
    *response.version_mut() = Version::HTTP_11;
    Ok(response)
}

fn target_of(url: &Uri) -> PathAndQuery {
    let target = url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()));
    target.try_into().unwrap_or(PathAndQuery::from_static("/"))
}

/// A GET of the gateway's own, for a key set or an authentication service. The caller bounds the wait.
pub(crate) async fn fetch(
    destination: &Destination,
    url: &Uri,
    headers: HeaderMap,
    table: &Table,
) -> Result<Response, Failure> {
    let manner = Manner {
        protocol: Protocol::Http,
        is_idempotent: true,
        connect_timeout: Timeouts::default().connect,
    };
    let head = |endpoint: &Endpoint| {
        let mut head = http::Request::new(());
        (*head.uri_mut(), *head.headers_mut()) = (target_of(url).into(), headers.clone());
        headers::remove_hop_by_hop(head.headers_mut(), &table.client);
        head.headers_mut().insert(HOST, endpoint.authority.clone());
        head
    };
    let mut response = destination.send(&table.client, manner, Body::default(), head).await?;
    headers::remove_hop_by_hop(response.headers_mut(), &table.client);
    Ok(response)
}

/// Notes where the request would go, in place of sending it.
pub(crate) fn rehearse(request: &mut Request, route: &Route) -> Response {
    let url = |request: &Request| match (&request.course.url, &route.target) {
        (Some(url), _) => Some(without_login(&url.to_string())),
        (None, Target::Proxy(destination) | Target::Sockets(destination)) => {
            let origin = destination.to_string();
            let origin = if matches!(route.target, Target::Sockets(_)) {
                origin.replacen("http", "ws", usize::from(origin.starts_with("http")))
            } else {
                origin
            };
            Some(format!("{origin}{}", request.target()))
        }
        _ => None,
    };
    let upstream =
        request.rehearsal.as_ref().filter(|rehearsal| !rehearsal.enforces).and_then(|_| url(request));
    let Some(rehearsal) = &mut request.rehearsal else { return Response::default() };
    rehearsal.upstream = upstream;
    empty_response(rehearsal.status)
}
