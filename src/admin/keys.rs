//! Reading, resetting and topping up one key's bucket.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tollgate_limit::MAX_TOKENS;

use super::overrides::{self, Options, Order, check_reason};
use super::{Answer, Node, Problem, find_limit, milliseconds};
use crate::fleet::{Change, Entry, Id, Kind};
use crate::limit::{self, Level, Metering, Policy, RequestLimit, Stated, TierChoice, Use, short_key};
use crate::node::process::Process;

/// The bucket that a request to the API names.
pub(super) struct Bucket {
    limit: Arc<RequestLimit>,
    key: String,
    plan: Option<String>,
    options: Options,
}

#[derive(Deserialize)]
struct Choice {
    plan: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Spelling {
    /// Whether the key is as a client would send it, before the template's modifiers.
    #[serde(default)]
    typed: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Grant {
    tokens: u64,
    reason: Option<String>,
}

impl FromRequestParts<Arc<Process>> for Bucket {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, process: &Arc<Process>) -> Result<Self, Problem> {
        let Path((name, key)) = Path::<(String, String)>::from_request_parts(parts, process).await?;
        let (Query(Choice { plan }), Query(options)) =
            (Query::try_from_uri(&parts.uri)?, Query::try_from_uri(&parts.uri)?);
        let limit = find_limit(process, &name)?;
        if plan.as_ref().is_some_and(|plan| limit.policy.plan_names().all(|known| known != plan)) {
            return Err(Problem::bad_request(format!("the limit {name} has no such plan")));
        }
        Ok(Self { limit, key, plan, options })
    }
}

/// A key may hold slashes, so the router cannot tell where it ends. An encoded slash is always the key's.
fn overridden_key<'k>(uri: &Uri, rest: &'k str) -> Option<&'k str> {
    rest.strip_suffix("/override").filter(|_| uri.path().ends_with("/override"))
}

impl Bucket {
    fn name(&self) -> &str {
        &self.limit.policy.name
    }

    /// The numbers to read it by, and whether they are only a guess at its plan.
    async fn numbers(&self, process: &Process) -> Result<(Arc<Policy>, TierChoice, bool), Problem> {
        let stated = Stated { key: Some(&self.key), plan: self.plan.as_deref(), ..Stated::default() };
        let named = self.limit.ask(&stated).ok().flatten().unwrap_or_default().choice;
        let (policy, choice) = self.limit.in_force_for(&self.key, named, &process.store);
        let is_guess =
            matches!(choice, TierChoice::Ordinary | TierChoice::Blocked(_)) && !policy.plans.is_empty();
        let choice = policy.evident_choice(&process.store, &self.key, choice).await?;
        Ok((policy, choice, is_guess))
    }

    fn keeps_use(&self) -> Option<&Arc<Metering>> {
        self.limit.policy.metering.as_ref().filter(|metering| metering.usage.is_kept())
    }

    async fn describe(&self, process: &Process) -> Result<Value, Problem> {
        let (policy, choice, _) = self.numbers(process).await?;
        let level = match policy.tier_for(&choice) {
            Some(tier) => Some(Level::read(&process.store, &tier.limit, &self.key).await?),
            None => None,
        };
        let (level, key) = (level.as_ref(), short_key(&self.key));
        let tier = self.limit.definition.warm_up.0.and(policy.tier_for(&choice));
        let window = self.keeps_use().and_then(|metering| metering.limit.window_at(process.fleet.now()));
        let (granted, in_force) = process.fleet.read_book(|book| {
            let describe = |(kind, entry)| {
                overrides::describe(&Id::new(kind, self.name(), &key), entry, Some(&self.limit))
            };
            (
                window.map(|window| book.granted(self.name(), &key, &window)),
                book.of_key(self.name(), &key).map(describe),
            )
        });
        Ok(json!({
            "limit": self.name(),
            "unlimited": level.is_none(),
            "remaining": level.map(|level| level.remaining),
            "capacity": level.map(|level| level.capacity),
            "reset_after_ms": level.map(|level| milliseconds(level.reset_after)),
            "exists": level.is_some_and(|level| level.exists),
            "debt": level.map(|level| level.debt),
            "key": self.key,
            "plan": policy.name_choice(&choice).0,
            "granted": granted,
            "override": in_force,
            "warmth": tier.map(|tier| super::hundredths(process.store.warmth(&tier.limit, &self.key))),
        }))
    }

