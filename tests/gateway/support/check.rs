//! What `tollgate check` says of a configuration.

use super::Folder;

/// What `check --strict` objects to, if anything.
pub(crate) fn objections(yaml: &str) -> Option<String> {
    let routes = "spring.cloud.gateway.routes: [{id: a, uri: 'no://op', predicates: [Path=/a]}]";
    let output = Folder::with(&format!("{routes}\n{yaml}")).run(&["check", "--strict"]);
    (output.code != 0).then_some(output.stdout)
}

#[track_caller]
pub(crate) fn assert_objects(yaml: &str, words: &str) {
    let report = objections(yaml).unwrap_or_default();
    assert!(report.contains(words), "{yaml}\n{report}");
}

/// `tollgate check` ends with this status, and says all of this.
#[track_caller]
pub(crate) fn assert_check(yaml: &str, code: i32, parts: &[&str]) {
    let output = Folder::with(yaml).run(&["check"]);
    let says_all = parts.iter().all(|part| output.stdout.contains(part));
    assert!(output.code == code && says_all, "{yaml}\n{}", output.stdout);
}
