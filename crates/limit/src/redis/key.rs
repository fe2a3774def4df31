//! The names of buckets in Redis. Users' stored state depends on these: see docs/stored-format.md.

use std::fmt::Write;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::claim::Bucket;
use crate::remote::{NODES_LIMIT, PROBE_LIMIT};
use crate::rule::Kind;

const FORMAT_VERSION: &str = "v1";
/// A longer key is stored as a digest.
const MAX_PLAIN_KEY: usize = 64;

/// Braces would pick a Cluster slot, `:` separates the parts, `#` marks a digest and `%` an escape.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'#').add(b'{').add(b'}').add(b':');

pub(super) struct Keys {
    stem: String,
    cluster: bool,
}

impl Keys {
    pub(super) fn new(prefix: &str, cluster: bool) -> Self {
        Self { stem: format!("{}:{FORMAT_VERSION}:", utf8_percent_encode(prefix, ESCAPED)), cluster }
    }

    /// The bucket's key, and a second one in Spring's layout.
    pub(super) fn of(&self, bucket: &Bucket) -> (String, Option<String>) {
        let (name, kind, key) = (bucket.limit.name(), bucket.limit.rule().kind, bucket.key.as_str());
        if kind == Kind::SpringBucket {
            let dot = if name.is_empty() { "" } else { "." };
            let mut stem = format!("request_rate_limiter.{{{name}{dot}{key}}}");
            if self.cluster && hashed_part(&stem) == stem {
                // Empty braces would put the two keys in different slots, and a client could cause errors at will.
                stem.insert_str(0, "{untagged}");
            }
            return (format!("{stem}.tokens"), Some(format!("{stem}.timestamp")));
        }
        let mut full = String::with_capacity(self.stem.len() + name.len() + MAX_PLAIN_KEY + 8);
        full.push_str(&self.stem);
        match name {
            NODES_LIMIT => full.push_str("nodes"),
            PROBE_LIMIT => full.extend(["probe:{", key, "}"]),
            _ => {
                full.extend([kind.tag(), ":"]);
                full.extend(utf8_percent_encode(name, ESCAPED).chain([":"]));
                if key.len() <= MAX_PLAIN_KEY {
                    full.extend(utf8_percent_encode(key, ESCAPED));
                } else {
                    full.push('#');
                    Sha256::digest(key).iter().take(16).for_each(|byte| _ = write!(full, "{byte:02x}"));
                }
            }
        }
        (full, None)
    }
}

/// What Redis Cluster hashes: the text in the first braces if there is any, else the whole key.
pub(super) fn hashed_part(key: &str) -> &str {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
    tag.map(|(tag, _)| tag).filter(|tag| !tag.is_empty()).unwrap_or(key)
}

pub(super) fn slot(key: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(hashed_part(key).as_bytes()) % 16_384
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Memory;
    use crate::{Algorithm, Limit, Rate};

    fn key(prefix: &str, name: &str, key: &str) -> String {
        let limit = Limit::new(name, Algorithm::TokenBucket { rate: Rate::per_second(1), burst: 1 }).unwrap();
        let fingerprint = Memory::new(1, (0, 0)).fingerprint(&limit, key);
        Keys::new(prefix, false).of(&Bucket { limit, key: key.into(), fingerprint }).0
    }

    #[test]
    fn separators_in_any_part_cannot_make_two_keys_meet() {
        assert_eq!(key("shop", "api", "alice"), "shop:v1:tb:api:alice");
        assert_eq!(key("a:b", "c:d", "{e}:%#\n"), "a%3Ab:v1:tb:c%3Ad:%7Be%7D%3A%25%23%0A");
        assert_ne!(key("p", "a:b", "c"), key("p", "a", "b:c"));
    }

    #[test]
    fn a_long_key_is_stored_as_a_digest() {
        assert_eq!(key("p", "api", &"a".repeat(65)), "p:v1:tb:api:#635361c48bb9eab14198e76ea8ab7f1a");
    }

    #[test]
    fn slots_agree_with_the_client_library() {
        for key in ["a", "x{a}y", "{}a", "a{", "{a}{b}", "{{a}}", "键"] {
            assert_eq!(
                redis::cluster_routing::Slot::new(slot(key)),
                Some(redis::cluster_routing::Slot::for_key(key))
            );
        }
    }
}
