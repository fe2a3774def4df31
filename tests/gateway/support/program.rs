//! Other programs that tests run beside the gateway.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::{Child, Command};

use super::{Folder, PATIENCE, eventually};

/// A server, killed when it is dropped.
pub(crate) struct Program(Child, Folder);

impl Program {
    /// Runs a shell command beside a file named `settings`, and waits until it listens.
    pub(crate) fn start(command: &str, settings: &str, port: u16) -> Self {
        let folder = Folder::with("");
        folder.write("settings", settings);
        let log = File::create(folder.path("log")).unwrap();
        let line = format!("PATH=$PATH:/usr/sbin:{}/scripts; exec {command}", env!("CARGO_MANIFEST_DIR"));
        let mut shell = Command::new("sh");
        shell.args(["-c", &line]).current_dir(folder.path("")).stdout(log.try_clone().unwrap()).stderr(log);
        let mut program = Self(shell.spawn().unwrap(), folder);
        eventually(command, PATIENCE, || {
            assert!(program.0.try_wait().unwrap().is_none(), "{command} stopped");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        program
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
        if std::thread::panicking() {
            println!("{}", fs::read_to_string(self.1.path("log")).unwrap_or_default());
        }
    }
}

/// Runs a file of the project with the packages that scripts/python installs, and gives what it prints.
pub(crate) fn python(file: &str, arguments: &[&str]) -> String {
    let mut command = Command::new("scripts/python");
    let output = command.arg(file).args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
