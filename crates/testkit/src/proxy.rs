//! Many shards behind one address.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Redis, START_TIMEOUT, eventually, free_port};

/// twemproxy over three servers. It runs a script on its first key's server, whatever its other keys are.
#[derive(Debug)]
pub struct Twemproxy {
    port: u16,
    servers: [Redis; 3],
    process: Child,
    _directory: TempDir,
}

impl Twemproxy {
    /// Starts them all and waits until the proxy listens.
    pub fn start() -> Self {
        let (port, servers, directory) =
            (free_port(), [(); 3].map(|()| Redis::start()), tempfile::tempdir().unwrap());
        let listed =
            servers.each_ref().map(|server| format!("    - 127.0.0.1:{}:1\n", server.port())).concat();
        let file = directory.path().join("proxy.yml");
        let pool = format!(
            "pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n  hash: murmur\n  hash_tag: '{{}}'\n  servers:\n{listed}"
        );
        std::fs::write(&file, pool).unwrap();
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
        let process = Command::new("nutcracker")
            .env("PATH", path)
            .args(["--stats-addr=127.0.0.1", &format!("--stats-port={}", free_port()), "--conf-file"])
            .arg(file)
            .stderr(Stdio::null())
            .spawn()
            .expect("nutcracker is installed");
        eventually("twemproxy listens", START_TIMEOUT, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, servers, process, _directory: directory }
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The servers behind it.
    pub fn servers(&self) -> &[Redis] {
        &self.servers
    }
}

impl Drop for Twemproxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
