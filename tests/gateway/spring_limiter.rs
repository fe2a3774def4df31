//! `RequestRateLimiter`, on both stores.

use crate::support::*;

/// Each request costs 1,000 s of refill, so none comes back during a test.
fn limiter(requests: u64, resolver: &str, more: &str) -> String {
    format!(
        "{{name: RequestRateLimiter, args: {{key-resolver: '#{{@{resolver}}}', redis-rate-limiter.replenishRate: 1, \
         redis-rate-limiter.burstCapacity: {}, redis-rate-limiter.requestedTokens: 1000, {more}}}}}",
        requests * 1000
    )
}

const RESOLVERS: &str = "tollgate.key-resolvers: {user: '{header.x-user}', ip: '{ip}'}\n";

#[test]
fn the_founding_example_holds_across_two_processes() {
    let (redis, first, second) =
        (Redis::start_with(&["--requirepass", "root"]), Upstream::start(), Upstream::start());
    let yaml = include_str!("../../examples/application.yml");
    let start = || {
        Tollgate::start_in(Folder::with(yaml), |command| {
            command.env("SPRING_REDIS_PORT", redis.port().to_string()).env("TOLLGATE_REDIS_TIMEOUT", "10s");
            for (position, upstream) in [&first, &second].into_iter().enumerate() {
                command.arg(format!(
                    "--set=spring.cloud.discovery.client.simple.instances.user-api[{position}].uri={}",
                    upstream.url()
                ));
            }
        })
    };
    let nodes = [start(), start()];
    let alice = |node: usize| nodes[node].get("/user/1").header("token", "alice").send();
    let [passed, also_passed, refused] = [alice(0), alice(1), alice(0)];
    assert_eq!([passed.status, also_passed.status, refused.status], [200, 200, 429]);
    let numbers = ["remaining", "replenish-rate", "burst-capacity", "requested-tokens"];
    assert_eq!(numbers.map(|name| passed.header(&format!("x-ratelimit-{name}"))), ["5", "1", "10", "5"]);
    assert_eq!(refused.body, "");
    assert!((1..=5).contains(&refused.header("retry-after").parse().unwrap()));

    assert_eq!(nodes[1].get("/user/1?token=alice").status(), 429);
    assert_eq!(nodes[1].get("/user/2?token=alice").status(), 200);
    assert_eq!(nodes[1].get("/user/1").header("token", "bob").status(), 200);
    assert_eq!(nodes[1].get("/user/1").status(), 403);
    assert!(!first.seen().is_empty() && !second.seen().is_empty());
    assert!(redis.keys().iter().all(|key| key.starts_with("tollgate:")), "{:?}", redis.keys());
}

#[test]
fn three_processes_admit_exactly_the_burst() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let yaml =
        [redis_yaml(&redis), routes(&upstream, &[("a", &limiter(50, "ip", ""))]), RESOLVERS.into()].concat();
    let nodes = [(); 3].map(|()| Tollgate::start(&yaml));
    let statuses = at_once(200, |number| nodes[number % 3].get("/a").status());
    assert_eq!(
        [200, 429].map(|wanted| statuses.iter().filter(|status| **status == wanted).count()),
        [50, 150]
    );
}

#[test]
fn routes_keep_their_buckets_apart() {
    on_both_stores(|store| {
        let (upstream, filter) = (Upstream::start(), limiter(2, "user", ""));
        let gateway = Tollgate::start(
            &[store, &routes(&upstream, &[("a", &filter), ("b", &filter)]), RESOLVERS].concat(),
        );
        for path in ["/a", "/b"] {
            assert_eq!(gateway.get(path).header("x-user", "ann").statuses(3), [200, 200, 429]);
        }
    });
}

