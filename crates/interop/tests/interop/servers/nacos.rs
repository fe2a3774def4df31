//! r-nacos, a server that speaks Nacos's protocols, with authentication on.

use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tollgate_testkit::free_port;

use super::{Process, curl, program};

/// A free port comes with the one this far above it.
const GRPC_OFFSET: u16 = 10_000;

pub(crate) struct Nacos {
    process: Option<Process>,
    port: u16,
    token: String,
    data: TempDir,
}

impl Nacos {
    pub(crate) const PASSWORD: &str = "p@ss w&rd";

    /// Has its ports, but is not running.
    pub(crate) fn stopped() -> Self {
        let data = tempfile::tempdir().unwrap();
        Self { process: None, port: free_port(), token: String::new(), data }
    }

    pub(crate) fn started() -> Self {
        let mut nacos = Self::stopped();
        nacos.start();
        nacos
    }

    /// Documents outlast a restart; instances do not.
    pub(crate) fn start(&mut self) {
        // On a busy machine r-nacos now and then starts with its storage dead, and stays so.
        assert!((0..4).any(|_| self.try_start()), "Nacos accepts no login");
    }

    fn try_start(&mut self) -> bool {
        if self.token.is_empty() {
            self.data = tempfile::tempdir().unwrap();
        }
        let mut command = Command::new(program("TOLLGATE_TEST_NACOS"));
        command.current_dir(self.data.path()).env("RNACOS_DATA_DIR", self.data.path()).envs([
            ("RNACOS_SDK_HOST", "127.0.0.1"),
            ("RNACOS_HTTP_PORT", &self.port.to_string()),
            ("RNACOS_GRPC_PORT", &self.grpc_port().to_string()),
            ("RNACOS_HTTP_CONSOLE_PORT", "0"),
            ("RNACOS_HTTP_WORKERS", "1"),
            ("RNACOS_ENABLE_OPEN_API_AUTH", "true"),
            ("RNACOS_API_LOGIN_ONE_MINUTE_LIMIT", "10000"),
            ("RNACOS_INIT_ADMIN_USERNAME", "gateway"),
            ("RNACOS_INIT_ADMIN_PASSWORD", Self::PASSWORD),
            // The tests' instances send no heartbeats.
            ("RNACOS_NAMING_HEALTH_TIMEOUT_SECOND", "3600"),
            ("RNACOS_NAMING_INSTANCE_TIMEOUT_SECOND", "7200"),
        ]);
        let mut process = Process::start(&mut command);
        let (started, mut token) = (Instant::now(), None);
        process.wait_until("Nacos starts", || {
            let form = [("username", "gateway"), ("password", Self::PASSWORD)];
            let (_, body) = self.request("POST", "auth/login", &form);
            let answer: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
            token = answer["accessToken"].as_str().map(str::to_owned);
            token.is_some() || started.elapsed() > Duration::from_secs(20)
        });
        token.map(|token| (self.token, self.process) = (token, Some(process))).is_some()
    }

    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    pub(crate) fn signal(&self, name: &str) {
        self.process.as_ref().unwrap().signal(name);
    }

    pub(crate) fn grpc_port(&self) -> u16 {
        self.port + GRPC_OFFSET
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// YAML that leads to it, in the namespace `shop` and the group `EDGE`.
    pub(crate) fn settings(&self) -> String {
        format!(
            "spring.application.name: gateway
nacos.server.grpc.port.offset: {GRPC_OFFSET}
spring.cloud.nacos:
  server-addr: {}
  username: gateway
  password: '{}'
  discovery: {{namespace: shop, group: EDGE}}
  config: {{namespace: shop, group: EDGE, file-extension: yml}}
",
            self.address(),
            Self::PASSWORD,
        )
    }

    pub(crate) fn publish(&self, data_id: &str, content: &str) {
        self.publish_in("EDGE", data_id, content);
    }

    pub(crate) fn publish_in(&self, group: &str, data_id: &str, content: &str) {
        let form = [("tenant", "shop"), ("group", group), ("dataId", data_id), ("content", content)];
        self.change("POST", "cs/configs", &form);
    }

    pub(crate) fn withdraw(&self, data_id: &str) {
        self.change("DELETE", "cs/configs", &[("tenant", "shop"), ("group", "EDGE"), ("dataId", data_id)]);
    }

    /// `more` may also override the namespace and the group.
    pub(crate) fn register(&self, service: &str, port: u16, more: &[(&str, &str)]) {
        self.instance("POST", service, port, more);
    }

    pub(crate) fn deregister(&self, service: &str, port: u16) {
        self.instance("DELETE", service, port, &[]);
    }

    fn instance(&self, method: &str, service: &str, port: u16, more: &[(&str, &str)]) {
        let port = port.to_string();
        let mut form = vec![("namespaceId", "shop"), ("groupName", "EDGE"), ("serviceName", service)];
        form.retain(|(name, _)| more.iter().all(|(other, _)| name != other));
        form.extend([("ip", "127.0.0.1"), ("port", &port)].iter().chain(more));
        self.change(method, "ns/instance", &form);
    }

    fn change(&self, method: &str, path: &str, form: &[(&str, &str)]) {
        let (status, body) = self.request(method, path, form);
        assert_eq!(status, 200, "{method} {path}: {body}");
    }

    fn request(&self, method: &str, path: &str, form: &[(&str, &str)]) -> (u16, String) {
        let url = format!("http://127.0.0.1:{}/nacos/v1/{path}?accessToken={}", self.port, self.token);
        let fields: Vec<_> = form.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut arguments = vec!["--request", method, &url];
        arguments.extend(fields.iter().flat_map(|field| ["--data-urlencode", field]));
        curl(&arguments)
    }
}
