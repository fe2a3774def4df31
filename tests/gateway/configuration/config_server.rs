//! What a Config Server's answers mean. `crates/interop` runs the real server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::*;

const OPEN_ROUTE: &str = "tollgate.routes: [{id: a, uri: 'no://op', predicates: [Path=/**]}]\n";
const SECRET: &str = r#"{"tollgate.jwt.secret": "a secret of thirty-two bytes, ok"}"#;
const ACTIVATES: &str = r#"{"spring.profiles.active": "prod"}"#;

/// Serves files by their names: `edge` always, and `edge-PROFILE` for each profile that is asked for.
struct Server {
    port: u16,
    files: Arc<Mutex<Vec<(&'static str, &'static str)>>>,
}

impl Server {
    fn start(files: &[(&'static str, &'static str)]) -> Self {
        let (listener, files) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(files.to_vec())));
        let server = Self { port: listener.local_addr().unwrap().port(), files: files.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<String>().replace("%2C", ",");
                let profiles: Vec<_> = head.split([' ', '/']).nth(3).unwrap_or_default().split(',').collect();
                let applies = |name: &str| name.strip_prefix("edge-").is_none_or(|of| profiles.contains(&of));
                let source = |(name, source): &(_, _)| {
                    format!(r#"{{"name": "file:/{name}.yml", "source": {source}}}"#)
                };
                let sources: Vec<_> =
                    files.lock().unwrap().iter().rev().filter(|file| applies(file.0)).map(source).collect();
                let body = format!(r#"{{"propertySources": [{}]}}"#, sources.join(","));
                let _ = write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            }
        });
        server
    }

    fn gateway(&self, yaml: &str) -> Tollgate {
        Tollgate::start(&format!(
            "{yaml}spring: {{application.name: edge, cloud.config.watch.delay: 50,
  config.import: 'configserver:http://127.0.0.1:{}'}}",
            self.port
        ))
    }
}

#[test]
fn a_profile_that_the_server_activates_is_fetched() {
    let group = r#"{"spring.profiles.active": "live", "spring.profiles.group.live[0]": "prod"}"#;
    let conditional = r#"{"spring.config.activate.on-profile": "dev", "spring.profiles.active": "prod"}"#;
    for (file, local, status) in [
        (("edge", ACTIVATES), "", 401),
        (("edge-default", ACTIVATES), "", 401),
        (("edge", ACTIVATES), "spring.profiles.active: dev\n", 401),
        (("edge", r#"{"spring.profiles.include[0]": "prod"}"#), "spring.profiles.active: dev\n", 401),
        (("edge", group), "", 401),
        (("edge-dev", ACTIVATES), "spring.profiles.active: dev\n", 200),
        (("edge", conditional), "spring.profiles.active: dev\n", 200),
        (("edge", ACTIVATES), "spring.cloud.config.profile: dev\n", 200),
    ] {
        let gateway = Server::start(&[file, ("edge-prod", SECRET)]).gateway(&format!("{OPEN_ROUTE}{local}"));
        assert_eq!(gateway.get("/").status(), status, "{file:?} {local}");
    }
}

#[test]
fn a_later_activation_is_followed_and_a_lost_document_opens_nothing() {
    let server = Server::start(&[("edge", r#"{"a": 1}"#), ("edge-prod", SECRET)]);
    let gateway = server.gateway(OPEN_ROUTE);
    assert_eq!(gateway.get("/").status(), 200);
    server.files.lock().unwrap()[0].1 = ACTIVATES;
    eventually("the profile's document holds", PATIENCE, || gateway.get("/").status() == 401);
    server.files.lock().unwrap().pop();
    gateway.await_log("stop verifying tokens");
    assert_eq!(gateway.get("/").status(), 401);
}

#[test]
fn a_number_keeps_its_spelling() {
    let numbers =
        r#"{"n.a": 12345678901234567890123456789012, "n.b": 1.10, "n.c": 1.0E7, "n.d": -0, "n.e": 1e999}"#;
    let gateway = Server::start(&[("edge", numbers)]).gateway(
        "tollgate.routes: [{id: a, uri: 'no://op', predicates: [Path=/**],
  filters: ['AddResponseHeader=X-N,${n.a} ${n.b} ${n.c} ${n.d} ${n.e}']}]\n",
    );
    assert_eq!(gateway.get("/").send().header("x-n"), "12345678901234567890123456789012 1.10 1.0E7 -0 1e999");
}
