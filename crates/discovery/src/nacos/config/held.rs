//! What is known of one document.

use serde_json::Value as Json;

use crate::documents::{Document, Location};

/// Our copy of what Nacos has under one group and data id.
pub(super) struct Held {
    pub(super) location: Location,
    pub(super) md5: String,
    /// It is to be asked for.
    pub(super) is_outdated: bool,
    /// `None` until Nacos has answered for it; empty if it has no such document.
    text: Option<String>,
    /// Whether it existed when it was last handed on.
    existed: Option<bool>,
}

impl Held {
    pub(super) fn new(location: Location) -> Self {
        Self { location, md5: String::new(), is_outdated: true, text: None, existed: None }
    }

    pub(super) fn take(&mut self, answer: &Json, doubts_absence: bool) {
        self.is_outdated = false;
        let content = answer["content"].as_str();
        if content.is_some() || !doubts_absence || self.text.is_none() {
            self.text = Some(content.unwrap_or_default().to_owned());
            self.md5 = answer["md5"].as_str().unwrap_or_default().to_owned();
        }
    }

    /// Whether the other documents must not be used yet.
    pub(super) fn is_awaited(&self) -> bool {
        self.location.required && self.text.is_none()
    }

    /// `None` while a refusal hides it. Also logs that it is missing, once.
    pub(super) fn document(&mut self) -> Option<Document> {
        let text = self.text.clone()?;
        let Location { data_id, group, format, expected, sentinel_source, .. } = &self.location;
        if self.existed.replace(!text.is_empty()).unwrap_or(*expected) && text.is_empty() {
            tracing::warn!("Nacos has no document {data_id} in group {group}; it counts as empty");
        }
        Some(Document {
            name: self.location.name(),
            format: *format,
            text,
            sentinel_source: sentinel_source.clone(),
        })
    }
}
