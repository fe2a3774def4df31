//! `.properties` files. A line `#---` starts another document.

use std::sync::Arc;

use java_properties::{LineContent, PropertiesIter};

use super::{Document, MAX_DEPTH, MAX_PROPERTIES};
use crate::properties::Property;
use crate::{Origin, Problem, key};

pub(super) fn parse(name: &str, text: &str) -> Result<Vec<Document>, Problem> {
    let name: Arc<str> = name.into();
    let (mut documents, mut document) = (Vec::new(), Document::new());
    for (count, line) in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8).enumerate() {
        let line = line.map_err(|error| {
            let origin = Origin::new(name.clone(), error.line_number());
            Problem::error(
                Some(&origin),
                format!("this is not a valid .properties line: {error}"),
                "write a backslash as \\\\",
            )
        })?;
        let origin = Origin::new(name.clone(), Some(line.line_number()));
        match line.consume_content() {
            LineContent::Comment(comment) if comment.trim_end() == "---" => {
                documents.push(std::mem::take(&mut document))
            }
            LineContent::Comment(_) => {}
            LineContent::KVPair(name, value) => {
                let key = key::parse(name.trim());
                if count >= MAX_PROPERTIES || key.len() > MAX_DEPTH {
                    let message = format!(
                        "the file has more than {MAX_PROPERTIES} lines, or a name with more than {MAX_DEPTH} parts"
                    );
                    return Err(Problem::error(Some(&origin), message, ""));
                }
                document.push(Property::new(key, value, origin));
            }
        }
    }
    documents.push(document);
    Ok(documents)
}
