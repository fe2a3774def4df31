//! One spelling for an `Authorization` header, so that a client cannot get a fresh bucket by respelling it.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

/// As clients usually write them. Any other scheme gets one capital letter.
const SCHEMES: [&str; 13] = [
    "Bearer",
    "Basic",
    "ApiKey",
    "Api-Key",
    "AWS",
    "AWS4-HMAC-SHA256",
    "DPoP",
    "HMAC",
    "JWT",
    "NTLM",
    "OAuth",
    "SharedKey",
    "SSWS",
];

/// Servers take Base64 without its padding, and with any bits after the last byte.
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// A scheme's letter case, and the blanks after it, mean nothing (RFC 9110, 11.1 and 11.4).
pub(super) fn canonical(text: Cow<'_, str>) -> Cow<'_, str> {
    let Some((scheme, rest)) = text.split_once([' ', '\t']) else { return text };
    let credentials = rest.trim_ascii_start();
    if scheme == "Bearer" && text.starts_with("Bearer ") && credentials.len() == rest.len() {
        return text;
    }
    let scheme = SCHEMES.iter().find(|known| known.eq_ignore_ascii_case(scheme)).map_or_else(
        || {
            let mut other = scheme.to_ascii_lowercase();
            other.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
            other
        },
        |&known| known.into(),
    );
    let login = (scheme == "Basic").then(|| LENIENT.decode(credentials).ok()).flatten();
    format!("{scheme} {}", login.map_or(credentials.into(), |login| LENIENT.encode(login))).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_meet_in_the_usual_one() {
        for (usual, others) in [
            ("Bearer k1", ["bearer k1", "BEARER   k1", "Bearer\tk1"]),
            ("Basic YTpiYw==", ["basic YTpiYw", "Basic YTpiYx==", "Basic  YTpiYw="]),
            ("JWT a.B", ["jwt a.B", "Jwt a.B", "JWT \ta.B"]),
            ("Token Ab c", ["token Ab c", "TOKEN Ab c", "Token  Ab c"]),
        ] {
            for text in others.into_iter().chain([usual]) {
                assert_eq!(canonical(text.into()), usual, "{text}");
            }
        }
        assert_eq!(canonical("sk-Raw".into()), "sk-Raw");
    }
}
