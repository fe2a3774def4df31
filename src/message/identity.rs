//! A verified token's claims, which travel in the request's extensions.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value as Json;

/// The claims of a verified token.
#[derive(Clone)]
pub(crate) struct Claims(pub(crate) Arc<Json>);

impl Claims {
    pub(crate) fn as_json(&self) -> &Json {
        &self.0
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Json> {
        at(&self.0, name)
    }

    pub(crate) fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        text_at(&self.0, name)
    }
}

/// A name with dots is a member of that name, or else a path into nested ones.
fn at<'j>(object: &'j Json, name: &str) -> Option<&'j Json> {
    let step =
        |value: &'j Json, part: &str| value.get(part).or_else(|| value.get(part.parse::<usize>().ok()?));
    object.get(name).or_else(|| name.split('.').try_fold(object, step))
}

pub(super) fn text_at<'j>(object: &'j Json, name: &str) -> Option<Cow<'j, str>> {
    json_text(at(object, name)?)
}

/// A list is joined by commas.
pub(crate) fn json_text(value: &Json) -> Option<Cow<'_, str>> {
    match value {
        Json::String(text) => Some(text.into()),
        Json::Null => None,
        Json::Array(items) => Some(items.iter().filter_map(json_text).collect::<Vec<_>>().join(",").into()),
        other => Some(other.to_string().into()),
    }
}
