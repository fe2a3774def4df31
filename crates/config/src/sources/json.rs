//! JSON as Java's lenient readers take it: with comments, single quotes, bare names and trailing commas.

use std::sync::Arc;

use indexmap::IndexMap;
use jsonc_parser::ast::Value as Json;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::{Document, MAX_PROPERTIES};
use crate::key::{self, MAX_DEPTH, Segment};
use crate::properties::Property;
use crate::{Origin, Problem};

struct Reader {
    name: Arc<str>,
    /// Their offsets in the text.
    line_ends: Vec<usize>,
    document: Document,
}

/// The text's value becomes the properties below `root`. A number keeps its spelling, and a `null` field is left out.
pub(crate) fn parse(name: &str, root: &str, text: &str) -> Result<Document, Problem> {
    let text = text.trim_start_matches('\u{feff}');
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let origin = Origin::new(name, Some(error.line_display()));
        Problem::error(Some(&origin), format!("this is not valid JSON: {}", error.kind()), "")
    })?;
    let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut reader = Reader { name: name.into(), line_ends, document: Document::new() };
    match &parsed.value {
        None => {}
        Some(value) if root.is_empty() && value.as_object().is_none() => {
            return Err(Problem::error(
                Some(&reader.origin(value)),
                "this JSON is not a map of settings",
                "",
            ));
        }
        Some(value) => reader.flatten(value, &key::parse(root))?,
    }
    Ok(reader.document)
}

impl Reader {
    fn origin(&self, value: &Json<'_>) -> Origin {
        Origin::new(self.name.clone(), Some(1 + self.line_ends.partition_point(|&end| end < value.start())))
    }

    fn flatten(&mut self, value: &Json<'_>, path: &[Segment]) -> Result<(), Problem> {
        if path.len() > MAX_DEPTH || self.document.len() >= MAX_PROPERTIES {
            let message = format!("this JSON has more than {MAX_DEPTH} levels or {MAX_PROPERTIES} values");
            return Err(Problem::error(Some(&self.origin(value)), message, ""));
        }
        let before = self.document.len();
        let mut text = String::new();
        match value {
            Json::StringLit(string) => text = string.value.to_string(),
            Json::NumberLit(number) => text = number.value.into(),
            Json::BooleanLit(flag) => text = flag.value.to_string(),
            Json::NullKeyword(_) => {}
            Json::Array(list) => {
                for (index, item) in list.elements.iter().enumerate() {
                    self.flatten(item, &[path, &[Segment::Index(index)]].concat())?;
                }
            }
            Json::Object(map) => {
                // Of two fields with one name, the later counts.
                let fields: IndexMap<_, _> =
                    map.properties.iter().map(|field| (field.name.as_str(), &field.value)).collect();
                for (name, value) in fields.into_iter().filter(|(_, value)| value.as_null_keyword().is_none())
                {
                    self.flatten(value, &[path, &key::parse(name)].concat())?;
                }
            }
        }
        if self.document.len() == before && !path.is_empty() {
            self.document.push(Property::new(path, text, self.origin(value)));
        }
        Ok(())
    }
}
