//! The built `tollgate` binary.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use tollgate_testkit::{eventually, free_port};

use super::{PATIENCE, Process, curl, program};

pub(crate) struct Gateway {
    pub(crate) port: u16,
    process: Process,
    folder: TempDir,
}

impl Gateway {
    pub(crate) fn start(yaml: &str) -> Self {
        Self::start_by(Command::new(program("TOLLGATE_BINARY")), yaml)
    }

    /// `command` runs the binary with the arguments that are added to it.
    pub(crate) fn start_by(mut command: Command, yaml: &str) -> Self {
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
        fs::write(folder.path().join("application.yml"), yaml).unwrap();
        command.args(["run", "--set=server.address=127.0.0.1", &format!("--set=server.port={port}")]);
        let process = Process::start(command.current_dir(folder.path()).env_clear());
        let gateway = Self { port, process, folder };
        gateway.await_another("serving on", 0);
        gateway
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        curl(&[&self.url(path)])
    }

    /// Waits until a [`Backend`](super::Backend) on this port is asked for `target`.
    #[track_caller]
    pub(crate) fn await_route(&self, path: &str, port: u16, target: &str) {
        eventually(&format!("{path} is served"), PATIENCE, || self.get(path).1 == format!("{port} {target}"));
    }

    #[track_caller]
    pub(crate) fn await_status(&self, path: &str, status: u16) {
        eventually(&format!("{path} gets {status}"), PATIENCE, || self.get(path).0 == status);
    }

    /// Makes a change, and waits until the log has this text once more.
    #[track_caller]
    pub(crate) fn logs(&self, text: &str, change: impl FnOnce()) {
        let before = self.process.log().matches(text).count();
        change();
        self.await_another(text, before);
    }

    #[track_caller]
    fn await_another(&self, text: &str, before: usize) {
        eventually(&format!("the log says {text:?}"), PATIENCE, || {
            self.process.log().matches(text).count() > before
        });
    }

    #[track_caller]
    pub(crate) fn reload(&self, yaml: &str) {
        fs::write(self.path("next"), yaml).unwrap();
        self.logs("reloaded after a file", || {
            fs::rename(self.path("next"), self.path("application.yml")).unwrap()
        });
    }

    pub(crate) fn hang_up(&self) {
        self.logs("reloaded after SIGHUP", || self.process.signal("HUP"));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
