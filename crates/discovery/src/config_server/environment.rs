//! A Config Server's answer, and the YAML that says the same.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

/// The server has applied these, or Spring's client passes over them.
const SPENT_KEYS: [&str; 3] = ["spring.config.activate", "spring.config.import", "spring.profiles"];
/// `spring.profiles.active` and its kin.
const ACTIVATING: &str = "spring.profiles.";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Environment {
    /// The strongest first.
    property_sources: Vec<PropertySource>,
}

#[derive(Deserialize)]
struct PropertySource {
    #[serde(default)]
    name: String,
    source: IndexMap<String, Box<RawValue>>,
}

/// Each property source becomes one YAML document, so that a stronger one replaces a list, as in Spring.
///
/// `first` is the answer for the `profiles` of the files. Only those of its sources that depend on no profile may
/// activate profiles, and only they still count beside `second`, the answer for the profiles that are then active.
pub(super) fn to_yaml(first: &Environment, profiles: &str, second: Option<&Environment>) -> String {
    let general: Vec<_> =
        first.property_sources.iter().filter(|source| !source.depends_on(profiles)).collect();
    let last = &second.unwrap_or(first).property_sources;
    let only_first =
        general.iter().copied().filter(|source| last.iter().all(|other| other.name != source.name));
    let may_activate = |source: &PropertySource| {
        !source.depends_on(profiles) && general.iter().any(|other| other.name == source.name)
    };
    last.iter().chain(only_first).rev().map(|source| source.to_yaml(may_activate(source))).collect()
}

impl PropertySource {
    /// The answer does not say so. Spring's client, too, goes by the source's name.
    fn depends_on(&self, profiles: &str) -> bool {
        let is_condition = |key: &String| {
            ["spring.profiles", "spring.config.activate.on-profile"].contains(&key.trim_end_matches("[0]"))
        };
        // The folders are left out, since a repository may be named after a profile.
        let file = self.name.split(['/', '\\']).rfind(|part| part.contains('.')).unwrap_or(&self.name);
        let is_named_for = |profile: &str| {
            let mut rests =
                file.match_indices(['-', ',']).filter_map(|(at, _)| file[at + 1..].strip_prefix(profile));
            profile != "default"
                && rests.any(|rest| !rest.starts_with(|next: char| next.is_alphanumeric() || next == '-'))
        };
        self.source.keys().any(is_condition) || profiles.split(',').map(str::trim).any(is_named_for)
    }

    fn to_yaml(&self, may_activate: bool) -> String {
        let counts = |key: &str| {
            may_activate && key.starts_with(ACTIVATING)
                || !SPENT_KEYS.iter().any(|spent| key.starts_with(spent))
        };
        let entry = |(key, value): (&String, &RawValue)| match key.strip_prefix("invalid.") {
            // So the server names what it could not decrypt. Whoever reads such a secret reports it.
            Some(key) if value.get() == r#""<n/a>""# => (key.to_owned(), "{cipher}".into()),
            _ => (key.clone(), as_written(value)),
        };
        let entries =
            self.source.iter().filter(|(key, _)| counts(key)).map(|(key, value)| entry((key, value)));
        format!("---\n{:#}\n", Json::from_iter(entries))
    }
}

/// A number becomes its own text, which a float would round or respell.
fn as_written(value: &RawValue) -> Json {
    let text = value.get();
    let is_number = text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    serde_json::from_str(text).ok().filter(|_| !is_number).unwrap_or_else(|| text.into())
}
