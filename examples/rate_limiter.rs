//! A rate limiter with a rule of its own: three free trials for each address, ever.
//!
//! `cargo run --example rate_limiter -- run`, then `curl -i 127.0.0.1:8080/trial` four times.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use tollgate::http::HeaderName;
use tollgate::{Gateway, RateLimiter, Request, RequestRateLimiter, Route, Verdict, async_trait};

const MAX_CLIENTS: usize = 100_000;

#[derive(Default)]
struct Trials(Mutex<HashMap<String, u32>>);

#[async_trait(?Send)]
impl RateLimiter for Trials {
    async fn check(&self, _route_id: &str, key: &str) -> Verdict {
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if clients.len() >= MAX_CLIENTS && !clients.contains_key(key) {
            return Verdict::refuse();
        }
        let left = clients.entry(key.into()).or_insert(3);
        let verdict = if *left > 0 { Verdict::allow() } else { Verdict::refuse() };
        *left = left.saturating_sub(1);
        verdict.header(HeaderName::from_static("x-trials-left"), (*left).into())
    }
}

fn main() -> std::process::ExitCode {
    let by_address = |request: &Request| Some(request.client_ip().to_string());
    let limiter = RequestRateLimiter::custom(Trials::default()).key_resolver(by_address);
    let route = Route::new("trial", "no://op").path("/trial").limit(limiter);
    Gateway::new().listen(([127, 0, 0, 1], 8080)).route(route).main()
}
