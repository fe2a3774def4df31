//! A key resolver that reads the body: one search a minute for each set of words.
//!
//! `cargo run --example key_resolver -- run`, then `curl -i -d 'red shoes' 127.0.0.1:8080/search` twice.

use std::collections::BTreeSet;

use tollgate::{Gateway, KeyResolver, Request, RequestRateLimiter, Route, Stop, async_trait};

struct Words;

#[async_trait(?Send)]
impl KeyResolver for Words {
    async fn resolve(&self, request: &mut Request) -> Result<Option<String>, Stop> {
        let text = String::from_utf8_lossy(&request.buffer_body().await?).to_lowercase();
        let words: BTreeSet<_> = text.split_whitespace().collect();
        Ok((!words.is_empty()).then(|| Vec::from_iter(words).join(" ")))
    }
}

fn main() -> std::process::ExitCode {
    let limiter = RequestRateLimiter::new(1, 60).requested_tokens(60).key_resolver(Words);
    let route = Route::new("search", "no://op").path("/search").limit(limiter);
    Gateway::new().listen(([127, 0, 0, 1], 8080)).route(route).main()
}
