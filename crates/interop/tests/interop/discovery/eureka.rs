//! The gateway with Eureka.

use crate::load::Load;
use crate::servers::{Backend, Eureka, Gateway};

#[test]
fn services_are_routed_located_and_kept_through_an_outage() {
    let (mut eureka, [first, second, starting]) = (Eureka::stopped(), [(); 3].map(|()| Backend::start()));
    let gateway = Gateway::start(&format!(
        "eureka.client: {{registry-fetch-interval-seconds: 1, service-url.defaultZone: '{}'}}
spring.cloud.gateway:
  discovery.locator: {{enabled: true, lower-case-service-id: true}}
  routes: [{{uri: 'lb://orders', predicates: [Path=/shop/**]}}]",
        eureka.url()
    ));
    assert_eq!([gateway.get("/shop").0, gateway.get("/orders/7").0], [503, 404]);
    eureka.start();
    eureka.register("orders", first.port, "UP");
    eureka.register("orders", starting.port, "STARTING");
    gateway.await_route("/orders/7", first.port, "/7");

    let load = Load::start(gateway.port, "/shop");
    eureka.register("orders", second.port, "UP");
    gateway.await_route("/orders/7", second.port, "/7");
    eureka.deregister("orders", first.port);
    eureka.register("users", first.port, "UP");
    gateway.await_route("/users/7", first.port, "/7");

    gateway.logs("what it last said stays in force", || eureka.kill());
    gateway.hang_up();
    let served_before = first.served();
    load.run_for(100);
    assert_eq!(gateway.get("/orders/7").1, format!("{} /7", second.port));
    assert_eq!([first.served(), starting.served()], [served_before, 0]);
}
