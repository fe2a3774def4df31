//! Small habits shared by the readers of settings.

use tollgate_config::Node;

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(pub(crate) String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<secret>")
    }
}

pub(crate) fn flag(node: &Node<'_>, name: &str) -> Option<bool> {
    node.get(name).value()?.boolean()
}

pub(crate) fn text(node: &Node<'_>, name: &str) -> Option<String> {
    Some(node.get(name).value()?.resolved()?.trim().to_owned())
}

/// Most unread keys tune the Java client and mean nothing here. One that is close to a key of ours is a slip.
pub(crate) fn warn_of_misspellings(node: &Node<'_>) {
    for (value, nearest) in node.unread() {
        if let Some(nearest) = nearest {
            value
                .warn(format!("{} is not a known setting", value.name()), format!("did you mean {nearest}?"));
        }
    }
}

pub(crate) fn warn_of_registration(node: &Node<'_>, name: &str) {
    if flag(node, name) == Some(true) {
        node.get(name).warn(
            "Tollgate reads the registry but does not register itself in it",
            "reach the gateway by its address, and set this to false",
        );
    }
}
