//! The gateway with Nacos.

use tollgate_testkit::eventually;

use crate::load::Load;
use crate::servers::{Backend, Gateway, Nacos, PATIENCE};

const REJECTED: &str = "the running configuration stays";

fn orders(filters: &str) -> String {
    format!(
        "spring.cloud.gateway.routes: [{{uri: 'lb://orders', predicates: [Path=/**], filters: [{filters}]}}]\n"
    )
}

#[test]
fn no_request_fails_through_reloads_changes_of_instances_and_limits_and_an_outage() {
    let (mut nacos, [first, second, third]) = (Nacos::started(), [(); 3].map(|()| Backend::start()));
    let limit = |burst: u32| {
        let others = "key: '{path}', overrides: {'[/load]': {rate: 100000/s}}";
        format!("tollgate.limits.api: {{rate: 1/day, burst: {burst}, {others}}}")
    };
    let settings = nacos.settings() + "spring.config.import: nacos:limits.yml\n";
    let file = |prefix: &str| settings.clone() + &orders(&format!("Limit=api, PrefixPath={prefix}"));
    nacos.publish("limits.yml", &limit(100));
    nacos.register("orders", first.port, &[]);
    let gateway = Gateway::start(&file("/v1"));
    let load = Load::start(gateway.port, "/load");
    load.run_for(50);

    gateway.reload(&file("/v2"));
    gateway.hang_up();
    assert_eq!(gateway.get("/probe").1, format!("{} /v2/probe", first.port));

    nacos.register("orders", second.port, &[]);
    eventually("the new instance serves", PATIENCE, || second.served() > 10);
    nacos.deregister("orders", first.port);
    eventually("the old instance is left alone", PATIENCE, || {
        let before = first.served();
        load.run_for(50);
        first.served() == before
    });

    gateway.logs("reloaded after a change in Nacos", || nacos.publish("limits.yml", &limit(2)));
    assert_eq!([(); 3].map(|()| gateway.get("/probe").0), [200, 200, 429]);
    gateway.logs(REJECTED, || nacos.publish("limits.yml", "tollgate.limits.api.rate: often"));
    gateway.logs("reloaded after a change in Nacos", || nacos.publish("limits.yml", &limit(2)));

    gateway.logs("what it last said stays in force", || nacos.kill());
    load.run_for(100);
    // Other settings for Nacos itself, which start both followers anew.
    let retuned = "spring.cloud.nacos.config.timeout: 9s\nspring.cloud.nacos.discovery.timeout: 9s";
    gateway.reload(&(file("/v3") + retuned));
    assert_eq!(gateway.get("/probe").0, 429);
    load.run_for(100);

    // It comes back knowing no instance.
    gateway.logs(&format!("registry at 127.0.0.1:{} answers", nacos.grpc_port()), || nacos.start());
    load.run_for(100);
    nacos.register("orders", third.port, &[]);
    eventually("the newest instance serves", PATIENCE, || third.served() > 10);
    nacos.publish("limits.yml", &limit(0));
    gateway.await_status("/other", 429);
    load.run_for(50);
}

#[test]
fn instances_share_the_traffic_by_weight_and_health() {
    let (nacos, backends) = (Nacos::started(), [(); 4].map(|()| Backend::start()));
    let details = [("weight", "3"), ("weight", "1"), ("enabled", "false"), ("weight", "0")];
    backends
        .iter()
        .zip(details)
        .for_each(|(backend, detail)| nacos.register("orders", backend.port, &[detail]));
    nacos.register("orders", tollgate_testkit::free_port(), &[]);
    let gateway = Gateway::start(&(nacos.settings() + &orders("")));
    Load::start(gateway.port, "/").run_for(400);
    let [heavy, light, disabled, weightless] = backends.map(|backend| backend.served());
    assert!((2 * light..4 * light).contains(&heavy), "{heavy} to {light}");
    assert_eq!([disabled, weightless], [0, 0]);
}

