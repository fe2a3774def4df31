//! What a hole may do to its value: `{json.phone:digits}`.

use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::percent_encode;
use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};
use sha2::{Digest, Sha256};

use super::credentials;
use super::source::grouped_address;
use crate::message::path::RESERVED;
use crate::message::{Failure, bytes_of, parse_address};

/// The most bytes that a modifier reads, if it has to read them all.
const MAX_MODIFIED: usize = 64 << 10;

#[derive(Debug, Clone, Copy)]
pub(super) enum Modifier {
    Trim,
    Lower,
    Upper,
    Digits,
    First(usize),
    Last(usize),
    UrlEncode,
    Sha256,
    /// Implied in a key, for an `Authorization` header.
    Credentials,
    /// Implied in a key, for an address that Envoy sends.
    Address,
}

impl Modifier {
    pub(super) fn is_meant(word: &str) -> bool {
        let name = word.split('(').next().unwrap_or_default();
        tollgate_config::nearest(
            name,
            ["trim", "lower", "upper", "digits", "first", "last", "urlencode", "sha256"],
        )
        .is_some()
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let (name, count) =
            lower.strip_suffix(')').and_then(|call| call.split_once('(')).unwrap_or((&lower, ""));
        match (name, count.trim().parse()) {
            ("trim", _) => Ok(Self::Trim),
            ("lower", _) => Ok(Self::Lower),
            ("upper", _) => Ok(Self::Upper),
            ("digits", _) => Ok(Self::Digits),
            ("urlencode", _) => Ok(Self::UrlEncode),
            ("sha256", _) => Ok(Self::Sha256),
            ("first", Ok(count @ 1..)) => Ok(Self::First(count)),
            ("last", Ok(count @ 1..)) => Ok(Self::Last(count)),
            _ => Err(format!(
                "there is no modifier \"{text}\": use trim, lower, upper, digits, first(N), last(N), urlencode or sha256"
            )),
        }
    }

    pub(super) fn apply(self, text: Cow<'_, str>) -> Result<Cow<'_, str>, Failure> {
        Ok(Cow::Owned(match self {
            Self::Credentials => return Ok(credentials::canonical(text)),
            Self::Address => match parse_address(&text) {
                Some(address) => grouped_address(address),
                None => return Ok(text),
            },
            Self::First(count) => text.chars().take(count).collect(),
            Self::Last(count) => {
                text[text.char_indices().nth_back(count - 1).map_or(0, |(start, _)| start)..].into()
            }
            // Cutting it short could hide the part that the upstream reads.
            _ if text.len() > MAX_MODIFIED => {
                return Err(Failure::BadRequest("a field that identifies the caller is too long"));
            }
            Self::Trim => text
                .trim_matches(|character: char| character.is_whitespace() || character.is_control())
                .into(),
            Self::UrlEncode => percent_encode(&bytes_of(&text), RESERVED).to_string(),
            Self::Sha256 => hex::encode(Sha256::digest(bytes_of(&text))),
            Self::Lower => text.to_lowercase(),
            Self::Upper => text.to_uppercase(),
            Self::Digits => text.chars().filter_map(ascii_digit).collect(),
        }))
    }
}

/// Phone number libraries read the digits of every script. Unicode lays those out in runs from 0 to 9.
fn ascii_digit(character: char) -> Option<char> {
    static RUNS: LazyLock<Vec<ClassUnicodeRange>> =
        LazyLock::new(|| match regex_syntax::parse(r"\p{Nd}").map(|class| class.into_kind()) {
            Ok(HirKind::Class(Class::Unicode(class))) => class.ranges().into(),
            _ => Vec::new(),
        });
    if character.is_ascii() {
        return character.is_ascii_digit().then_some(character);
    }
    let run = RUNS.get(RUNS.partition_point(|run| run.end() < character))?;
    char::from_digit(u32::from(character).checked_sub(run.start().into())? % 10, 10)
}
