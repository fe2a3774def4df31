//! A filter that refuses `TRACE` and times everything else. A file refers to it by name.
//!
//! `cargo run --example filter -- run`, then `curl -i 127.0.0.1:8080/`.

use std::time::Instant;

use tollgate::http::{Method, StatusCode};
use tollgate::{Filter, Gateway, Next, Request, Response, Stop, async_trait};

struct Timing;

#[async_trait(?Send)]
impl Filter for Timing {
    async fn filter(&self, request: &mut Request, next: Next<'_>) -> Result<Response, Stop> {
        if request.method() == Method::TRACE {
            return Err(Stop::status(StatusCode::METHOD_NOT_ALLOWED));
        }
        let started = Instant::now();
        let mut response = next.run(request).await?;
        if let Ok(timing) = format!("gateway;dur={}", started.elapsed().as_millis()).parse() {
            response.headers_mut().append("server-timing", timing);
        }
        Ok(response)
    }
}

fn main() -> std::process::ExitCode {
    Gateway::new()
        .listen(([127, 0, 0, 1], 8080))
        .filter("Timing", Timing)
        .config_text(
            "spring.cloud.gateway.routes: [{uri: 'no://op', predicates: [Path=/**], filters: [Timing]}]",
        )
        .main()
}