#[test]
fn routes_come_from_the_applications_documents_and_outlast_their_deletion() {
    let (nacos, [first, second]) = (Nacos::started(), [(); 2].map(|()| Backend::start()));
    nacos.register("orders", first.port, &[]);
    nacos.publish("gateway.yml", &orders("PrefixPath=/plain"));
    let gateway = Gateway::start(&(nacos.settings() + "spring.profiles.active: prod"));
    assert_eq!(gateway.get("/a").1, format!("{} /plain/a", first.port));
    nacos.publish("gateway-prod.yml", &orders("PrefixPath=/prod"));
    gateway.await_route("/a", first.port, "/prod/a");

    gateway.logs("reloaded after", || nacos.withdraw("gateway.yml"));
    gateway.logs(REJECTED, || nacos.withdraw("gateway-prod.yml"));
    nacos.register("orders", second.port, &[]);
    gateway.await_route("/a", second.port, "/prod/a");
}

#[test]
fn a_document_may_import_another() {
    let (nacos, backend) = (Nacos::started(), Backend::start());
    nacos.register("orders", backend.port, &[]);
    nacos.publish("outer.yml", "spring.config.import: nacos:inner.yml");
    nacos.publish("inner.yml", &orders("PrefixPath=/inner"));
    let gateway = Gateway::start(&(nacos.settings() + "spring.config.import: nacos:outer.yml"));
    assert_eq!(gateway.get("/a").1, format!("{} /inner/a", backend.port));
    nacos.publish("inner.yml", &orders("PrefixPath=/changed"));
    gateway.await_route("/a", backend.port, "/changed/a");
    nacos.publish("outer.yml", &orders("PrefixPath=/outer"));
    gateway.await_route("/a", backend.port, "/outer/a");
}

#[test]
fn the_shared_namespace_and_group_apply_to_imports_and_not_to_discovery() {
    let (nacos, [public, shop]) = (Nacos::started(), [(); 2].map(|()| Backend::start()));
    nacos.register("orders", public.port, &[("namespaceId", "public")]);
    nacos.register("orders", shop.port, &[]);
    nacos.publish_in("DEFAULT_GROUP", "routes.yml", &orders("PrefixPath=/default"));
    nacos.publish("routes.yml", &orders("PrefixPath=/edge"));
    let settings = nacos
        .settings()
        .replace("discovery: {namespace: shop, group: EDGE}", "discovery.group: EDGE\n  namespace: shop")
        .replace("config: {namespace: shop, group: EDGE, file-extension: yml}", "group: EDGE");
    let gateway = Gateway::start(&(settings + "spring.config.import: nacos:routes.yml"));
    gateway.await_route("/a", public.port, "/edge/a");
}

#[test]
fn routes_come_from_a_json_array_of_definitions() {
    let (nacos, backend) = (Nacos::started(), Backend::start());
    nacos.register("orders", backend.port, &[]);
    let gateway = Gateway::start(&(nacos.settings() + "tollgate.nacos.routes-data-id: routes.json"));
    assert_eq!(gateway.get("/shop/7").0, 404);
    let definitions = r#"[{"id": "shop", "uri": "lb://orders", "order": 0,
        "predicates": [{"name": "Path", "args": {"pattern": "/shop/**"}}],
        "filters": [{"name": "StripPrefix", "args": {"_genkey_0": "1"}}]}]"#;
    nacos.publish("routes.json", definitions);
    gateway.await_route("/shop/7", backend.port, "/7");
    gateway.logs(REJECTED, || nacos.publish("routes.json", &definitions[..50]));
    assert_eq!(gateway.get("/shop/7").0, 200);
}

#[test]
fn the_locator_follows_services_and_their_metadata() {
    let (nacos, backend) = (Nacos::started(), Backend::start());
    let locator = r#"{enabled: true, include-expression: "metadata['edge'] == 'true'"}"#;
    let gateway =
        Gateway::start(&format!("{}spring.cloud.gateway.discovery.locator: {locator}", nacos.settings()));
    let register = |service, is_edge: bool| {
        nacos.register(service, backend.port, &[("metadata", &format!(r#"{{"edge": "{is_edge}"}}"#))]);
    };
    register("users", false);
    register("orders", true);
    gateway.await_route("/orders/7", backend.port, "/7");
    assert_eq!(gateway.get("/users/7").0, 404);
    register("users", true);
    gateway.await_route("/users/7", backend.port, "/7");
    for service in ["orders", "users"] {
        nacos.deregister(service, backend.port);
        gateway.await_status(&format!("/{service}/7"), 404);
    }
}
