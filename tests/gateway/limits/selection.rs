//! Which limits and which numbers a request meets.

use super::with_limits;
use crate::support::*;

#[test]
fn a_refusal_costs_nothing_on_other_limits() {
    let limits = "user: {key: '{route}{header.user}', rate: 5/day}, org: {key: '{route}', rate: 10/day}";
    let filters = [("adjacent", "'Limit=org,user'"), ("apart", "Limit=org, StripPrefix=1, Limit=user")];
    with_limits(limits, &filters, |gateway, _| {
        for path in ["/adjacent", "/apart"] {
            let passes = |user, count| gateway.get(path).header("user", user).passes(count);
            assert_eq!([passes("a", 8), passes("b", 5), passes("c", 1)], [5, 5, 0], "{path}");
        }
    });
}

#[test]
fn adjacent_limits_share_one_call_to_redis() {
    let (redis, upstream) = (Redis::start(), Upstream::start());
    let limits = "tollgate.limits: {a: {rate: 999/day}, b: {rate: 999/day}, c: {rate: 999/day, algorithm: sliding-window}}";
    let gateway = Tollgate::start(
        &[&redis_yaml(&redis), &routes(&upstream, &[("a", "'Limit=a,b', Limit=c")]), limits].concat(),
    );
    let before = redis.script_calls();
    assert_eq!(gateway.get("/a").passes(50), 50);
    assert!((50..100).contains(&(redis.script_calls() - before)));
}

#[test]
fn plans_and_overrides_bring_their_own_numbers() {
    let limit = "api: {key: '{header.key}', rate: 2/day, plan: '{header.plan}', plans: {gold: {rate: 10/day}}, \
                 overrides: {partner-7: {rate: 4/day}, 10.0.0.1: unlimited}}";
    with_limits(limit, &[("a", "Limit=api")], |gateway, _| {
        let callers = [("a", "free"), ("b", "gold"), ("partner-7", "gold"), ("10.0.0.1", "free")];
        assert_eq!(
            callers.map(|(key, plan)| gateway.get("/a").header("key", key).header("plan", plan).passes(12)),
            [2, 10, 4, 12]
        );
        assert_eq!(
            gateway.get("/a").header("key", "b").header("plan", "free").status(),
            429,
            "a change of plan resets nothing"
        );
    });
}

#[test]
fn when_and_unless_see_the_request_as_it_arrived() {
    let limit = "writes: {rate: 1/s, burst: 0, when: [Method=POST, Path=/a/orders], unless: ['Header=x-staff', 'Query=dry']}";
    with_limits(limit, &[("a", "StripPrefix=1, Limit=writes")], |gateway, _| {
        let post = |target| gateway.call("POST", target);
        let calls = [
            post("/a/orders"),
            post("/a/other"),
            gateway.get("/a/orders"),
            post("/a/orders?dry"),
            post("/a/orders").header("x-staff", "1"),
        ];
        assert_eq!(calls.map(|call| call.status()), [429, 200, 200, 200, 200]);
    });
}

#[test]
fn a_second_file_adds_a_limit_and_a_json_refusal_to_springs() {
    let (upstream, spring) = (
        Upstream::start(),
        "{name: RequestRateLimiter, args: {redis-rate-limiter: {replenishRate: 1, burstCapacity: 0}}}",
    );
    let folder = Folder::with(&routes(&upstream, &[("spring", spring), ("open", "")]));
    folder.write(
        "more.yml",
        "tollgate:
  default-key-resolver: '{ip}'
  default-filters: [Limit=all]
  limits.all: {rate: 2/day}
  request-rate-limiter: {response: {content-type: application/json, body: '{\"code\": 429}'}, unless: [Method=HEAD]}",
    );
    let gateway =
        Tollgate::start_in(folder, |command| _ = command.args(["-c", "application.yml", "-c", "more.yml"]));
    assert_eq!(gateway.get("/spring").send().json()["code"], 429);
    assert_eq!(gateway.call("HEAD", "/spring").status(), 200);
    assert_eq!(gateway.get("/open").statuses(2), [200, 429]);
}

#[test]
fn limiter_beans_and_bucket4j_run_on_the_same_engine() {
    let filter = |arguments: &str| {
        format!("{{name: RequestRateLimiter, args: {{key-resolver: '#{{@ipKeyResolver}}', {arguments}}}}}")
    };
    let bean = filter("rate-limiter: '#{@slow}'");
    let overridden = filter("rate-limiter: '#{@slow}', redis-rate-limiter.burstCapacity: 4");
    let bucket4j = filter("bucket4j-rate-limiter: {capacity: 3, refillPeriod: 1h, refillStyle: INTERVALLY}");
    with_limits(
        "slow: {rate: 1/day, burst: 2}",
        &[("a", &bean), ("b", &overridden), ("c", &bucket4j)],
        |gateway, _| {
            assert_eq!(["/a", "/b", "/c"].map(|path| gateway.get(path).passes(6)), [2, 4, 3]);
            assert_eq!(gateway.get("/c").send().header("x-ratelimit-remaining"), "0");
        },
    );
}

#[test]
fn a_request_on_a_small_plan_does_not_renew_a_large_plans_bucket() {
    let limit = "api: {rate: 100/s, burst: 1, plan: '{header.plan}', plans: {gold: {rate: 1/day, burst: 5}}}";
    with_limits(limit, &[("a", "Limit=api")], |gateway, _| {
        let gold = gateway.get("/a").header("plan", "gold");
        assert_eq!((gold.passes(4), gateway.get("/a").status()), (4, 200));
        // The small plan's bucket is full again after 10 ms.
        let_time_pass(std::time::Duration::from_millis(50));
        assert_eq!(gold.passes(5), 0);
    });
}
