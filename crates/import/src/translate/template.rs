//! Text as settings hold it. What Java took literally must not become a placeholder or a hole.

use crate::eval::{Eval, Piece, Text, Value, unknown};
use crate::secret::{has_login, is_secret};
use crate::yaml::{Yaml, escape_placeholders};

/// The first words of the holes that a body can have.
const SOURCES: [&str; 22] = [
    "ip", "address", "uuid", "path", "method", "host", "route", "header", "query", "cookie", "var", "jwt",
    "json", "form", "content", "request", "now", "scheme", "script", "lookup", "status", "message",
];

/// An argument of `AddResponseHeader` that its short form has no place for.
pub(super) const ON_ERRORS: &str = "on-errors";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// An argument of one of Spring's own filters, in which braces mean what they meant there.
    Argument,
    Header,
    Key,
    Body,
}

fn protect_braces(text: &str, place: Place) -> Eval<String> {
    let mut chunks = text.split('{');
    let mut protected = chunks.next().unwrap_or_default().to_owned();
    for chunk in chunks {
        let (inside, after) = chunk.split_once('}').unwrap_or(("", ""));
        let first_word =
            inside.trim_start().split(|one: char| !one.is_alphanumeric()).next().unwrap_or_default();
        let is_source =
            SOURCES.contains(&first_word.to_lowercase().as_str()) || inside.starts_with("retry-after");
        let is_name =
            inside.trim_start().starts_with(|one: char| one.is_alphanumeric() || "'_-$.".contains(one));
        match place {
            Place::Header if is_name && !inside.contains('\'') => {
                protected += &format!("{{{{'{inside}'}}}}{after}")
            }
            Place::Header if is_name => return unknown("braces that would be read as a hole"),
            Place::Body if is_source => return unknown("braces that would be read as a hole"),
            _ => protected.extend(["{", chunk]),
        }
    }
    if place == Place::Key && text.contains(['{', '}']) { unknown("braces in a key") } else { Ok(protected) }
}

/// Its placeholders are escaped, but for those that stand for a `@Value`.
pub(super) fn write(text: &Text, place: Place) -> Eval<String> {
    let (mut written, mut pending) = (String::new(), String::new());
    for piece in &text.0 {
        match piece {
            Piece::Char(character) => pending.push(*character),
            // That source is decoded and has no final slash, which is right for a key but not for an upstream.
            _ if place == Place::Header && piece.source() == Some("path") => {
                return unknown("the path in a header");
            }
            Piece::Hole(choices) if place != Place::Argument => {
                let before = protect_braces(&std::mem::take(&mut pending), place)?;
                // A key groups IPv6 addresses, but whoever reads a header needs the whole one.
                let whole = choices
                    .iter()
                    .map(|one| if one == "ip" && place != Place::Key { "address" } else { one });
                written +=
                    &format!("{}{{{}}}", escape_placeholders(&before), whole.collect::<Vec<_>>().join("|"));
                if before.ends_with('$') || before.contains("${") {
                    return unknown("a dollar sign before a value from the request");
                }
            }
            Piece::Setting(placeholder, _) if !pending.ends_with('\\') && !pending.contains("${") => {
                written.extend(
                    [&protect_braces(&std::mem::take(&mut pending), place)?, placeholder].map(String::as_str),
                );
            }
            _ => return unknown("a value that no setting can express"),
        }
    }
    Ok(written + &escape_placeholders(&protect_braces(&pending, place)?))
}

pub(super) fn yaml(text: &Text, place: Place) -> Eval<Yaml> {
    write(text, place).map(Yaml::Template)
}

/// A value that was given to one of Spring's builders.
pub(super) fn argument(value: &Value) -> Eval<Yaml> {
    Ok(match value {
        Value::Int(number) | Value::Status(number) => Yaml::plain(number),
        Value::Bool(flag) => Yaml::plain(flag),
        Value::Decimal(number) => Yaml::text(number),
        Value::Millis(count) if count % 1000 == 0 => Yaml::text(&format!("{}s", count / 1000)),
        Value::Millis(count) => Yaml::text(&format!("{count}ms")),
        Value::Constant(class, name) if class != "bean" && name.chars().all(|one| !one.is_lowercase()) => {
            Yaml::text(name)
        }
        Value::List(_) => Yaml::list(
            value
                .items()
                .iter()
                .map(
                    |item| {
                        if let Value::List(_) = item { unknown("a list of lists") } else { argument(item) }
                    },
                )
                .collect::<Eval<Vec<_>>>()?,
        ),
        Value::Text(text) => match yaml(text, Place::Argument)? {
            Yaml::Template(url) if has_login(&url) => Yaml::Template(url).into_secret("url"),
            plain => plain,
        },
        _ => return unknown("a value that no setting can express"),
    })
}

/// Marks the value that goes with the name of a header or a parameter such as `X-Api-Key`.
fn mark_secrets(mut arguments: Vec<(&str, Yaml)>) -> Vec<(&str, Yaml)> {
    if let [(_, Yaml::Template(name)), ("value" | "regexp", value), ..] = &mut arguments[..]
        && is_secret(name)
    {
        *value = value.clone().into_secret(name);
    }
    arguments
}

/// A predicate or a filter: in the short form if that reads the same, which the arguments' order must suit.
pub(super) fn call(name: &str, arguments: Vec<(&str, Yaml)>) -> Yaml {
    let arguments = mark_secrets(arguments);
    let short = |value: &Yaml| match value {
        Yaml::Plain(text) | Yaml::Template(text)
            if !text.is_empty() && text.trim() == text && !text.contains(',') && !text.contains("${") =>
        {
            Some(text.clone())
        }
        _ => None,
    };
    let items = arguments.iter().flat_map(|(_, value)| value.items());
    let has_short_form = arguments.iter().all(|(name, _)| *name != ON_ERRORS);
    match items.map(short).collect::<Option<Vec<_>>>().filter(|_| has_short_form) {
        Some(texts) if texts.is_empty() => Yaml::text(name),
        Some(texts) => Yaml::Template(format!("{name}={}", texts.join(", "))),
        None => long_call(name, arguments),
    }
}

pub(super) fn long_call(name: &str, arguments: Vec<(&str, Yaml)>) -> Yaml {
    let call = Yaml::map([("name", Yaml::text(name))]);
    if arguments.is_empty() { call } else { call.with("args", Yaml::map(mark_secrets(arguments))) }
}

/// A replacement for a regular expression, with `${name}` written as Spring's files write it.
pub(super) fn replacement(text: &str) -> Yaml {
    Yaml::Template(text.replace("${", "$\\{"))
}
