//! Other programs that tests run beside the gateway.

use std::process::Command;

/// Runs a file of the project with the packages that scripts/python installs, and gives what it prints.
pub(crate) fn python(file: &str, arguments: &[&str]) -> String {
    let mut command = Command::new("scripts/python");
    let output = command.arg(file).args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
