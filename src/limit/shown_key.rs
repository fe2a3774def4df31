//! Keys as they are told to a billing system, which must not learn anybody's credentials.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::meter::KEPT_OF_KEY;
use super::{Metering, short_key};
use crate::key::Secrecy;
use crate::message::bytes_of;

impl Metering {
    /// The key, or the SHA-256 of its token if it is a credential. It takes a key as it is stored.
    pub(crate) fn shown_key<'k>(&self, key: &'k str) -> Cow<'k, str> {
        shown(self.secrecy, key)
    }
}

fn shown(secrecy: Secrecy, key: &str) -> Cow<'_, str> {
    let key = short_key(key);
    let secret = match (secrecy, digest_of_long_key(&key)) {
        (Secrecy::None, _) => return key,
        // Its `#` stays, so that a client cannot spell a key that is shown as another's token.
        (_, Some(digest)) => return digest.to_owned().into(),
        (Secrecy::Credentials, None) => key.split_once(' ').map_or(&*key, |(_scheme, token)| token),
        (Secrecy::Mixed, None) => &key,
    };
    hex::encode(Sha256::digest(bytes_of(secret))).into()
}

/// The end of a key that [`short_key`] has cut, from its `#` on. The rest of such a key is gone.
fn digest_of_long_key(key: &str) -> Option<&str> {
    let (kept, digest) = key.rsplit_once('#')?;
    let is_digest = digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_digest && (KEPT_OF_KEY - 3..=KEPT_OF_KEY).contains(&kept.len())).then(|| &key[kept.len()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIGEST_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn a_credential_is_shown_as_the_digest_of_its_token() {
        for key in ["Bearer abc", "Token abc", "abc"] {
            assert_eq!(shown(Secrecy::Credentials, key), DIGEST_OF_ABC);
            assert_eq!(shown(Secrecy::None, key), key);
        }
        assert_ne!(shown(Secrecy::Mixed, "a:Bearer abc"), shown(Secrecy::Mixed, "b:Bearer abc"));
    }

    #[test]
    fn nothing_of_a_long_credential_shows() {
        for key in [format!("Bearer {}", "secret".repeat(50)), format!("Bearer x{}", "密".repeat(99))] {
            let expected = format!("#{}", hex::encode(Sha256::digest(&key)));
            assert_eq!(shown(Secrecy::Credentials, &short_key(&key)), expected);
            assert_eq!(shown(Secrecy::Mixed, &key), expected);
        }
    }
}
