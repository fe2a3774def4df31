//! What filters have found out about a request, or done to it, that later ones can ask for.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::Value as Json;

use super::identity::text_at;
use super::text_of;

#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// `{script.NAME}`
    pub(crate) values: BTreeMap<String, String>,
    /// `{lookup.NAME}`
    pub(crate) lookups: BTreeMap<String, Found>,
    /// What has replaced the client's body.
    pub(super) body: Option<Bytes>,
}

/// A value from Redis.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) key: String,
    pub(crate) value: Bytes,
    json: OnceCell<Json>,
}

impl Found {
    pub(crate) fn new(key: String, value: Bytes) -> Self {
        Self { key, value, json: OnceCell::new() }
    }

    /// The whole value, or the part of its JSON at a dotted path.
    pub(crate) fn text(&self, path: Option<&str>) -> Option<Cow<'_, str>> {
        let Some(path) = path else { return Some(text_of(&self.value)) };
        text_at(self.json.get_or_init(|| serde_json::from_slice(&self.value).unwrap_or_default()), path)
    }
}