    /// Raises this window's allowance. The same `tag` again changes nothing.
    async fn raise(
        &self,
        process: &Process,
        metering: &Arc<Metering>,
        tag: &[u8],
        change: &Change<'_>,
    ) -> Result<u64, Problem> {
        let (now, tokens) = (process.fleet.now(), change.tokens.unwrap_or(0));
        let window = metering.limit.window_at(now).unwrap_or_default();
        let tag = hex::encode(&Sha256::digest(tag)[..12]).into();
        let id = Id { tag, ..Id::new(Kind::Grant, self.name(), &short_key(&self.key)) };
        let until = Some(metering.kept_until(&window));
        let entry = Entry { since: now, until, grant: Some(Box::new((tokens, window))), ..Entry::default() };
        let is_new = process.fleet.change(id, Some(entry), change).await?;
        // So that the report lists a key that has used nothing.
        metering.add_use(&self.key, now, Use::default());
        Ok(if is_new { tokens } else { 0 })
    }
}

pub(super) async fn read(State(process): Node, uri: Uri, mut bucket: Bucket) -> Answer {
    let Query(Spelling { typed }) = Query::try_from_uri(&uri)?;
    let as_given = bucket.describe(&process).await?;
    let is_known = as_given["exists"] == true || !as_given["override"].is_null();
    let modified = bucket.limit.key.templates().iter().find_map(|template| template.modify(&bucket.key));
    match modified.filter(|key| typed && !is_known && *key != bucket.key) {
        Some(key) => bucket.key = key,
        None => return Ok(Json(as_given)),
    }
    Ok(Json(bucket.describe(&process).await?))
}

pub(super) async fn put(
    State(process): Node,
    uri: Uri,
    bucket: Bucket,
    order: Result<Json<Order>, JsonRejection>,
) -> Answer {
    let key = overridden_key(&uri, &bucket.key);
    let key = key.ok_or(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "PUT goes to the key's /override"))?;
    overrides::set(&process, &bucket.limit, Some(key), order?.0, &bucket.options).await
}

pub(super) async fn delete(
    State(process): Node,
    uri: Uri,
    path: Result<Path<(String, String)>, PathRejection>,
    bucket: Result<Bucket, Problem>,
) -> Answer {
    let Path((name, key)) = path?;
    if let Some(key) = overridden_key(&uri, &key) {
        return overrides::undo(&process, &name, Some(key), &Query::try_from_uri(&uri)?.0).await;
    }
    let bucket = bucket?;
    let (reason, existed) = (bucket.options.for_real()?, bucket.describe(&process).await?["exists"].take());
    process.store.reset(&bucket.limit.policy_in_force().own.limit, &bucket.key).await?;
    tracing::info!("a key of the limit {} was reset through the admin port", bucket.name());
    process.fleet.list(&Change::new("reset", bucket.name(), Kind::Key, reason)).await;
    let mut answer = bucket.describe(&process).await?;
    answer["exists"] = existed;
    Ok(Json(answer))
}

pub(super) async fn grant(
    State(process): Node,
    headers: HeaderMap,
    mut bucket: Bucket,
    grant: Result<Json<Grant>, JsonRejection>,
) -> Answer {
    let key = bucket.key.strip_suffix("/grant").map(str::to_owned);
    bucket.key = key.ok_or(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "POST goes to the key's /grant"))?;
    let (Json(Grant { tokens, reason }), _) = (grant?, bucket.options.for_real()?);
    if bucket.limit.policy.counts_slots() {
        return Err(Problem::bad_request("a concurrency limit has no tokens to top up"));
    }
    let (tokens, (policy, choice, is_guess)) = (tokens.min(MAX_TOKENS), bucket.numbers(&process).await?);
    let change = Change::new("grant", bucket.name(), Kind::Key, check_reason(&reason)?);
    let added = match (bucket.keeps_use(), policy.tier_for(&choice)) {
        (_, None) => 0,
        (Some(metering), _) => {
            let random = uuid::Uuid::new_v4();
            let tag = headers.get("idempotency-key").map_or(&random.as_bytes()[..], |key| key.as_bytes());
            bucket.raise(&process, metering, tag, &Change { tokens: Some(tokens), ..change }).await?
        }
        (None, Some(tier)) => {
            let added = limit::grant(&process.store, (&policy, tier, is_guess), &bucket.key, tokens).await?;
            process.fleet.list(&Change { tokens: Some(added), ..change }).await;
            added
        }
    };
    tracing::info!("a key of the limit {} was granted {added} through the admin port", bucket.name());
    let mut answer = bucket.describe(&process).await?;
    answer["added"] = added.into();
    Ok(Json(answer))
}
