//! Where the keys that verify tokens come from.

use crate::component::Kind;
use crate::eval::{Eval, Step, Value, unknown};
use crate::translate::part::{Context, Setting};
use crate::translate::template::argument;
use crate::yaml::Yaml;

pub(super) const JWT: &str = "spring.security.oauth2.resourceserver.jwt";

/// What is needed beyond the project's files, from the calls on `jwt`.
pub(super) fn of_server(context: &Context<'_>, calls: &[Step]) -> Eval<Vec<Setting>> {
    let has_bean = context.beans(Kind::Security).any(|one| one.sign.ends_with("JwtDecoder"));
    match calls.iter().rfind(|call| call.name != "jwtAuthenticationConverter").map(Step::parts) {
        Some(("jwkSetUri", [address])) => {
            replacing_files(context, vec![("jwk-set-uri", argument(address)?)], None)
        }
        Some((_, [decoder])) => of_decoder(context, decoder),
        _ if has_bean || context.project.settings.needs(JWT) => Ok(vec![Setting::none_needed()]),
        _ => unknown("where its keys come from"),
    }
}

pub(super) fn of_decoder(context: &Context<'_>, decoder: &Value) -> Eval<Vec<Setting>> {
    let (mut source, mut secret, mut algorithm) = (None, None, Yaml::text("RS256"));
    for step in decoder.steps()? {
        match step.parts() {
            ("withJwkSetUri", [address]) => source = Some(("jwk-set-uri", argument(address)?)),
            // The issuer's keys say which algorithms there are.
            ("fromIssuerLocation" | "fromOidcIssuerLocation", [issuer]) if decoder.steps()?.len() == 1 => {
                return replacing_files(context, vec![("issuer-uri", argument(issuer)?)], None);
            }
            ("withSecretKey", [key])
                if let [made] = &key.steps()?[..]
                    && let [bytes, _] = &made.arguments[..] =>
            {
                (secret, algorithm) = (Some(argument(bytes)?.into_secret("jwt.secret")), Yaml::text("HS256"));
            }
            ("macAlgorithm" | "jwsAlgorithm", [name]) => algorithm = argument(name)?,
            ("build", []) => {}
            _ => return step.unknown(),
        }
    }
    replacing_files(context, source.into_iter().chain([("jws-algorithms", algorithm)]).collect(), secret)
}

/// Spring then passes over the files' keys, which a second file cannot remove.
fn replacing_files(
    context: &Context<'_>,
    values: Vec<(&str, Yaml)>,
    secret: Option<Yaml>,
) -> Eval<Vec<Setting>> {
    let (files, mut settings) = (context.project.settings.get(JWT), Vec::new());
    for name in ["issuer-uri", "jwk-set-uri", "public-key-location", "audiences"] {
        if files.get(name).exists() && values.iter().all(|(given, _)| *given != name) {
            return unknown(format!("how it combines with {JWT}.{name}"));
        }
    }
    for (name, value) in values {
        // It would be its own placeholder.
        if !value.inline().contains(JWT) {
            settings.push(Setting::at(&[JWT, name], value));
        }
    }
    settings.extend(secret.map(|secret| Setting::own(&["jwt", "secret"], secret)));
    settings.push(Setting::none_needed());
    Ok(settings)
}
