//! Loading and binding many routes. The time for each route should not grow with their number.

#![allow(missing_docs, reason = "a benchmark")]

use std::hint::black_box;
use std::time::Instant;

use tollgate_config::{Call, Sources};

fn yaml(routes: usize) -> String {
    let route = |at| {
        format!(
            "- id: r{at}\n  uri: ${{upstream}}\n  predicates:\n  - Path=/{at}/**\n  filters:\n  - StripPrefix=1\n  \
             - name: RequestRateLimiter\n    args:\n      redis-rate-limiter.replenishRate: 1\n"
        )
    };
    let head = "upstream: lb://a\nspring.profiles.active: dev\nspring.cloud.gateway.routes:\n".to_owned();
    (0..routes).map(route).fold(head, |file, route| file + &route)
}

/// The same settings as `.properties` lines.
fn properties(yaml: &str) -> String {
    let config = Sources::new().text("app.yml", yaml).load();
    config.root().unread().iter().map(|(value, _)| format!("{}={}\n", value.name(), value.text())).collect()
}

fn bind(name: &str, file: &str) {
    let config = Sources::new().text(name, file).load();
    for route in config.root().get("spring.cloud.gateway.routes").list() {
        black_box([route.get("id").value(), route.get("uri").value()]);
        for item in [route.get("predicates").list(), route.get("filters").list()].concat() {
            black_box(Call::read(&item).map(|call| call.gather()));
        }
    }
    assert!(config.root().get("spring.cloud").unread().is_empty() && !config.has_errors());
}

fn main() {
    for routes in [1000, 10_000, 40_000] {
        let yaml = yaml(routes);
        let files = [("app.properties", properties(&yaml)), ("app.yml", yaml)];
        for (name, file) in files.iter().filter(|(_, file)| file.len() <= 16 << 20) {
            let started = Instant::now();
            bind(name, file);
            println!("{routes} routes from {name}: {:.0?}", started.elapsed());
        }
    }
}
