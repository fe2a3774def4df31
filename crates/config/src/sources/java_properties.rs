//! `.properties` files. A line `#---` starts another document.

use std::io::Read;
use std::sync::Arc;

use java_properties::{LineContent, PropertiesIter};

use super::{Document, MAX_PROPERTIES};
use crate::key::{self, MAX_DEPTH};
use crate::properties::Property;
use crate::{Origin, Problem};

pub(super) fn parse(name: &str, text: &str) -> Result<Vec<Document>, Problem> {
    let name: Arc<str> = name.into();
    let problem =
        |line, message: String, help| Problem::error(Some(&Origin::new(name.clone(), line)), message, help);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<&str> = text.lines().take(MAX_PROPERTIES + 1).collect();
    if lines.len() > MAX_PROPERTIES {
        return Err(problem(None, format!("the file has more than {MAX_PROPERTIES} lines"), ""));
    }
    let written = |number: usize| lines.get(number.wrapping_sub(1)).copied().unwrap_or_default();
    let (mut documents, mut document) = (Vec::new(), Document::new());
    // The reader drops a last line that ends in a backslash, unless another follows.
    for line in PropertiesIter::new_with_encoding(text.as_bytes().chain(&b"\n"[..]), encoding_rs::UTF_8) {
        let line = match line {
            Ok(line) => line,
            // The reader looks for escapes in comments, and Java does not: `# see C:\users`.
            Err(error) if written(error.line_number().unwrap_or(0)).trim_start().starts_with(['#', '!']) => {
                continue;
            }
            Err(error) => {
                let message = format!("this is not a valid .properties line: {error}");
                return Err(problem(error.line_number(), message, "write a backslash as \\\\"));
            }
        };
        let number = line.line_number();
        match line.consume_content() {
            LineContent::Comment(_) if separates(written(number - 1), written(number)) => {
                documents.push(std::mem::take(&mut document))
            }
            LineContent::Comment(_) => {}
            LineContent::KVPair(key, value) => {
                let key = key::parse(key.trim());
                if key.len() > MAX_DEPTH {
                    return Err(problem(
                        Some(number),
                        format!("this name has more than {MAX_DEPTH} parts"),
                        "",
                    ));
                }
                document.push(Property::new(key, value, Origin::new(name.clone(), Some(number))));
            }
        }
    }
    documents.push(document);
    Ok(documents)
}

/// Only the exact line counts, and not as part of a longer comment.
fn separates(previous: &str, line: &str) -> bool {
    ['#', '!'].into_iter().any(|sign| {
        line.trim_end().strip_prefix(sign) == Some("---") && !previous.trim_start().starts_with(sign)
    })
}
