//! Spring Cloud's own Eureka server.

use std::process::Command;

use serde_json::json;
use tollgate_testkit::free_port;

use super::{Process, curl, program};

pub(crate) struct Eureka {
    process: Option<Process>,
    port: u16,
}

impl Eureka {
    /// Has its port, but is not running.
    pub(crate) fn stopped() -> Self {
        Self { process: None, port: free_port() }
    }

    pub(crate) fn start(&mut self) {
        let mut command = Command::new("java");
        command.args(["-XX:TieredStopAtLevel=1", "-Xmx256m", "-jar"]).arg(program("TOLLGATE_TEST_EUREKA"));
        let mut process = Process::start(command.arg(format!("--server.port={}", self.port)));
        process.wait_until("Eureka answers", || curl(&[&format!("{}/apps", self.url())]).0 == 200);
        self.process = Some(process);
    }

    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/eureka", self.port)
    }

    pub(crate) fn register(&self, service: &str, port: u16, status: &str) {
        let body = json!({"instance": {
            "instanceId": port.to_string(),
            "app": service.to_uppercase(),
            "vipAddress": service,
            "hostName": "localhost",
            "ipAddr": "127.0.0.1",
            "status": status,
            "port": {"$": port, "@enabled": "true"},
            "securePort": {"$": 443, "@enabled": "false"},
            "leaseInfo": {"durationInSecs": 3600},
            "metadata": {"edge": "true"},
            "dataCenterInfo": {"@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", "name": "MyOwn"},
        }});
        let url = format!("{}/apps/{}", self.url(), service.to_uppercase());
        assert_eq!(
            curl(&["--header", "content-type: application/json", "--data", &body.to_string(), &url]).0,
            204
        );
    }

    pub(crate) fn deregister(&self, service: &str, port: u16) {
        let url = format!("{}/apps/{}/{port}", self.url(), service.to_uppercase());
        assert_eq!(curl(&["--request", "DELETE", &url]).0, 200);
    }
}
