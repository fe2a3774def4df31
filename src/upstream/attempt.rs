//! Trying a destination's instances, and holding what happens against them.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::ready;
use std::time::Instant;

use compact_str::ToCompactString;
use futures_util::stream;
use http_body::Body as _;
use tollgate_http1::Malformed;

use super::endpoint::Endpoint;
use super::health::Ejection;
use super::outgoing::{Outgoing, Protocol};
use super::pool::Pool;
use super::{Destination, Service};
use crate::message::{Body, Failure, Response};
use crate::telemetry::trace::{Attempt, Timeline};

/// How many instances one request may try.
const MAX_TRIED: usize = 8;
/// How many of them it may break: the request itself could be the cause.
const MAX_BROKEN: usize = 3;

impl Destination {
    /// A request goes on to another instance if it was never sent, or is idempotent and can be sent again.
    pub(super) async fn send(&self, head: &Outgoing<'_>, body: &mut Body) -> Result<Response, Failure> {
        let (mut tried, mut broken, has_moved_on) = (Vec::<Rc<Pool>>::new(), 0, Cell::new(false));
        let mut last_failure = head.client.no_instance();
        loop {
            let is_tried =
                |endpoint: &Endpoint| tried.iter().any(|pool| std::ptr::eq(&*pool.endpoint, endpoint));
            let (pool, service) = match self {
                Self::Fixed(endpoint) => (Pool::of(endpoint, head.client), None),
                Self::Service(service) => {
                    let picked = service.pick(is_tried, |endpoint| Pool::of(endpoint, head.client));
                    picked
                        .map(|(pool, has_others)| (pool, has_others.then_some(service)))
                        .ok_or(last_failure)?
                }
            };
            let has_another = || {
                let is_another = |other: &Endpoint| !std::ptr::eq(other, &*pool.endpoint) && !is_tried(other);
                service.is_some_and(|service| service.has_fit(is_another))
            };
            let (had_moved_on, moves_on) =
                (has_moved_on.get(), || has_another() && !has_moved_on.replace(true));
            let awaits_client = (service.is_some() && body.whole().is_none()).then(|| watch_waits(body));
            let timeouts = TimeoutWatch {
                head,
                pool: &pool,
                service,
                answers: pool.answers.get(),
                awaits_client: awaits_client.as_deref(),
            };
            let mut attempt =
                head.timeline().map(|timeline| Box::new(Timed::begin(timeline, head, &pool.endpoint)));
            let outcome = pool.send(head, body, &moves_on).await;
            std::mem::forget(timeouts);
            if let Some(attempt) = &mut attempt {
                attempt.0.outcome =
                    Some(outcome.as_ref().map(|it| it.status().as_u16()).map_err(Failure::to_compact_string));
            }
            drop(attempt);
            let Some(service) = service else { return outcome };
            last_failure = match outcome {
                Ok(response) => return Ok(judge(response, head, service, &pool)),
                Err(Failure::Broken) => {
                    service.note_failure(&pool.endpoint, head.client.ejection);
                    broken += 1;
                    if !(head.method.is_idempotent()
                        && body.whole().is_some()
                        && broken < MAX_BROKEN
                        && has_another())
                    {
                        return outcome;
                    }
                    Failure::Broken
                }
                Err(Failure::Unreachable) if tried.len() + 1 < MAX_TRIED => Failure::Unreachable,
                Err(_) => return outcome,
            };
            // One that was only slow to connect may yet be the best there is.
            if has_moved_on.get() == had_moved_on {
                tried.push(pool);
            }
        }
    }
}

/// Tells an exchange that a timeout dropped from one whose client left.
struct Timed<'a>(Attempt<'a>, &'a Outgoing<'a>);

impl<'a> Timed<'a> {
    fn begin(timeline: &'a Timeline, head: &'a Outgoing<'a>, endpoint: &Endpoint) -> Self {
        Self(timeline.begin_attempt(head.method.as_str(), endpoint.to_compact_string()), head)
    }
}

impl Drop for Timed<'_> {
    fn drop(&mut self) {
        if self.0.outcome.is_none() && self.1.is_timing_out() {
            self.0.outcome = Some(Err("timeout".into()));
        }
    }
}

/// A timeout drops an exchange from outside.
struct TimeoutWatch<'a> {
    head: &'a Outgoing<'a>,
    pool: &'a Pool,
    service: Option<&'a Arc<Service>>,
    /// The instance's count of answers when the exchange began. If it has grown, only this request is slow.
    answers: u32,
    awaits_client: Option<&'a Cell<bool>>,
}

/// The result says at any time whether the body is waiting for its client.
fn watch_waits(body: &mut Body) -> Rc<Cell<bool>> {
    let (is_waiting, mut inner) = (Rc::new(Cell::new(false)), std::mem::take(body));
    let (shared, length) = (is_waiting.clone(), inner.length());
    let frames = stream::poll_fn(move |context| {
        let frame = Pin::new(&mut inner).poll_frame(context);
        shared.set(frame.is_pending());
        frame
    });
    *body = Body::stream(frames, length);
    is_waiting
}

impl Drop for TimeoutWatch<'_> {
    fn drop(&mut self) {
        let is_excused = self.pool.answers.get() != self.answers || self.awaits_client.is_some_and(Cell::get);
        if let Some(service) = self.service.filter(|_| self.head.is_timing_out() && !is_excused) {
            service.note_failure(&self.pool.endpoint, self.head.client.ejection);
        }
    }
}

/// An exchange is good only once its body has come whole.
fn judge(response: Response, head: &Outgoing<'_>, service: &Arc<Service>, pool: &Rc<Pool>) -> Response {
    pool.answers.update(|answers| answers.wrapping_add(1));
    if response.body().whole().is_some() || head.protocol == Protocol::Grpc {
        note_success(&pool.endpoint);
        return response;
    }
    response.map(|body| judged_at_its_end(body, service.clone(), pool.clone(), head.client.ejection))
}

fn judged_at_its_end(mut body: Body, service: Arc<Service>, pool: Rc<Pool>, ejection: Ejection) -> Body {
    let length = body.length();
    let frames = stream::poll_fn(move |context| {
        let frame = ready!(Pin::new(&mut body).poll_frame(context));
        match &frame {
            Some(Err(error)) if error.is::<io::Error>() || error.is::<Malformed>() => {
                service.note_failure(&pool.endpoint, ejection);
            }
            None => note_success(&pool.endpoint),
            Some(Ok(_)) if body.length() == Some(0) => note_success(&pool.endpoint),
            Some(_) => {}
        }
        frame.into()
    });
    Body::stream(frames, length)
}

fn note_success(endpoint: &Endpoint) {
    if !endpoint.health.is_known_healthy() {
        endpoint.health.note_success(Instant::now());
    }
}