#[test]
fn routes_that_name_one_limit_share_it() {
    on_both_stores(|store| {
        let (upstream, limit) =
            (Upstream::start(), "tollgate.limits.api: {key: '{ip}', rate: 1/day, burst: 10}");
        let gateway = Tollgate::start(
            &[store, &routes(&upstream, &[("a", "Limit=api"), ("b", "Limit=api")]), limit].concat(),
        );
        assert_eq!([gateway.get("/a").passes(6), gateway.get("/b").passes(6)], [6, 4]);
    });
}

#[test]
fn a_default_limiter_and_a_routes_own_keep_their_numbers_and_keys() {
    on_both_stores(|store| {
        let (upstream, default) = (
            Upstream::start(),
            format!("spring.cloud.gateway.default-filters: [{}]\n", limiter(5, "ip", "")),
        );
        let gateway = Tollgate::start(
            &[store, &default, &routes(&upstream, &[("a", &limiter(2, "user", ""))]), RESOLVERS].concat(),
        );
        assert_eq!(
            ["ann", "bob", "cy"].map(|user| gateway.get("/a").header("x-user", user).passes(4)),
            [2, 2, 1]
        );
    });
}

#[test]
fn a_large_quota_is_counted_to_the_token() {
    on_both_stores(|store| {
        let (upstream, limit) = (Upstream::start(), "tollgate.limits.day: {rate: 10000000/day}");
        let reply = Tollgate::start(&[store, &routes(&upstream, &[("a", "Limit=day")]), limit].concat())
            .get("/a")
            .send();
        assert_eq!(reply.header("ratelimit"), "\"day\";r=9999999;t=1");
        assert_eq!(reply.header("ratelimit-policy"), "\"day\";q=10000000;w=86400");
    });
}

#[test]
fn statuses_and_empty_keys_follow_the_route_and_then_the_global_settings() {
    let upstream = Upstream::start();
    let [plain, lax, own] = ["", "deny-empty-key: false", "empty-key-status: BAD_REQUEST, status-code: 503"]
        .map(|more| limiter(1, "user", more));
    let global = "spring.cloud.gateway.filter.request-rate-limiter.empty-key-status-code: 401\n\
                  spring.cloud.gateway.redis-rate-limiter.remaining-header: X-Left\n";
    let gateway = Tollgate::start(
        &[global, RESOLVERS, &routes(&upstream, &[("plain", &plain), ("lax", &lax), ("own", &own)])].concat(),
    );
    assert_eq!(
        ["/plain", "/lax", "/lax", "/own"].map(|path| gateway.get(path).status()),
        [401, 200, 200, 400]
    );
    assert_eq!(gateway.get("/own").header("x-user", "ann").statuses(2), [200, 503]);
    assert_eq!(gateway.get("/plain").header("x-user", "ann").send().header("x-left"), "0");
}

#[test]
fn a_flood_on_one_key_hardly_reaches_redis() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let gateway = Tollgate::start(
        &[&redis_yaml(&redis), &routes(&upstream, &[("a", &limiter(1, "ip", ""))]), RESOLVERS].concat(),
    );
    assert_eq!(gateway.get("/a").statuses(2), [200, 429]);
    let (before, started) = (redis.script_calls(), std::time::Instant::now());
    let answers =
        raw(gateway.port, "GET /a HTTP/1.1\r\nHost: a\r\n\r\n".repeat(999) + "GET /a HTTP/1.0\r\n\r\n");
    assert_eq!(answers.matches(" 429 ").count(), 1000);
    assert!(redis.script_calls() - before <= 10 * (1 + started.elapsed().as_secs()));
}

#[test]
fn while_redis_is_frozen_requests_are_limited_locally() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let store = format!("spring.redis.url: redis://127.0.0.1:{}/2\n", redis.port());
    let gateway =
        Tollgate::start(&[&store, &routes(&upstream, &[("a", &limiter(3, "user", ""))]), RESOLVERS].concat());
    assert_eq!(gateway.get("/a").header("x-user", "ann").status(), 200);
    redis.freeze();
    assert_eq!(gateway.get("/a").header("x-user", "bob").statuses(5), [200, 200, 200, 429, 429]);
    gateway.await_log("Redis at");
}
