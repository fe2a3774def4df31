//! `key` and `empty-key`: whose bucket a caller spends from.

use http::StatusCode;

use super::{Definition, Field, Written};
use crate::key::{Key, Part, Source, Template};
use crate::setting::{Choice, Declarations, Defaulted, Form, Setting};

pub(super) const KEY: Setting<Form> =
    Setting::new("key", Form::Templates, "Whose bucket is charged").unless_set("One bucket for all");
const EMPTY_KEY: Defaulted<Choice<bool>> = Setting::new(
    "empty-key",
    Choice(&[("deny", false), ("allow", true)]),
    "What becomes of a request with no key",
)
.or(false);

#[derive(Clone, Default)]
pub(crate) struct BucketKey {
    /// Without one, everyone shares a bucket.
    pub(crate) template: Option<Key>,
    /// Whether a request with no key passes.
    pub(crate) allows_empty: Option<bool>,
    pub(crate) empty_status: Option<StatusCode>,
}

impl BucketKey {
    pub(crate) fn or_shared(&self) -> Key {
        self.template.clone().unwrap_or_else(Key::shared)
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.template.iter().flat_map(Key::sources)
    }

    /// What a request with no key gets. `None` if it passes.
    pub(crate) fn status_if_empty(&self) -> Option<StatusCode> {
        (!self.allows_empty.unwrap_or(EMPTY_KEY.default))
            .then(|| self.empty_status.unwrap_or(StatusCode::FORBIDDEN))
    }
}

impl Field for BucketKey {
    const SETTINGS: Declarations = &[&KEY, &EMPTY_KEY];

    fn read(written: &Written<'_, '_>) -> Option<Self> {
        let template = written.template(&KEY);
        let allows_empty = EMPTY_KEY.given(written.node);
        Some(Self { template, allows_empty, empty_status: None })
    }

    fn check(&self, _: &Definition, written: &Written<'_, '_>) {
        let is_source = |text: &str| Template::parse(&format!("{{{text}}}")).is_ok();
        let mut templates = self.template.iter().flat_map(Key::templates);
        if templates.any(|template| matches!(template.parts(), [Part::Text(text)] if is_source(text))) {
            let help = "put the source in braces: \"{ip}\"";
            KEY.node(written.node).warn("this key is plain text, so everyone shares one bucket", help);
        }
    }
}
