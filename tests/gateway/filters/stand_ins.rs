//! What stands in for Java code, and that none of it is dropped unnoticed.

use serde_json::json;

use super::*;

const WITH_BEANS: &str = "spring.cloud.gateway.routes:
  - id: a
    uri: no://op
    predicates: [Path=/a]
    filters:
      - Audit
      - TokenCheck
      - {name: RequestRateLimiter, args: {key-resolver: '#{@tenantResolver}', rate-limiter: '#{@planLimiter}'}}
  - id: b
    uri: no://op
    predicates: [Path=/b]
    filters:
      - Audit
      - {name: RequestRateLimiter, args: {redis-rate-limiter.replenishRate: 1}}
";

#[test]
fn one_pasted_block_declares_every_missing_name() {
    let folder =
        Folder::with(&(secret_yaml() + WITH_BEANS + "tollgate.key-resolvers: {one: '{ip}', two: '{path}'}"));
    let output = folder.run(&["check"]);
    assert!(output.code == 1 && output.stdout.contains("GlobalFilter"), "{}", output.stdout);
    assert_eq!(output.stdout.matches("the filter Audit is Java code").count(), 1, "{}", output.stdout);
    assert!(output.stdout.contains("application.yml:7") && output.stdout.contains("also: line 14"));
    let block = &output.stdout[output.stdout.find("\ntollgate:\n").unwrap()..];
    assert!(block.contains("TokenCheck: [Jwt]") && block.contains("Audit: []"), "{block}");
    folder.write("beans.yml", block);
    let output = folder.run(&["check", "-c", "application.yml", "-c", "beans.yml"]);
    assert_eq!(output.code, 0, "{}", output.stdout);
}

#[test]
fn a_missing_bean_stops_the_gateway_even_where_broken_routes_are_dropped() {
    let output =
        Folder::with(&format!("{WITH_BEANS}spring.cloud.gateway.fail-on-route-definition-error: false"))
            .run(&["run"]);
    assert!(output.code == 1 && output.stderr.contains("TokenCheck"), "{}", output.stderr);
}

#[test]
fn default_filters_are_checked_before_there_are_routes() {
    assert_check("spring.cloud.gateway.default-filters: [AuthFilter]", 1, &["AuthFilter is Java code"]);
}

#[test]
fn a_stand_in_runs_in_its_filters_place() {
    let upstream = Upstream::start();
    let filters = "'AddRequestHeader=X-Order,1', Auth, Audit, Cut=2, 'AddRequestHeader=X-Order,3'";
    let stand_ins = "tollgate.filters: {Auth: [Jwt, 'AddRequestHeader=X-Order,{jwt.sub}'], Audit: [], Cut: [StripPrefix]}";
    let gateway = Tollgate::start(&(routes(&upstream, &[("a", filters)]) + &secret_yaml() + stand_ins));
    let seen = claiming(gateway.get("/a/b/c"), &json!({"sub": "2"})).send().json();
    assert_eq!([&seen["target"], &seen["headers"]["x-order"]], ["/c", "1 | 2 | 3"]);
}

#[test]
fn a_limiter_without_numbers_takes_those_of_springs_own_bean() {
    let route = idle_route("RequestRateLimiter") + "tollgate.default-key-resolver: '{ip}'\n";
    assert_check(&route, 1, &["replenishRate", "tollgate.limits.redisRateLimiter"]);
    let gateway = Tollgate::start(&(route + "tollgate.limits.redisRateLimiter.rate: 2/day"));
    assert_eq!(gateway.get("/").statuses(3), [200, 200, 429]);
}

#[test]
fn only_plain_resolver_names_are_guessed() {
    let limiter = |bean| {
        let arguments = format!("key-resolver: '#{{@{bean}}}', redis-rate-limiter.replenishRate: 1");
        idle_route(&format!("{{name: RequestRateLimiter, args: {{{arguments}}}}}"))
    };
    assert_check(&limiter("ipKeyResolver"), 0, &["is taken to mean the client address"]);
    assert_check(&limiter("ipAndUserKeyResolver"), 1, &["ipAndUserKeyResolver is Java code"]);
}

