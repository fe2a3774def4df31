//! A connection that begins with `decide` or `settle` moves to a worker, so that no number of decisions can keep an
//! operator or a probe waiting.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONNECTION;
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinError;
use tokio::time::timeout;

use super::Problem;
use super::guard::DECIDING_PATHS;
use super::listener::{REQUEST_TIMEOUT, serve_connection};

const MAX_CONNECTIONS: usize = 10_000;

pub(super) struct Handover {
    service: TowerToHyperService<Router>,
    workers: Vec<Handle>,
    next_worker: Cell<usize>,
    permits: Arc<Semaphore>,
}

impl Handover {
    pub(super) fn new(router: Router, workers: &[Handle]) -> Self {
        let (service, permits) =
            (TowerToHyperService::new(router), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        Self { service, workers: workers.into(), next_worker: Cell::new(0), permits }
    }

    pub(super) async fn serve(self: Rc<Self>, stream: TcpStream) {
        let mut start = [0; 16];
        let Ok(Ok(_)) = timeout(REQUEST_TIMEOUT, stream.peek(&mut start)).await else { return };
        if !DECIDING_PATHS.iter().any(|path| start.strip_prefix(b"POST ") == Some(path.as_bytes())) {
            return serve_connection(stream, self.service.clone()).await;
        }
        let Ok(permit) = self.permits.clone().try_acquire_owned() else {
            let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many connections are deciding");
            let refusal = Router::new().fallback(async || ([(CONNECTION, "close")], problem).into_response());
            return serve_connection(stream, TowerToHyperService::new(refusal)).await;
        };
        let (service, control, stream) = (self.service.clone(), Handle::current(), stream.into_std());
        let service = service_fn(move |request: http::Request<Incoming>| {
            let control = (!DECIDING_PATHS.contains(&request.uri().path())).then(|| control.clone());
            let answer = service.call(request);
            async move {
                let Ok(response) = match control {
                    Some(control) => control.spawn(answer).await?,
                    None => answer.await,
                };
                Ok::<_, JoinError>(response)
            }
        });
        let worker = self.next_worker.replace((self.next_worker.get() + 1) % self.workers.len());
        self.workers[worker].spawn(async move {
            if let Ok(stream) = stream.and_then(TcpStream::from_std) {
                serve_connection(stream, service).await;
            }
            drop(permit);
        });
    }
}
