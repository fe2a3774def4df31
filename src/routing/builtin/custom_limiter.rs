//! Rate limiters that users write in Rust.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderName, HeaderValue};

use crate::filter::{Filter, Next};
use crate::key::Key;
use crate::limit::Definition;
use crate::limit::fields::response::{TOO_MANY, add_retry_after};
use crate::message::{Request, Response, Stop, empty_response};

/// Decides whether a key may make a request, in place of the built-in token bucket.
#[async_trait(?Send)]
pub trait RateLimiter: Send + Sync + 'static {
    /// Called once for each client request, however often it is retried.
    async fn check(&self, route_id: &str, key: &str) -> Verdict;
}

/// A [`RateLimiter`]'s answer.
#[derive(Debug, Clone)]
pub struct Verdict {
    allowed: bool,
    retry_after: Option<Duration>,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Verdict {
    /// The request passes.
    pub fn allow() -> Self {
        Self { allowed: true, retry_after: None, headers: Vec::new() }
    }

    /// The request is refused, and what it paid to other limits is given back.
    pub fn refuse() -> Self {
        Self { allowed: false, ..Self::allow() }
    }

    /// When a refused client should try again.
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Adds a header to the response, whether or not the request passes.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }
}

pub(super) struct CustomLimiter {
    limiter: Arc<dyn RateLimiter>,
    key: Key,
    definition: Definition,
}

/// The addresses of the limiters that have let this request pass.
#[derive(Clone, Default)]
struct Consulted(Vec<usize>);

impl CustomLimiter {
    pub(super) fn new(limiter: Arc<dyn RateLimiter>, mut definition: Definition) -> Option<Self> {
        Some(Self { limiter, key: definition.key.template.take()?, definition })
    }

    async fn admit(&self, request: &mut Request, route: &str) -> Result<(), Stop> {
        let Some(key) = self.key.resolve(request, route).await? else {
            return self.definition.key.status_if_empty().map_or(Ok(()), |status| Err(Stop::status(status)));
        };
        let verdict = self.limiter.check(route, &key).await;
        request.reply_headers_mut().extend(verdict.headers);
        if verdict.allowed {
            return Ok(());
        }
        let status = self.definition.response.status();
        let wait = verdict.retry_after.map(|wait| wait.as_secs_f64().ceil() as u64);
        let mut response = match &self.definition.response.page {
            Some(page) => page.render(status, request, route, (wait.or(Some(0)), TOO_MANY)).await,
            None => empty_response(status),
        };
        add_retry_after(&mut response, request, wait);
        Err(Stop::refusal(response, TOO_MANY))
    }
}

#[async_trait(?Send)]
impl Filter for CustomLimiter {
    async fn filter(&self, request: &mut Request, next: Next<'_>) -> Result<Response, Stop> {
        let (address, consulted) =
            (std::ptr::from_ref(self).addr(), request.extensions_mut().get_or_insert_default::<Consulted>());
        if !consulted.0.contains(&address) {
            consulted.0.push(address);
            if self.definition.conditions.hold_for(request) {
                self.admit(request, next.route_id()).await.inspect_err(|_| next.refund())?;
            }
        }
        next.run(request).await
    }
}
