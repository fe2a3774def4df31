//! `tollgate.project`: how one file says what a Spring project's build and code add to the others.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{Document, MAX_FILE_SIZE};
use crate::key::{Segment, canonical};
use crate::setting::{Form, Setting};
use crate::{Condition, Properties};

/// The section below `tollgate` that an import writes.
pub const PROJECT: Setting<Form> = Setting::new(
    "project",
    Form::Group(&[&WHOLE_FOLDER, &PROPERTY_SOURCES, &MAVEN, &Condition::ASSUMED]),
    "How a Spring project's own files are read",
);
const WHOLE_FOLDER: Setting<Form> =
    Setting::new("whole-folder", Form::Flag, "Read all that Spring would find in the first file's folder");
const PROPERTY_SOURCES: Setting<Form> = Setting::new(
    "property-sources",
    Form::List(&Form::Text),
    "Files of that folder that beat only the bootstrap files",
);
const MAVEN: Setting<Form> = Setting::new("maven", Form::Object, "The values for Maven's `@name@`");

#[derive(Default)]
pub(super) struct Project {
    /// Whether to read all that Spring would find in the first file's folder.
    pub(super) is_whole_folder: bool,
    /// Files in that folder, which beat only the bootstrap files.
    pub(super) property_sources: Vec<String>,
    maven: HashMap<String, String>,
}

impl Project {
    /// Spares most files a second parse.
    pub(super) fn may_be_in(text: &str) -> bool {
        text.contains("tollgate") && text.contains(PROJECT.key)
    }

    /// Values are taken as written: their placeholders are for the files that they go into.
    pub(super) fn add(&mut self, document: &Document) {
        for property in document {
            let [first, second, setting, rest @ ..] = &property.key[..] else { continue };
            let text = property.text.clone();
            match () {
                _ if !first.is("tollgate") || !second.is(PROJECT.key) => {}
                _ if setting.is(&canonical(WHOLE_FOLDER.key)) => self.is_whole_folder = text == "true",
                _ if setting.is(&canonical(PROPERTY_SOURCES.key)) && !text.is_empty() => {
                    self.property_sources.push(text)
                }
                _ if setting.is(&canonical(MAVEN.key)) => {
                    self.maven.insert(rest.iter().map(Segment::written).collect::<Vec<_>>().join("."), text);
                }
                _ => {}
            }
        }
    }

    pub(super) fn accept(properties: &Properties) {
        let project = PROJECT.node(&properties.root().get("tollgate"));
        [WHOLE_FOLDER, PROPERTY_SOURCES, MAVEN].iter().for_each(|setting| setting.node(&project).accept());
    }

    /// Replaces each known `@name@` before the text is parsed, as Maven does. It stops once the text is too large.
    pub(super) fn fill<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.maven.is_empty() {
            return text.into();
        }
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) =
            rest.split_once('@').filter(|_| filled.len() as u64 <= MAX_FILE_SIZE)
        {
            let known =
                after.split_once('@').and_then(|(name, after)| Some((self.maven.get(name)?.as_str(), after)));
            let (value, after) = known.unwrap_or(("@", after));
            filled.extend([before, value]);
            rest = after;
        }
        (filled + rest).into()
    }
}
