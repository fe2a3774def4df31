//! A tower layer that paces outbound calls.

use std::error::Error;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tower_layer::Layer;
use tower_service::Service;

use crate::Limiter;

/// Makes each call of a service wait for a token. A call that is refused fails with [`Refused`](crate::Refused).
///
/// The limiter's [`max_wait`](Limiter::max_wait) bounds the wait; zero makes it refuse at once.
#[derive(Debug, Clone)]
pub struct LimitLayer<K> {
    limiter: Limiter,
    key: K,
}

impl<K> LimitLayer<K> {
    /// `key` picks the bucket for a request.
    pub fn new(limiter: Limiter, key: K) -> Self {
        Self { limiter, key }
    }
}

impl<S, K: Clone> Layer<S> for LimitLayer<K> {
    type Service = LimitService<S, K>;

    fn layer(&self, inner: S) -> Self::Service {
        LimitService { inner, layer: self.clone() }
    }
}

/// A service behind a [`LimitLayer`].
#[derive(Debug, Clone)]
pub struct LimitService<S, K> {
    inner: S,
    layer: LimitLayer<K>,
}

impl<S, K, Request> Service<Request> for LimitService<S, K>
where
    S: Service<Request, Future: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Clone + Send + 'static,
    K: Fn(&Request) -> String,
    Request: Send + 'static,
{
    type Response = S::Response;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<S::Response, Self::Error>>;

    /// The inner service is readied after the wait, so that a queued call holds none of its capacity.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let key = (self.layer.key)(&request);
        let (limiter, mut inner) = (self.layer.limiter.clone(), self.inner.clone());
        Box::pin(async move {
            let _permit = limiter.acquire(&key, 1).await?;
            std::future::poll_fn(|context| inner.poll_ready(context).map_err(Into::into)).await?;
            inner.call(request).await.map_err(Into::into)
        })
    }
}
