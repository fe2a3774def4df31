//! Property names, and Spring Boot's relaxed way of comparing them.

use std::rc::Rc;

/// The most parts in a name, and the deepest nesting of anything else.
pub(crate) const MAX_DEPTH: usize = 64;

/// One part of a name such as `routes[0].uri`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Segment {
    Name { written: Rc<str>, canonical: Rc<str> },
    Index(usize),
}

impl Segment {
    pub(crate) fn name(written: &str) -> Self {
        Self::Name { written: written.into(), canonical: canonical(written).into() }
    }

    fn index_or_name(text: &str) -> Self {
        digits(text).map_or_else(|| Self::name(text), Self::Index)
    }

    /// Its place in a list. Spring takes `routes.0` for `routes[0]`.
    pub(crate) fn index(&self) -> Option<usize> {
        match self {
            Self::Name { written, .. } => digits(written),
            Self::Index(index) => Some(*index),
        }
    }

    pub(crate) fn written(&self) -> String {
        match self {
            Self::Name { written, .. } => written.to_string(),
            Self::Index(index) => index.to_string(),
        }
    }

    /// What it counts for against the limit on a file's expanded size.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + if let Self::Name { written, .. } = self { written.len() } else { 0 }
    }

    pub(crate) fn is_garbled(&self) -> bool {
        matches!(self, Self::Name { written, .. } if written.contains(char::REPLACEMENT_CHARACTER))
    }

    pub(crate) fn is(&self, canonical_name: &str) -> bool {
        matches!(self, Self::Name { canonical, .. } if **canonical == *canonical_name)
    }
}

fn digits(text: &str) -> Option<usize> {
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| text.parse().unwrap_or(usize::MAX))
}

/// Makes `replenishRate`, `replenish-rate` and `REPLENISH_RATE` the same.
pub(crate) fn canonical(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Splits at dots and brackets. Text in brackets stays whole: `[/**]`.
pub(crate) fn parse(mut key: &str) -> Vec<Segment> {
    let mut segments = Vec::new();
    while !key.is_empty() {
        if segments.len() == MAX_DEPTH {
            // Too long to mean anything, and each unclosed bracket would search the rest again.
            segments.push(Segment::name(std::mem::take(&mut key)));
        } else if let Some((inside, rest)) = key.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            segments.push(Segment::index_or_name(inside));
            key = rest;
        } else {
            let end = key
                .char_indices()
                .skip(1)
                .find(|&(_, c)| c == '.' || c == '[')
                .map_or(key.len(), |found| found.0);
            segments.push(Segment::name(&key[..end]));
            key = &key[end..];
        }
        key = key.trim_start_matches('.');
    }
    segments
}

/// `SPRING_CLOUD_GATEWAY_ROUTES_0_URI`. Which underscores stand for dashes is settled when it is read.
pub(crate) fn parse_variable(name: &str) -> Vec<Segment> {
    name.to_lowercase()
        .split(['_', '.', '[', ']'])
        .filter(|part| !part.is_empty())
        .map(Segment::index_or_name)
        .collect()
}

pub(crate) fn display(segments: &[Segment]) -> String {
    let mut text = String::new();
    for segment in segments {
        match segment {
            Segment::Index(index) => text += &format!("[{index}]"),
            Segment::Name { written, .. } if written.contains(['.', '/']) => text += &format!("[{written}]"),
            Segment::Name { written, .. } if text.is_empty() => text += written,
            Segment::Name { written, .. } => text.extend([".", written]),
        }
    }
    text
}
