//! A predicate that sends old versions of an app to a route of their own.
//!
//! `cargo run --example predicate -- run`, then `curl -i -H 'App-Version: 1.9' 127.0.0.1:8080/`.

use tollgate::{Gateway, Predicate, Request, Route};

struct OlderThan(u32);

impl Predicate for OlderThan {
    fn test(&self, request: &Request) -> bool {
        let major = request.header("app-version").and_then(|version| version.split('.').next()?.parse().ok());
        major.is_some_and(|major: u32| major < self.0)
    }
}

fn main() -> std::process::ExitCode {
    Gateway::new()
        .listen(([127, 0, 0, 1], 8080))
        .route(
            Route::new("old", "no://op")
                .predicate(OlderThan(2))
                .apply("Respond=426, text/plain, Please update"),
        )
        .route(Route::new("current", "no://op").path("/**"))
        .main()
}
