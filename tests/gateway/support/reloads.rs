//! Changing the files of a running gateway.

use super::{PATIENCE, Tollgate, eventually};

/// Makes a change, and waits until the log has this text once more.
#[track_caller]
pub(crate) fn await_another(gateway: &Tollgate, text: &str, change: impl FnOnce()) {
    let count = || gateway.log().matches(text).count();
    let before = count();
    change();
    eventually(&format!("the log says {text:?} again"), PATIENCE, || count() > before);
}

/// By a rename, so that the gateway never sees half of it.
pub(crate) fn replace(gateway: &Tollgate, name: &str, contents: impl AsRef<[u8]>) {
    gateway.folder.write("next", contents);
    std::fs::rename(gateway.folder.path("next"), gateway.folder.path(name)).unwrap();
}

#[track_caller]
pub(crate) fn reload(gateway: &Tollgate, yaml: &str) {
    await_another(gateway, "reloaded after", || replace(gateway, "application.yml", yaml));
}