#[test]
fn signs_of_java_authentication_stop_the_gateway_until_it_is_replaced_or_given_up() {
    for sign in [
        "spring.security.user.name",
        "spring.security.oauth2.resourceserver.jwt.secret-key",
        "sa-token.token-name",
        "shop.jwt.secret",
        "spring.cloud.gateway.jwt-secret",
    ] {
        let file = |filters: &str, more: &str| format!("{}{sign}: hidden\n{more}", idle_route(filters));
        let output = Folder::with(&file("", "")).run(&["run"]);
        assert!(output.code == 1 && output.stderr.contains(sign), "{sign}: {}", output.stderr);
        assert!(!output.stderr.contains("hidden"), "{}", output.stderr);
        assert_check(&file("", "tollgate.public-paths: [/login]"), 1, &[sign]);
        assert_check(&file("", "tollgate.public-paths: ['/**']"), 0, &[]);
        assert_check(&file("", &secret_yaml()), 0, &["every route needs a valid token"]);
        assert_check(&file("'ForwardAuth=http://127.0.0.1:1'", ""), 0, &[]);
    }
}

#[test]
fn check_names_the_routes_that_forward_auth_leaves_open() {
    let yaml = routes(&Upstream::start(), &[("a", "'ForwardAuth=http://127.0.0.1:1'"), ("b", "")]);
    assert_check(&yaml, 0, &["no ForwardAuth: b\n"]);
}

#[test]
fn login_and_sessions_are_refused_by_name() {
    let yaml =
        idle_route("TokenRelay, SaveSession") + "spring.security.oauth2.client.registration.a.client-id: a";
    assert_check(
        &yaml,
        1,
        &["TokenRelay needs OAuth2 login", "SaveSession needs sessions", "is not offered"],
    );
}

#[test]
fn a_forgotten_dash_never_drops_a_filter() {
    let route = "spring.cloud.gateway.routes:
  - uri: no://op
    predicates: [Path=/**]
    filters:
      name: Respond
      args: {status: 403}
";
    assert_check(route, 1, &["application.yml:5", "filters takes a list", "dash"]);
    assert_check(
        &(idle_route("") + "spring.cloud.gateway.default-filters: {name: Jwt}"),
        1,
        &["takes a list"],
    );
    let lenient =
        Tollgate::start(&format!("{route}spring.cloud.gateway.fail-on-route-definition-error: false"));
    assert_eq!(lenient.get("/").status(), 403);
}

#[test]
fn settings_that_spring_ignores_are_explained() {
    let filters = "'AddResponseHeader=Cache-Control, no-cache, no-store', \
                   {name: CircuitBreaker, args: {name: b, slidingWindowSize: 5, minimumNumberOfCalls: 2}}";
    let yaml = idle_route(filters) + "spring.cloud.gateway.filter: [{name: Retry, args: {retries: 1}}]";
    let parts =
        ["ignores the rest", "resilience4j.circuitbreaker.instances.b", "default-filters", "warnings: 3"];
    assert_check(&yaml, 0, &parts);
}

#[test]
fn hystrix_falls_back_to_a_route_in_its_controllers_place() {
    let broken = format!(
        "spring.cloud.circuitbreaker.resilience4j.disable-time-limiter: true
spring.cloud.gateway.routes:
  - uri: http://127.0.0.1:{}
    predicates: [Path=/a]
    filters: [{{name: Hystrix, args: {{name: a, fallbackUri: 'forward:/sorry'}}}}]
",
        free_port()
    );
    assert_check(&broken, 0, &["Hystrix is read as CircuitBreaker", "no route serves forward:/sorry"]);
    assert_eq!(Tollgate::start(&broken).get("/a").status(), 503);
    let sorry = r#"  - uri: no://op
    predicates: [Path=/sorry]
    filters: [{name: Respond, args: {content-type: application/json, body: '{"sorry": "{query.name}"}'}}]"#;
    let reply = Tollgate::start(&(broken + sorry)).get("/a?name=%22ann%22").send();
    assert_eq!((reply.status, reply.json()), (200, json!({"sorry": "\"ann\""})));
}
