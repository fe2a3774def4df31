//! What is known of one document.

use serde_json::Value as Json;

use crate::documents::{Document, Location};
use crate::nacos::DEFAULT_GROUP;

/// Our copy of what Nacos has under one group and data id.
pub(super) struct HeldConfig {
    pub(super) data_id: String,
    pub(super) group: String,
    pub(super) md5: String,
    /// It is to be asked for.
    pub(super) is_outdated: bool,
    /// `None` until Nacos has answered for it; empty if it has no such document.
    text: Option<String>,
}

impl HeldConfig {
    fn new(data_id: &str, group: &str) -> Self {
        Self {
            data_id: data_id.into(),
            group: group.into(),
            md5: String::new(),
            is_outdated: true,
            text: None,
        }
    }

    pub(super) fn take(&mut self, answer: &Json, doubts_absence: bool) {
        self.is_outdated = false;
        let content = answer["content"].as_str();
        if content.is_some() || !doubts_absence || self.text.is_none() {
            self.text = Some(content.unwrap_or_default().to_owned());
            self.md5 = answer["md5"].as_str().unwrap_or_default().to_owned();
        }
    }

    fn exists(&self) -> Option<bool> {
        self.text.as_ref().map(|text| !text.is_empty())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nowhere,
    InItsGroup,
    InDefaultGroup,
    InBoth,
}

pub(super) struct Held {
    pub(super) location: Location,
    own: HeldConfig,
    /// The same data id in the default group.
    stand_in: Option<HeldConfig>,
    reported: Option<Found>,
}

impl Held {
    pub(super) fn new(location: Location) -> Self {
        let stand_in = location.has_stand_in.then(|| HeldConfig::new(&location.data_id, DEFAULT_GROUP));
        Self { own: HeldConfig::new(&location.data_id, &location.group), stand_in, location, reported: None }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &HeldConfig> {
        std::iter::once(&self.own).chain(&self.stand_in)
    }

    pub(super) fn entries_mut(&mut self) -> impl Iterator<Item = &mut HeldConfig> {
        std::iter::once(&mut self.own).chain(&mut self.stand_in)
    }

    /// Whether the other documents must not be used yet.
    pub(super) fn is_awaited(&self) -> bool {
        self.location.required && self.found().is_none()
    }

    /// `None` while a refusal hides it.
    fn found(&self) -> Option<Found> {
        match (self.own.exists(), self.stand_in.as_ref().map_or(Some(false), HeldConfig::exists)) {
            (Some(true), Some(true)) => Some(Found::InBoth),
            (Some(true), _) => Some(Found::InItsGroup),
            (_, Some(true)) => Some(Found::InDefaultGroup),
            (Some(false), Some(false)) => Some(Found::Nowhere),
            (None, _) | (_, None) => None,
        }
    }

    /// Also logs a change in where it is found.
    pub(super) fn document(&mut self) -> Option<Document> {
        let found = self.found()?;
        let Location { data_id, group, format, expected, .. } = &self.location;
        let before = self.reported.replace(found);
        match found {
            _ if before == Some(found) => {}
            Found::Nowhere if *expected || before.is_some() => {
                tracing::warn!("Nacos has no document {data_id} in group {group}; it counts as empty");
            }
            Found::InDefaultGroup => tracing::warn!(
                "{data_id} is read from {DEFAULT_GROUP}, since Nacos gives none in {group}, which \
                 spring.cloud.nacos.group names; publish it there, or add ?group= to the import"
            ),
            Found::InBoth => tracing::warn!(
                "{data_id} is read from {group}, which spring.cloud.nacos.group names, and its copy in \
                 {DEFAULT_GROUP} is not used; add ?group= to the import to say which is meant"
            ),
            Found::Nowhere | Found::InItsGroup => {}
        }
        let stand_in = self.stand_in.as_ref().filter(|_| found == Found::InDefaultGroup);
        let text = stand_in.unwrap_or(&self.own).text.clone()?;
        Some(Document {
            name: self.location.name(),
            format: *format,
            text,
            sentinel_source: self.location.sentinel_source.clone(),
        })
    }
}
