//! Key resolvers and rate limiters.

use std::rc::Rc;

use super::part::{Context, Setting};
use super::template::{self, Place};
use crate::eval::{Eval, Halt, Machine, Piece, Question, Text, Value, Web, unknown};
use crate::find::Candidate;
use crate::yaml::Yaml;

/// Sources that every request has.
const ALWAYS: [&str; 3] = ["ip", "path", "method"];
const PRINCIPAL_CLAIM: &str = "spring.security.oauth2.resourceserver.jwt.principal-claim-name";

/// Whether Spring uses this bean where none is named.
fn is_default(context: &Context<'_>, candidate: &Candidate) -> bool {
    candidate.annotations().has_any(&["Primary"]) || context.beans(candidate.kind).count() == 1
}

pub(super) fn key_resolver(context: &Context<'_>, candidate: &Candidate) -> Eval<Vec<Setting>> {
    let key = key(context, &candidate.value(&mut context.machine())?)?;
    let named = Setting::own(&["key-resolvers", &candidate.bean_name(context.project)?], key.clone());
    let default = is_default(context, candidate).then(|| Setting::own(&["default-key-resolver"], key));
    Ok([named].into_iter().chain(default).collect())
}

/// A template, or a list of them.
pub(super) fn key(context: &Context<'_>, resolver: &Value) -> Eval<Yaml> {
    if resolver
        .steps()
        .is_ok_and(|steps| matches!(&steps[..], [only] if only.name == "new PrincipalNameKeyResolver"))
    {
        let claim = context.project.settings.text_or(PRINCIPAL_CLAIM, "sub");
        if context.project.renames_principal() {
            return unknown("the claim that names the caller");
        }
        return Ok(Yaml::text(&format!("{{jwt.{claim}}}")));
    }
    let run = |machine: &mut Machine<'_>| {
        let result = machine.call_named(resolver, "resolve", vec![Value::Web(Web::Exchange(Rc::default()))]);
        match result.and_then(|result| machine.awaited(&result)) {
            // Spring refuses the request either way.
            Ok(Value::Null) | Err(Halt::NullPointer) => Ok(Vec::new()),
            key => {
                let source = |piece| if piece == Piece::Host { Piece::hole("host") } else { piece };
                Ok(vec![Text(key?.text()?.0.into_iter().map(source).collect())])
            }
        }
    };
    let keys = Machine::explore(context.project, run, merge)?;
    if keys
        .iter()
        .any(|key| key.0.is_empty() || key.sources().any(|source| ["now", "uuid"].contains(&source)))
    {
        return unknown("a key that is empty, or new for each request");
    }
    let mut templates = keys.iter().map(|key| template::yaml(key, Place::Key)).collect::<Eval<Vec<_>>>()?;
    match templates.len() {
        0 => unknown("a resolver that never gives a key"),
        1 => Ok(templates.swap_remove(0)),
        _ => Ok(Yaml::list(templates)),
    }
}

/// Of a list of templates, the first whose holes all have values counts.
fn merge(question: &Question, yes: Vec<Text>, no: Vec<Text>) -> Option<Vec<Text>> {
    let Question::Has(source) = question else { return None };
    if let ([yes], [no]) = (&yes[..], &no[..])
        && let Some(both) = yes.or(source, no)
    {
        return Some(vec![both]);
    }
    let is_sure = |key: &Text| {
        key.sources().all(|other| {
            other == source || ALWAYS.contains(&other) || !key.needs(other) && is_filled(key, other)
        })
    };
    let falls_through_rightly = no.is_empty() || yes.last().is_some_and(is_sure);
    (yes.iter().all(|key| key.needs(source)) && falls_through_rightly).then(|| [yes, no].concat())
}

/// Whether the hole with this source ends in a choice that always has a value.
fn is_filled(key: &Text, source: &str) -> bool {
    key.0.iter().all(|piece| match piece {
        Piece::Hole(choices) if choices.iter().any(|choice| choice.starts_with(source)) => {
            choices.last().is_some_and(|last| last.starts_with('\'') || ALWAYS.contains(&last.as_str()))
        }
        _ => true,
    })
}

/// The replenish rate, the burst capacity and, if it is given, the tokens that a request takes.
pub(super) fn numbers(limiter: &Value) -> Eval<Vec<Value>> {
    match &limiter.steps()?[..] {
        [only]
            if only.name == "new RedisRateLimiter"
                && only.arguments.iter().all(|one| matches!(one, Value::Int(_) | Value::Text(_))) =>
        {
            Ok(only.arguments.clone())
        }
        [.., last] => last.unknown(),
        [] => unknown("the limiter"),
    }
}

pub(super) fn rate_limiter(context: &Context<'_>, candidate: &Candidate) -> Eval<Vec<Setting>> {
    let numbers = numbers(&candidate.value(&mut context.machine())?)?;
    let [rate, burst, cost @ ..] = &numbers[..] else { return unknown("a limiter with no numbers") };
    let rate = Yaml::Template(template::write(&rate.text()?, Place::Argument)? + "/s");
    let mut limit = Yaml::map([("rate", rate), ("burst", template::argument(burst)?)]);
    if let Some(cost) = cost.first().filter(|cost| !matches!(cost, Value::Int(1))) {
        limit = limit.with("cost", template::argument(cost)?);
    }
    let name = candidate.bean_name(context.project)?;
    let mut settings = vec![Setting::own(&["limits", &name], limit.clone())];
    if name != "redisRateLimiter" && is_default(context, candidate) {
        settings.push(Setting::own(&["limits", "redisRateLimiter"], limit));
    }
    Ok(settings)
}
