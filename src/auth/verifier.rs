//! Checking a token's signature and claims.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Validation, dangerous, get_current_timestamp};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use tollgate_config::Value;

use super::key::{Signing, VerifyKey, header_of};
use super::key_set::KeySet;
use super::{purpose, unauthorized};
use crate::message::{Claims, Stop};
use crate::setting::{Context, Form, JWT_SECRET, JWT_SECRET_BASE64, SPRING_JWT, Setting};
use crate::upstream::Client;

pub(super) const JWT: Setting<Form> =
    Setting::new("jwt", Form::Group(&[]), "Tokens signed with a shared secret");
pub(super) const TYPES: Setting<Form> = Setting::new(
    "jwt.types",
    Form::List(&Form::Scalar),
    "Values of a token's `typ` header to accept, besides those of plain and access tokens",
);

/// As in Spring Security.
const CLOCK_SKEW_SECONDS: u64 = 60;
const REMEMBERED_BYTES: u64 = 16 << 20;
const REMEMBERED_FOR: Duration = Duration::from_secs(30);

enum Keys {
    Fixed(VerifyKey),
    Published(Arc<KeySet>),
}

pub(super) struct Verifier {
    keys: Keys,
    issuer: Option<String>,
    audiences: Vec<String>,
    /// If there are none, any that suits the key.
    algorithms: Vec<Signing>,
    /// The token types that are accepted besides the usual ones.
    types: Vec<String>,
    /// Claims and their size by the token's digest, since a signature costs more than the rest of a request.
    verified: moka::sync::Cache<[u8; 32], (Claims, usize)>,
}

/// Text that is not strictly Base64 is read as jjwt 0.9 read it, whose users wrote any phrase: what is not in the
/// alphabet is passed over, and so is an incomplete last group.
fn decode_secret(text: &str) -> Option<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let mut kept =
        text.replace(|character: char| !character.is_ascii_alphanumeric() && !"+/=".contains(character), "");
    kept.truncate(kept.len() / 4 * 4);
    GeneralPurpose::new(&STANDARD, config).decode(kept).ok().filter(|bytes| !bytes.is_empty())
}

impl Verifier {
    pub(super) fn read(context: &Context<'_>) -> Option<Self> {
        let (spring, own) = (context.root.get(SPRING_JWT), JWT.node(&context.own));
        let [issuer, key_set, public_key] =
            ["issuer-uri", "jwk-set-uri", "public-key-location"].map(|name| spring.get(name).value());
        let [secret, encoded] = [JWT_SECRET, JWT_SECRET_BASE64].map(|setting| setting.value(&context.own));
        secret.iter().chain(&encoded).for_each(|secret| _ = secret.resolved());
        let given: Vec<_> = [&secret, &encoded, &key_set, &public_key].into_iter().flatten().collect();
        if let [used, unused, ..] = given[..] {
            unused.warn(
                format!("{} has no effect, since {} verifies tokens", unused.name(), used.name()),
                "remove one",
            );
        }
        let algorithms = spring.get("jws-algorithms").or(&spring.get("jws-algorithm")).values();
        let algorithm =
            |name: &Value<'_>| name.convert(|text| Signing::parse(text).ok_or("write a name such as RS256"));
        let (audiences, types) = (spring.get("audiences").values(), TYPES.node(&context.own).values());
        // A misspelt `audiences` would let other services' tokens in.
        for (value, spelling) in spring.unread() {
            let help = spelling.map_or("remove it".into(), |name| format!("did you mean {name}?"));
            value.warn(format!("{} has no effect in Tollgate", value.name()), help);
        }
        let refuse =
            |value: &Value<'_>, what: &str| value.error(format!("{} is not {what}", value.name()), "");
        let keys = match (secret, encoded, key_set, public_key, &issuer) {
            (Some(secret), ..) => Keys::Fixed(
                DecodingKey::from_secret(secret.resolved()?.as_bytes())
                    .map(VerifyKey::Usual)
                    .map_err(|_| refuse(&secret, "a usable secret"))
                    .ok()?,
            ),
            (_, Some(secret), ..) => Keys::Fixed(
                decode_secret(secret.resolved()?.trim())
                    .and_then(|bytes| DecodingKey::from_secret(&bytes).ok())
                    .map(VerifyKey::Usual)
                    .ok_or_else(|| refuse(&secret, "Base64"))
                    .ok()?,
            ),
            (_, _, Some(url), ..) => Keys::Published(KeySet::read(&url, false, context)?),
            (.., Some(location), _) => {
                let key = VerifyKey::from_pem(&context.resource(&location)?).ok_or(());
                Keys::Fixed(key.map_err(|()| refuse(&location, "a public key in PEM")).ok()?)
            }
            (.., Some(issuer)) => Keys::Published(KeySet::read(issuer, true, context)?),
            (.., None) => {
                let node = if own.exists() { own } else { spring };
                node.error(
                    "the key that verifies tokens is blank",
                    "give it a value; without one no caller would be checked",
                );
                return None;
            }
        };
        let weigh =
            |_: &[u8; 32], (_, size): &(Claims, usize)| u32::try_from(256 + 4 * size).unwrap_or(u32::MAX);
        Some(Self {
            keys,
            issuer: issuer.and_then(|issuer| issuer.resolved().map(|text| text.trim().to_owned())),
            audiences: audiences.iter().filter_map(Value::resolved).map(str::to_owned).collect(),
            algorithms: algorithms.iter().filter_map(algorithm).collect(),
            types: types.iter().map(|kind| purpose::bare_type(kind.text())).collect(),
            verified: moka::sync::Cache::builder()
                .max_capacity(REMEMBERED_BYTES)
                .weigher(weigh)
                .time_to_live(REMEMBERED_FOR)
                .build(),
        })
    }

