//! Running the `tollgate` binary.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::{Call, PATIENCE, eventually, free_port};

/// A working directory, removed when it is dropped.
pub(crate) struct Folder(TempDir);

pub(crate) struct Output {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Folder {
    /// One that holds this `application.yml`.
    pub(crate) fn with(yaml: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("application.yml", yaml);
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// `tollgate` with these arguments and an empty environment.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
        command.args(arguments).current_dir(self.0.path()).env_clear();
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Output { code: output.status.code().unwrap(), stdout, stderr }
    }
}

impl Output {
    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not JSON: {}{}", self.stdout, self.stderr))
    }
}

/// A gateway process, killed when it is dropped.
pub(crate) struct Tollgate {
    pub(crate) port: u16,
    pub(crate) folder: Folder,
    pub(crate) process: Child,
}

impl Tollgate {
    pub(crate) fn start(yaml: &str) -> Self {
        Self::start_in(Folder::with(yaml), |_| {})
    }

    /// `adjust` may add arguments to `tollgate run`, or environment variables.
    pub(crate) fn start_in(folder: Folder, adjust: impl FnOnce(&mut Command)) -> Self {
        let port = free_port();
        let mut command =
            folder.command(&["run", "--set=server.address=127.0.0.1", &format!("--set=server.port={port}")]);
        adjust(&mut command);
        Self::spawn(command, folder, port)
    }

    /// Waits until the command says that it serves.
    pub(crate) fn spawn(mut command: Command, folder: Folder, port: u16) -> Self {
        let log = File::create(folder.path("log")).unwrap();
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut gateway = Self { port, folder, process };
        eventually("the gateway serves", PATIENCE, || {
            assert!(gateway.process.try_wait().unwrap().is_none(), "the gateway stopped");
            gateway.log().contains("serving on")
        });
        gateway
    }

    pub(crate) fn call(&self, method: &str, target: &str) -> Call {
        Call::new(self.port, method, target)
    }

    pub(crate) fn get(&self, target: &str) -> Call {
        self.call("GET", target)
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder.path("log")).unwrap()
    }

    #[track_caller]
    pub(crate) fn await_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), PATIENCE, || self.log().contains(text));
    }
}

impl Drop for Tollgate {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            println!("the log of the gateway on {}:\n{}", self.port, self.log());
        }
    }
}
