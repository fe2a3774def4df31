//! Which of Maven's values for `@name@` the gateway needs.

use std::collections::BTreeMap;

use crate::secret::{self, Secrets};
use crate::yaml::Yaml;

/// How the names of the settings that the gateway reads begin.
const READ: [&str; 17] = [
    "spring.application.",
    "spring.cloud.",
    "spring.config.",
    "spring.data.redis.",
    "spring.lifecycle.",
    "spring.profiles.",
    "spring.redis.",
    "spring.security.oauth2.resourceserver.",
    "spring.ssl.",
    "spring.web.",
    "spring.webflux.",
    "server.",
    "management.",
    "eureka.",
    "nacos.",
    "resilience4j.",
    "tollgate.",
];
/// How many placeholders deep a value is followed.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub(super) struct Filtering {
    pub(super) values: BTreeMap<String, String>,
    /// The name and the text of each setting of every profile, with markers in place of Maven's names.
    pub(super) settings: Vec<(String, String)>,
}

/// Unlike `@name@`, it can begin a value in YAML.
fn marker(position: usize) -> String {
    format!("maven{position}value")
}

/// The same for each spelling of a name, and the start of the names below it.
fn relaxed(name: &str) -> String {
    name.to_lowercase().replace(['-', '_', ']'], "").replace('[', ".") + "."
}

fn placeholders(text: &str) -> impl Iterator<Item = String> {
    text.split("${").skip(1).filter_map(|rest| rest.split([':', '}']).next()).map(relaxed)
}

impl Filtering {
    /// `files` are names with their texts.
    pub(super) fn new(mut values: BTreeMap<String, String>, files: &[(String, String)]) -> Self {
        values.retain(|name, _| files.iter().any(|(_, text)| text.contains(&format!("@{name}@"))));
        let settings = files.iter().flat_map(|(file, text)| {
            let mark = |text: String, (position, name)| text.replace(&format!("@{name}@"), &marker(position));
            tollgate_config::written_settings(file, &values.keys().enumerate().fold(text.clone(), mark))
        });
        Self { settings: settings.collect(), values }
    }

    /// The values to write, given the rest of the import's file and the settings that it makes assumptions about.
    ///
    /// One that is secret, or that the gateway does not read, becomes a placeholder. Any stand-in text could be
    /// taken for the real value by a setting that is added later.
    pub(super) fn needed(
        &self,
        written: &str,
        assumed: &[&str],
        secrets: &mut Secrets,
    ) -> Vec<(String, Yaml)> {
        let mut wanted: Vec<String> = READ.map(Into::into).into();
        wanted.extend(placeholders(written).chain(assumed.iter().map(|name| relaxed(name))));
        let (mut read, mut rest): (Vec<&(String, String)>, Vec<_>) =
            (Vec::new(), self.settings.iter().collect());
        for _ in 0..MAX_DEPTH {
            let is_wanted = |name: &str| wanted.iter().any(|start| name.starts_with(start));
            let found: Vec<_> = rest.extract_if(.., |(name, _)| is_wanted(&relaxed(name))).collect();
            wanted = found.iter().flat_map(|(_, text)| placeholders(text)).collect();
            read.extend(found);
        }
        let entry = |(position, (name, value)): (usize, (&String, &String))| {
            let marker = marker(position);
            let users = read.iter().filter(|(key, text)| key.contains(&marker) || text.contains(&marker));
            let users: Vec<_> = users.collect();
            let is_secret = secret::is_secret(name)
                || secret::has_login(value)
                || users.iter().any(|(key, text)| secret::is_secret(key) || secret::has_login(text));
            let is_reference = value.starts_with("${") && value.ends_with('}') && !value.contains(':');
            let text = match () {
                _ if ["", "true", "false"].contains(&value.as_str()) || is_reference => value.clone(),
                _ if users.is_empty() => format!("${{MAVEN_{}}}", secret::variable(name)),
                _ if is_secret => secrets.placeholder(name, value, &format!("{name} in pom.xml")),
                _ => value.clone(),
            };
            (format!("[{name}]"), Yaml::Template(text))
        };
        self.values.iter().enumerate().map(entry).collect()
    }
}
