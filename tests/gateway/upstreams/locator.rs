//! `discovery.locator`, over services that the file lists.

use super::*;

fn locating(upstream: &Upstream, locator: &str) -> String {
    let instances = format!("[{{uri: '{}'}}]", upstream.url());
    format!(
        "spring.cloud.discovery.client.simple.instances: {{Orders: {instances}, internal: {instances}}}
spring.cloud.gateway.discovery.locator:
  enabled: true
{locator}"
    )
}

#[test]
fn each_service_gets_a_route_under_its_name() {
    let upstream = Upstream::start();
    let gateway = Tollgate::start(&locating(&upstream, ""));
    assert_eq!(gateway.get("/Orders/7?a=b").send().json()["target"], "/7?a=b");
    assert_eq!(["/internal", "/orders/7"].map(|path| gateway.get(path).status()), [200, 404]);
}

#[test]
fn expressions_choose_the_services_and_shape_their_routes() {
    let upstream = Upstream::start();
    let locator = r#"  lower-case-service-id: true
  include-expression: serviceId.startsWith('Or')
  predicates: [{name: Path, args.pattern: "'/api/' + serviceId + '/**'"}]
  filters: [StripPrefix=2]
tollgate.default-filters: [Limit=twice]
"#;
    let gateway = Tollgate::start(&(locating(&upstream, locator) + TWICE));
    assert_eq!(gateway.get("/api/orders/7").send().json()["target"], "/7");
    assert_eq!(gateway.get("/api/orders").statuses(2), [200, 429]);
    assert_eq!(gateway.get("/api/internal").status(), 404);
}

#[test]
fn an_expression_that_needs_java_is_an_error() {
    let output =
        Folder::with(&locating(&Upstream::start(), "  url-expression: uri.toString()")).run(&["check"]);
    assert_eq!(output.code, 1);
    assert!((output.stdout + &output.stderr).contains("it needs Java"));
}
