//! CORS on the answers that the gateway gives itself.

use serde_json::json;

use super::*;

const APP: &str = "https://app.test";

fn start() -> Tollgate {
    let cors = format!(
        "spring.cloud.gateway.globalcors.cors-configurations:
  '[/**]': {{allowedOrigins: '{APP}', allowedMethods: '*', allowedHeaders: '*'}}
tollgate.limits.all.rate: 1/day"
    );
    Tollgate::start(&(idle_route("Limit=all") + &secret_yaml() + &cors))
}

#[test]
fn a_browser_can_read_our_401_and_our_429() {
    let gateway = start();
    let anonymous = gateway.get("/").header("origin", APP);
    let known = claiming(anonymous.clone(), &json!({}));
    let replies = [anonymous.send(), known.send(), known.send()];
    assert_eq!(replies.each_ref().map(|reply| reply.status), [401, 200, 429]);
    assert!(replies.iter().all(|reply| reply.header("access-control-allow-origin") == APP), "{replies:?}");
    let exposed = replies[2].header("access-control-expose-headers");
    assert!(exposed.contains("retry-after") && exposed.contains("ratelimit"), "{exposed}");
}

#[test]
fn a_preflight_needs_no_token_and_costs_nothing() {
    let gateway = start();
    let preflight = |origin| {
        gateway.call("OPTIONS", "/").header("origin", origin).header("access-control-request-method", "PUT")
    };
    assert_eq!(preflight(APP).statuses(2), [200, 200]);
    assert_eq!(preflight("https://other.test").status(), 403);
    assert_eq!(gateway.call("OPTIONS", "/").header("origin", APP).status(), 401);
    assert_eq!(claiming(gateway.get("/"), &json!({})).status(), 200);
}

#[test]
fn a_sites_own_pages_pass_behind_a_proxy_that_ends_tls() {
    let gateway = start();
    let call = claiming(gateway.get("/"), &json!({}))
        .header("host", "shop.test")
        .header("origin", "https://shop.test");
    assert_eq!([call.status(), call.header("x-forwarded-proto", "https").status()], [403, 200]);
}
