//! `application.yml` in code: each token may call each path once in 5 s, with bursts of two.
//!
//! `cargo run --example founding -- run`, and add `--set spring.data.redis.host=…` to share the limit.

use tollgate::{Gateway, Request, RequestRateLimiter, Route};

fn main() -> std::process::ExitCode {
    let limiter = RequestRateLimiter::new(1, 10).requested_tokens(5).key_resolver(|request: &Request| {
        let token = request.header("token").map(Into::into).or_else(|| request.query_parameter("token"))?;
        Some(format!("{token}-{}", request.path()))
    });
    Gateway::new()
        .listen(([127, 0, 0, 1], 8080))
        .service("user-api", ["http://127.0.0.1:9001", "http://127.0.0.1:9002"])
        .route(Route::new("user-api", "lb://user-api").path("/user/**").limit(limiter))
        .main()
}
