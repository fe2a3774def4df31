//! A key that verifies tokens. `jsonwebtoken` knows every usual kind but P-521, for ES512.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header, Validation, dangerous, decode, encode,
};
use p521::ecdsa::signature::Verifier;
use p521::ecdsa::{Signature, VerifyingKey};
use p521::pkcs8::DecodePublicKey;
use serde_json::Value as Json;

const P521_COORDINATE: usize = 66;

pub(super) enum VerifyKey {
    Usual(DecodingKey),
    P521(Box<VerifyingKey>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signing {
    Usual(Algorithm),
    Es512,
}

impl Signing {
    pub(super) fn parse(name: &str) -> Option<Self> {
        if name == "ES512" { Some(Self::Es512) } else { name.parse().ok().map(Self::Usual) }
    }
}

pub(super) fn header_of(token: &str) -> Option<Json> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').next()?).ok()?).ok()
}

impl VerifyKey {
    pub(super) fn from_pem(pem: &[u8]) -> Option<Self> {
        if let Some(key) =
            str::from_utf8(pem).ok().and_then(|pem| VerifyingKey::from_public_key_pem(pem.trim()).ok())
        {
            return Some(Self::P521(Box::new(key)));
        }
        let key = DecodingKey::from_rsa_pem(pem).or_else(|_| DecodingKey::from_ec_pem(pem));
        key.or_else(|_| DecodingKey::from_ed_pem(pem)).ok().map(Self::Usual)
    }

    /// A public key only: a published secret is no secret.
    pub(super) fn from_jwk(mut jwk: Json) -> Option<Self> {
        // Issuers write numbers in either Base64, padded or not, and Spring's library reads them all.
        for name in ["n", "e", "x", "y"] {
            if let Some(Json::String(number)) = jwk.get_mut(name) {
                *number = number.replace('+', "-").replace('/', "_").replace(['=', '\r', '\n'], "");
            }
        }
        if jwk["crv"] != "P-521" {
            let key = DecodingKey::from_jwk(&serde_json::from_value(jwk).ok()?).ok()?;
            return (key.family() != AlgorithmFamily::Hmac).then_some(Self::Usual(key));
        }
        let mut point = vec![4];
        for name in ["x", "y"] {
            let number = BASE64_URL_SAFE_NO_PAD.decode(jwk[name].as_str()?).ok()?;
            point.extend(std::iter::repeat_n(0, P521_COORDINATE.checked_sub(number.len())?).chain(number));
        }
        VerifyingKey::from_sec1_bytes(&point).ok().map(Box::new).map(Self::P521)
    }

    /// Gives the claims, if the signature is of an `accepted` kind and they meet the `rules`.
    pub(super) fn verify(
        &self,
        token: &str,
        accepted: impl Fn(Signing) -> bool,
        mut rules: Validation,
    ) -> Result<Json, Error> {
        match self {
            Self::Usual(key) => {
                rules.algorithms = Validation::new_for_family(key.family()).algorithms;
                rules.algorithms.retain(|&algorithm| accepted(Signing::Usual(algorithm)));
                decode(token, key, &rules).map(|token| token.claims)
            }
            Self::P521(key) => {
                is_signed_by(key, token)
                    .filter(|()| accepted(Signing::Es512))
                    .ok_or(ErrorKind::InvalidSignature)?;
                // The library judges claims only behind a signature that it knows, so it is given one.
                let (claims, secret): (Json, _) = (dangerous::insecure_decode_claims(token)?, [0; 32]);
                let copy = encode(&Header::default(), &claims, &EncodingKey::from_secret(&secret)?)?;
                rules.algorithms = vec![Header::default().alg];
                decode(copy, &DecodingKey::from_secret(&secret)?, &rules).map(|token| token.claims)
            }
        }
    }
}

fn is_signed_by(key: &VerifyingKey, token: &str) -> Option<()> {
    let (message, signature) = token.rsplit_once('.')?;
    let signature = Signature::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let header = header_of(token)?;
    (header["alg"] == "ES512").then_some(())?;
    key.verify(message.as_bytes(), &signature).ok()
}
