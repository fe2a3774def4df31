//! Bytes as text, and back, with nothing lost.
//!
//! Headers, paths and queries are mostly UTF-8, but may be any bytes. Each byte that is not UTF-8 stands in the text as
//! one of the last 128 private-use characters, so that patterns and templates can work on it and give it back.

use std::borrow::Cow;

use http::HeaderValue;
use percent_encoding::percent_decode;

const BEFORE_STAND_INS: u32 = 0x10_FF00;
/// Begins every stand-in in UTF-8.
const LEADING_BYTE: u8 = 0xF4;

fn stands_for(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BEFORE_STAND_INS)?).ok().filter(|byte| !byte.is_ascii())
}

pub(crate) fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(bytes).ok().filter(|_| !bytes.contains(&LEADING_BYTE)) {
        return text.into();
    }
    let stand_in = |byte: &u8| char::from_u32(BEFORE_STAND_INS + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match stands_for(character) {
                Some(_) => {
                    text.extend(character.encode_utf8(&mut [0; 4]).as_bytes().iter().filter_map(stand_in))
                }
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    text.into()
}

pub(crate) fn bytes_of(text: &str) -> Cow<'_, [u8]> {
    if !text.as_bytes().contains(&LEADING_BYTE) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match stands_for(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes.into()
}

pub(crate) fn percent_decoded(escaped: &[u8]) -> Cow<'_, str> {
    match percent_decode(escaped).into() {
        Cow::Borrowed(bytes) => text_of(bytes),
        Cow::Owned(bytes) => text_of(&bytes).into_owned().into(),
    }
}

/// A name or a value in a query or a form.
pub(crate) fn form_decoded(escaped: &[u8]) -> Cow<'_, str> {
    if !escaped.contains(&b'+') {
        return percent_decoded(escaped);
    }
    let spaced: Vec<_> = escaped.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decoded(&spaced).into_owned().into()
}

/// Spaces around a value mean nothing in HTTP/1.1, and are an error in HTTP/2.
pub(crate) fn header_value(text: &str) -> Result<HeaderValue, &'static str> {
    HeaderValue::from_bytes(&bytes_of(text.trim_matches([' ', '\t'])))
        .map_err(|_| "a header's value cannot hold a line break or another control character")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_and_utf_8_is_itself() {
        assert_eq!(text_of("Zoë 小明".as_bytes()), "Zoë 小明");
        let pieces: [&[u8]; 7] =
            [b"a", b"\xb2", b"\xf4", b"\x8f", b"\xbe", "明".as_bytes(), "\u{10ffb2}".as_bytes()];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let bytes: Vec<u8> = (0..6).flat_map(|_| pieces[rng.usize(..pieces.len())]).copied().collect();
            assert_eq!(bytes_of(&text_of(&bytes)), bytes);
        }
    }
}
