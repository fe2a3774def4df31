//! One segment of a path pattern, or one label of a host pattern.

use compact_str::CompactString;

use crate::java_regex::JavaRegex;
use crate::message::Variables;

/// How a pattern's literal text is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Case {
    Exact,
    Folded,
}

pub(super) enum Segment {
    Literal(CompactString),
    /// A literal in any letter case.
    Folded(CompactString),
    /// `*`
    Any,
    /// `{name}`
    Variable(CompactString),
    /// Anything else, with the names of the expression's groups.
    Mixed(Box<JavaRegex>, Vec<CompactString>),
}

impl Segment {
    pub(super) fn parse(text: &str, case: Case) -> Result<Self, String> {
        if !text.contains(['*', '?', '{', '}']) {
            return Ok(match case {
                Case::Exact => Self::Literal(text.into()),
                Case::Folded => Self::Folded(folded(text).collect()),
            });
        }
        if text == "*" {
            return Ok(Self::Any);
        }
        let (mut expression, mut names, mut rest) = (String::from("(?s)"), Vec::new(), text);
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            match character {
                '*' => expression.push_str(".*"),
                '?' => expression.push('.'),
                '}' => return Err("it has a } without a {".into()),
                '{' => {
                    let (inside, after) = split_outside_braces(rest, '}').ok_or("it has a { without a }")?;
                    let (name, constraint) = inside.split_once(':').unwrap_or((inside, ".*"));
                    if inside == name && inside.len() + 2 == text.len() {
                        return variable_name(name).map(Self::Variable);
                    }
                    names.push(variable_name(name)?);
                    expression.extend(["(", constraint, ")"]);
                    rest = after;
                }
                _ if case == Case::Folded && character.is_alphabetic() => {
                    expression.push_str(&format!("(?iu:{character})"))
                }
                _ => expression.push_str(&fancy_regex::escape(character.encode_utf8(&mut [0; 4]))),
            }
        }
        let regex = JavaRegex::whole(&expression)?;
        if regex.group_count() != names.len() {
            return Err("a variable's expression cannot hold a capturing group; write (?:...)".into());
        }
        Ok(Self::Mixed(Box::new(regex), names))
    }

    pub(super) fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
    }

    pub(super) fn names(&self) -> &[CompactString] {
        match self {
            Self::Literal(_) | Self::Folded(_) | Self::Any => &[],
            Self::Variable(name) => std::slice::from_ref(name),
            Self::Mixed(_, names) => names,
        }
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => literal == text,
            Self::Folded(literal) => folded(text).eq(literal.chars()),
            Self::Any | Self::Variable(_) => !text.is_empty(),
            Self::Mixed(regex, names) => (names.is_empty() || !text.is_empty()) && regex.is_match(text),
        }
    }

    pub(super) fn capture(&self, text: &str, variables: &mut Variables) {
        match self {
            Self::Variable(name) => variables.push((name.clone(), text.into())),
            Self::Mixed(regex, names) if !names.is_empty() => {
                let groups = regex.groups(text).unwrap_or_default();
                variables.extend(names.iter().cloned().zip(groups.into_iter().map(Into::into)));
            }
            _ => {}
        }
    }
}

/// Upper case comes first, since some servers take the long s and the dotless i for `s` and `i`.
fn folded(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter_map(|character| character.to_uppercase().next()?.to_lowercase().next())
}

pub(super) fn variable_name(name: &str) -> Result<CompactString, String> {
    let starts_well = name.starts_with(|first: char| first.is_alphabetic() || "_$".contains(first));
    if starts_well && name.chars().all(|character| character.is_alphanumeric() || "_$-".contains(character)) {
        Ok(name.into())
    } else {
        Err(format!("{{{name}}} is not a variable's name"))
    }
}

/// Splits at the first `separator` that is in no variable.
pub(super) fn split_outside_braces(text: &str, separator: char) -> Option<(&str, &str)> {
    let (mut depth, mut escaped) = (0_usize, false);
    text.split_once(|character| {
        let splits = character == separator && depth == 0 && !escaped;
        match character {
            '{' if !escaped => depth += 1,
            '}' if !escaped => depth = depth.saturating_sub(1),
            _ => {}
        }
        escaped = character == '\\' && !escaped;
        splits
    })
}
