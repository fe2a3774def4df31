//! Spring Boot's endpoints.

use serde_json::json;

use super::*;

const ALL: &str =
    "management.endpoints.web.exposure.include: '*'\nmanagement.endpoint.gateway.access: read-only\n";
const CATCH_ALL: &str = "spring.cloud.gateway.routes: [{id: all, uri: 'no://op', predicates: [Path=/**], filters: [SetStatus=202]}]\n";

fn statuses<const N: usize>(port: u16, targets: [&str; N]) -> [u16; N] {
    targets.map(|target| Call::new(port, "GET", target).status())
}

#[test]
fn with_no_management_key_only_health_is_served_and_routes_come_first() {
    let gateway = Tollgate::start("");
    assert_eq!(gateway.get("/actuator/health").send().json(), json!({"status": "UP"}));
    let targets = ["/actuator/health/readiness", "/actuator/prometheus", "/actuator/gateway/routes"];
    assert_eq!(statuses(gateway.port, targets), [200, 404, 404]);
    let gateway = Tollgate::start(CATCH_ALL);
    assert_eq!(gateway.get("/actuator/health").status(), 202);
}

#[test]
fn exposed_endpoints_come_before_routes_and_are_read_only() {
    let gateway =
        Tollgate::start(&format!("{ALL}{CATCH_ALL}management.endpoint.health.show-details: always"));
    assert_eq!(
        statuses(gateway.port, ["/actuator/env", "/actuator/healthy", "/actuator/gateway/routes/x"]),
        [202, 202, 404]
    );
    let route = json!({"predicate": "Path=/**", "route_id": "all", "filters": ["SetStatus"], "uri": "no://op", "order": 0});
    assert_eq!(gateway.get("/actuator/gateway/routes/all").send().json(), route);
    assert_eq!(gateway.get("/actuator/gateway/routes").send().json(), json!([route]));
    assert_eq!(gateway.call("POST", "/actuator/gateway/refresh").status(), 405);
    assert!(gateway.get("/actuator/prometheus").send().body.contains(r#"status="ACCEPTED"} 2"#));
    assert_eq!(gateway.get("/actuator/health").send().json()["components"]["memory"]["details"]["nodes"], 1);
}

#[test]
fn endpoints_can_be_moved_excluded_and_switched_off() {
    let gateway = Tollgate::start(
        "management.endpoints.web: {base-path: /, path-mapping.health: up, exposure: {include: '*', exclude: info}}
management.endpoint.prometheus.access: none",
    );
    let targets = ["/up", "/up/liveness", "/actuator/health", "/info", "/prometheus", "/gateway/routes"];
    assert_eq!(statuses(gateway.port, targets), [200, 200, 404, 404, 404, 404]);
}

#[test]
fn a_management_port_takes_them_off_the_proxy_port() {
    let gateway =
        Tollgate::start(&format!("{ALL}{CATCH_ALL}management.server: {{port: 0, address: 127.0.0.1}}"));
    let targets = ["/actuator/health", "/actuator/prometheus", "/elsewhere"];
    assert_eq!(statuses(logged_port(&gateway, "the management port is at"), targets), [200, 200, 404]);
    assert_eq!(statuses(gateway.port, targets), [202, 202, 202]);
}

#[test]
fn where_routes_need_a_token_so_does_everything_but_health() {
    let gateway = Tollgate::start(&format!(
        "{ALL}tollgate: {{jwt.secret: {}, public-paths: [/actuator/info]}}",
        "0123456789abcdef".repeat(2)
    ));
    let targets = ["/actuator/health", "/actuator/info", "/actuator/prometheus", "/actuator/gateway/routes"];
    assert_eq!(statuses(gateway.port, targets), [200, 200, 401, 401]);
}
