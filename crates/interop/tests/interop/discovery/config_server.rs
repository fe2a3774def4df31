//! The gateway with Spring Cloud's own Config Server.

use std::fs;
use std::process::Command;

use tollgate_testkit::free_port;

use crate::servers::{Backend, Gateway, Process, curl, program};

#[test]
fn routes_come_from_the_server_in_either_form_and_outlast_it() {
    let (backend, port, folder) = (Backend::start(), free_port(), tempfile::tempdir().unwrap());
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let route = |path: &str| {
        format!("  - {{id: a{}, uri: '${{backend}}', predicates: [Path=/{path}]}}\n", path.len())
    };
    write("application.properties", &format!("backend=http://127.0.0.1:{}", backend.port));
    write(
        "edge.yml",
        &format!(
            "spring.cloud.gateway.globalcors.cors-configurations: {{'[/**]': {{allowedOrigins: '*', allowedMethods: '*'}}}}
tollgate.errors.404: {{content-type: text/plain, body: \"没有\\n\\\"🙂\\\"\"}}
spring.cloud.gateway.routes:\n{}{}",
            route("plain"),
            route("second")
        ),
    );
    let of_profile = |path| format!("spring.cloud.gateway.routes:\n{}", route(path));
    write("edge-prod.yml", &of_profile("prod"));

    let (url, name) = (format!("http://127.0.0.1:{port}"), "spring.application.name: edge");
    let early =
        Gateway::start(&format!("{name}\nspring.cloud.config: {{uri: '{url}', watch.enabled: false}}"));
    let mut strict = Command::new(program("TOLLGATE_BINARY"));
    let strict =
        strict.args(["run", &format!("--set=spring.config.import=configserver:{url}")]).output().unwrap();
    assert!(!strict.status.success() && String::from_utf8_lossy(&strict.stderr).contains("does not answer"));

    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-Xmx256m", "-jar"]).arg(program("TOLLGATE_TEST_CONFIG_SERVER"));
    java.arg(format!(
        "--spring.cloud.config.server.native.search-locations=file:{}/",
        folder.path().display()
    ));
    let mut server = Process::start(java.arg(format!("--server.port={port}")));
    server.wait_until("it answers", || curl(&[&format!("{url}/edge/default")]).0 == 200);
    early.await_route("/second", backend.port, "/second");

    let gateway = Gateway::start(&format!(
        "{name}\nspring.profiles.active: prod\nspring.cloud.config.watch.delay: 200
spring.config.import: 'configserver:http://127.0.0.1:{},{url}'",
        free_port()
    ));
    assert_eq!((gateway.get("/prod").0, gateway.get("/second")), (200, (404, "没有\n\"🙂\"".into())));
    assert!(
        curl(&["-i", "-H", "origin: http://a.test", &gateway.url("/prod")]).1.contains("allow-origin: *")
    );
    write("edge-prod.yml", &of_profile("changed"));
    gateway.await_route("/changed", backend.port, "/changed");
    write("edge.yml", &of_profile("asked"));
    early.hang_up();
    early.await_route("/asked", backend.port, "/asked");

    gateway.logs("send SIGHUP if that is meant", || {
        fs::rename(folder.path(), folder.path().with_extension("gone")).unwrap()
    });
    gateway.logs("answers", || fs::rename(folder.path().with_extension("gone"), folder.path()).unwrap());
    gateway.logs("what it last said stays in force", || drop(server));
    gateway.hang_up();
    assert_eq!(gateway.get("/changed").0, 200);
}