    pub(super) async fn verify(&self, token: &str, client: &Arc<Client>) -> Result<Claims, Stop> {
        let digest = Sha256::digest(token).into();
        let is_current = |claims: &Claims| {
            claims.0["exp"]
                .as_f64()
                .is_none_or(|expiry| expiry + CLOCK_SKEW_SECONDS as f64 >= get_current_timestamp() as f64)
        };
        if let Some((claims, _)) = self.verified.get(&digest).filter(|(claims, _)| is_current(claims)) {
            return Ok(claims);
        }
        let claims = match &self.keys {
            Keys::Fixed(key) => self.check(token, key, None)?,
            Keys::Published(set) => {
                let header = header_of(token).ok_or_else(|| unauthorized(Some("the token is malformed")))?;
                let mut outcome = Err(unauthorized(Some("the token's key is not known")));
                for published in set.find(header["kid"].as_str(), client).await? {
                    outcome = outcome.or_else(|_| self.check(token, &published.key, published.algorithm));
                }
                outcome?
            }
        };
        let claims = self.admit(token, claims)?;
        self.verified.insert(digest, (claims.clone(), token.len()));
        Ok(claims)
    }

    /// Published keys would need a socket, so their tokens are taken at their word.
    pub(super) fn verify_offline(&self, token: &str, note: impl Fn(&str)) -> Result<Claims, Stop> {
        if let Keys::Fixed(key) = &self.keys {
            return self.admit(token, self.check(token, key, None)?);
        }
        note("the token's signature was not checked");
        self.admit(token, dangerous::insecure_decode_claims(token).map_err(|_| unauthorized(None))?)
    }

    fn admit(&self, token: &str, claims: Json) -> Result<Claims, Stop> {
        let header = header_of(token).ok_or_else(|| unauthorized(Some("the token is malformed")))?;
        purpose::check(&header, &claims, &self.types).map_err(|why| unauthorized(Some(why)))?;
        Ok(Claims(Arc::new(claims)))
    }

    /// `only` is the algorithm that the key is published for.
    fn check(&self, token: &str, key: &VerifyKey, only: Option<Signing>) -> Result<Json, Stop> {
        let mut rules = Validation::default();
        rules.required_spec_claims.clear();
        (rules.leeway, rules.validate_nbf, rules.validate_aud) =
            (CLOCK_SKEW_SECONDS, true, !self.audiences.is_empty());
        if let Some(issuer) = &self.issuer {
            rules.set_issuer(&[issuer]);
            rules.required_spec_claims.insert("iss".into());
        }
        if rules.validate_aud {
            rules.set_audience(&self.audiences);
            rules.required_spec_claims.insert("aud".into());
        }
        let accepted = |signing| {
            only.is_none_or(|only| only == signing)
                && (self.algorithms.is_empty() || self.algorithms.contains(&signing))
        };
        key.verify(token, accepted, rules).map_err(|error| {
            unauthorized(Some(match error.kind() {
                ErrorKind::ExpiredSignature => "the token has expired",
                ErrorKind::ImmatureSignature => "the token is not valid yet",
                ErrorKind::InvalidIssuer
                | ErrorKind::InvalidAudience
                | ErrorKind::MissingRequiredClaim(_) => "the token has another issuer or audience",
                _ => "the token is not valid",
            }))
        })
    }
}
