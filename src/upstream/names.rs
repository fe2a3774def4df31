//! A few names that every header of every message is compared with.

use http::HeaderName;

pub(super) struct NameSet {
    names: Vec<HeaderName>,
    /// Rules most other names out in one step.
    summary: u64,
}

impl NameSet {
    pub(super) fn new(names: Vec<HeaderName>) -> Self {
        Self { summary: names.iter().fold(0, |summary, name| summary | Self::bit(name)), names }
    }

    fn bit(name: &HeaderName) -> u64 {
        let bytes = name.as_str().as_bytes();
        1 << ((bytes.len() * 7 + bytes.first().map_or(0, |&first| first.into())) % 64)
    }

    pub(super) fn contains(&self, name: &HeaderName) -> bool {
        self.summary & Self::bit(name) != 0 && self.names.contains(name)
    }
}
