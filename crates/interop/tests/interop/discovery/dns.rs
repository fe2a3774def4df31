//! The gateway with a host name that moves.

use std::fs;
use std::process::Command;

use tollgate_testkit::{eventually, free_port};

use crate::load::Load;
use crate::servers::{Backend, Gateway, PATIENCE, program};

#[test]
fn traffic_follows_a_name_and_keeps_its_last_address_while_it_has_none() {
    let (port, hosts) = (free_port(), tempfile::NamedTempFile::new().unwrap());
    let [old, new] = ["127.0.0.1", "127.0.0.2"].map(|host| Backend::start_at(host, port));
    fs::write(&hosts, "127.0.0.1 orders.test\n").unwrap();
    // The gateway alone sees this file as /etc/hosts.
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", r#"mount --bind "$0" /etc/hosts && exec "$@""#]);
    command.arg(hosts.path()).arg(program("TOLLGATE_BINARY"));
    let routes = format!("routes: [{{uri: 'http://orders.test:{port}', predicates: [Path=/**]}}]");
    let yaml = format!("spring.cloud.gateway: {{{routes}, httpclient.pool.max-life-time: 200ms}}");
    let gateway = Gateway::start_by(command, &yaml);
    let load = Load::start(gateway.port, "/");
    load.run_for(10);
    assert!(old.served() >= 10);

    fs::write(&hosts, "127.0.0.2 orders.test\n").unwrap();
    eventually("the new address serves", PATIENCE, || new.served() > 0);
    fs::write(&hosts, "").unwrap();
    // At the load's pace, this outlasts the five seconds for which addresses are kept.
    load.run_for(2400);
}
