//! Reading, resetting and topping up one key's bucket.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tollgate_limit::MAX_TOKENS;
use utoipa::{IntoParams, ToSchema};

use super::overrides::{
    self, ChangeOptions, Override, OverrideRequest, PreviewQuery, ReasonQuery, Undone, check_reason,
};
use super::{Answer, KeyPath, Problem, ProcessState, find_limit, milliseconds};
use crate::fleet::{Change, Entry, Id, Kind};
use crate::limit::{self, Level, Metering, Policy, RequestLimit, Stated, TierChoice, Use, short_key};
use crate::node::process::Process;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PlanQuery {
    /// The plan whose numbers apply to this key.
    plan: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TypedQuery {
    /// Applies the key template's modifiers, unless the key as given has a bucket.
    #[serde(default)]
    typed: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GrantRequest {
    tokens: u64,
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Bucket {
    limit: String,
    unlimited: bool,
    /// Tokens or slots left.
    #[schema(required)]
    remaining: Option<u64>,
    /// The most that it holds.
    #[schema(required)]
    capacity: Option<u64>,
    /// When it is as good as new.
    #[schema(required)]
    reset_after_ms: Option<u64>,
    /// False if the key has no bucket, which is as good as a new one. After a reset, whether it had one.
    exists: bool,
    /// Tokens spent beyond empty.
    #[schema(required)]
    debt: Option<u64>,
    key: String,
    /// The plan whose numbers these are.
    #[schema(required)]
    plan: Option<String>,
    /// In this window, if the limit keeps use.
    #[schema(required)]
    granted: Option<u64>,
    #[serde(rename = "override")]
    #[schema(required)]
    key_override: Option<Override>,
    /// Under warm-up, from 0 (cold) to 1.
    #[schema(required)]
    warmth: Option<f64>,
    /// What a grant really added.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    added: Option<u64>,
}

/// The bucket that a request's path and query name.
pub(super) struct NamedBucket {
    pub(super) limit: Arc<RequestLimit>,
    pub(super) key: String,
    plan: Option<String>,
    pub(super) options: ChangeOptions,
}

impl FromRequestParts<Arc<Process>> for NamedBucket {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, process: &Arc<Process>) -> Result<Self, Problem> {
        let Path(KeyPath { name, key }) = Path::from_request_parts(parts, process).await?;
        let Query(PlanQuery { plan }) = Query::try_from_uri(&parts.uri)?;
        let options = ChangeOptions::from_uri(&parts.uri)?;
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

impl NamedBucket {
    fn name(&self) -> &str {
        &self.limit.policy.name
    }

    /// The policy and tier that apply to the key, and whether the tier is only a guess at its plan.
    async fn tier(&self, process: &Process) -> Result<(Arc<Policy>, TierChoice, bool), Problem> {
        let stated = Stated { key: Some(&self.key), plan: self.plan.as_deref(), ..Stated::default() };
        let named = self.limit.ask(&stated).ok().flatten().unwrap_or_default().choice;
        let (policy, choice) = self.limit.in_force_for(&self.key, named, &process.store);
        let is_guess =
            matches!(choice, TierChoice::Ordinary | TierChoice::Blocked(_)) && !policy.plans.is_empty();
        let choice = policy.evident_choice(&process.store, &self.key, choice).await?;
        Ok((policy, choice, is_guess))
    }

    pub(super) fn usage_metering(&self) -> Option<&Arc<Metering>> {
        self.limit.policy.metering.as_ref().filter(|metering| metering.usage.is_kept())
    }

    pub(super) async fn describe(&self, process: &Process) -> Result<Bucket, Problem> {
        let (policy, choice, _) = self.tier(process).await?;
        let level = match policy.tier_for(&choice) {
            Some(tier) => Some(Level::read(&process.store, &tier.limit, &self.key).await?),
            None => None,
        };
        let (level, key) = (level.as_ref(), short_key(&self.key));
        let tier = self.limit.definition.warm_up.0.and(policy.tier_for(&choice));
        let window = self.usage_metering().and_then(|metering| metering.limit.window_at(process.fleet.now()));
        let (granted, key_override) = process.fleet.read_book(|book| {
            let describe = |(kind, entry)| {
                overrides::describe(&Id::new(kind, self.name(), &key), entry, Some(&self.limit))
            };
            (
                window.map(|window| book.granted(self.name(), &key, window.start)),
                book.of_key(self.name(), &key).map(describe),
            )
        });
        Ok(Bucket {
            limit: self.name().into(),
            unlimited: level.is_none(),
            remaining: level.map(|level| level.remaining),
            capacity: level.map(|level| level.capacity),
            reset_after_ms: level.map(|level| milliseconds(level.reset_after)),
            exists: level.is_some_and(|level| level.exists),
            debt: level.map(|level| level.debt),
            key: self.key.clone(),
            plan: policy.name_choice(&choice).0.map(Into::into),
            granted,
            key_override,
            warmth: tier.map(|tier| super::hundredths(process.store.warmth(&tier.limit, &self.key))),
            added: None,
        })
    }

    /// Raises this window's allowance, and returns by how much. A repeat of an idempotency key adds nothing.
    async fn raise_allowance(
        &self,
        process: &Process,
        metering: &Arc<Metering>,
        idempotency_key: &[u8],
        change: &Change<'_>,
    ) -> Result<u64, Problem> {
        let (now, tokens) = (process.fleet.now(), change.tokens.unwrap_or(0));
        let window = metering.limit.window_at(now).unwrap_or_default();
        let tag = hex::encode(&Sha256::digest(idempotency_key)[..12]).into();
        let id = Id { tag, ..Id::new(Kind::Grant, self.name(), &short_key(&self.key)) };
        let until = Some(metering.kept_until(&window));
        let entry = Entry { since: now, until, grant: Some(Box::new((tokens, window))), ..Entry::default() };
        let is_new = process.fleet.change(id, Some(entry), change).await?;
        // An empty record puts the key in the usage report even if it uses nothing.
        metering.add_use(&self.key, now, Use::default());
        Ok(if is_new { tokens } else { 0 })
    }
}

/// Read a bucket, spending nothing
#[utoipa::path(
    get, path = "/api/limits/{name}/keys/{key}", operation_id = "readKey", params(KeyPath, PlanQuery, TypedQuery),
    responses((status = 200, description = "The bucket as it is now.", body = Bucket)),
)]
pub(super) async fn read(State(process): ProcessState, uri: Uri, mut bucket: NamedBucket) -> Answer<Bucket> {
    let Query(TypedQuery { typed }) = Query::try_from_uri(&uri)?;
    let as_given = bucket.describe(&process).await?;
    let is_known = as_given.exists || as_given.key_override.is_some();
    let modified = bucket.limit.key.templates().iter().find_map(|template| template.modify(&bucket.key));
    match modified.filter(|key| typed && !is_known && *key != bucket.key) {
        Some(key) => bucket.key = key,
        None => return Ok(Json(as_given)),
    }
    Ok(Json(bucket.describe(&process).await?))
}

/// Override a key on every node
#[utoipa::path(
    put, path = "/api/limits/{name}/keys/{key}/override", operation_id = "overrideKey",
    params(KeyPath, PreviewQuery), request_body = OverrideRequest,
    responses((status = 200, description = "The override.", body = Override)),
)]
pub(super) async fn put(
    State(process): ProcessState,
    uri: Uri,
    bucket: NamedBucket,
    request: Result<Json<OverrideRequest>, JsonRejection>,
) -> Answer<Override> {
    let key = overridden_key(&uri, &bucket.key);
    let key = key.ok_or(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "PUT goes to the key's /override"))?;
    overrides::set(&process, &bucket.limit, Some(key), request?.0, &bucket.options).await
}

/// Undo a key's override, and lift any ban
#[utoipa::path(
    delete, path = "/api/limits/{name}/keys/{key}/override", operation_id = "undoKey", params(KeyPath, ReasonQuery),
    responses((status = 200, description = "Whether there was one.", body = Undone)),
)]
pub(super) async fn delete(
    State(process): ProcessState,
    uri: Uri,
    path: Result<Path<KeyPath>, PathRejection>,
    bucket: Result<NamedBucket, Problem>,
) -> Result<Response, Problem> {
    let Path(KeyPath { name, key }) = path?;
    // The router also sends a DELETE of the bucket itself here.
    let Some(key) = overridden_key(&uri, &key) else {
        return Ok(reset(&process, bucket?).await?.into_response());
    };
    Ok(overrides::undo(&process, &name, Some(key), &ChangeOptions::from_uri(&uri)?).await?.into_response())
}

/// Make a bucket as good as new
#[utoipa::path(
    delete, path = "/api/limits/{name}/keys/{key}", operation_id = "resetKey", params(KeyPath, PlanQuery, ReasonQuery),
    responses((status = 200, description = "The bucket as it is now.", body = Bucket)),
)]
async fn reset(process: &Process, bucket: NamedBucket) -> Answer<Bucket> {
    let (reason, existed) =
        (bucket.options.reason_without_preview()?, bucket.describe(process).await?.exists);
    process.store.reset(&bucket.limit.policy_in_force().own.limit, &bucket.key).await?;
    tracing::info!("a key of the limit {} was reset through the admin port", bucket.name());
    process.fleet.list(&Change::new("reset", bucket.name(), Kind::Key, reason)).await;
    Ok(Json(Bucket { exists: existed, ..bucket.describe(process).await? }))
}

/// The router sends every POST under a key here.
pub(super) async fn post(state: ProcessState, mut bucket: NamedBucket, request: Request) -> Answer<Bucket> {
    let headers = request.headers().clone();
    match bucket.key.strip_suffix("/credits").map(str::to_owned) {
        Some(key) => {
            bucket.key = key;
            super::credits::buy(&state, &headers, bucket, Json::from_request(request, &()).await?.0).await
        }
        None => grant(state, headers, bucket, Json::from_request(request, &()).await).await,
    }
}

/// Add tokens to a bucket, or to the allowance of a limit that keeps use
#[utoipa::path(
    post, path = "/api/limits/{name}/keys/{key}/grant", operation_id = "grantTokens", request_body = GrantRequest,
    params(
        KeyPath,
        PlanQuery,
        (
            "Idempotency-Key" = Option<String>, Header, nullable = false,
            description = "Where the limit keeps use, the same value again adds nothing."
        ),
    ),
    responses((status = 200, description = "The bucket as it is now.", body = Bucket)),
)]
pub(super) async fn grant(
    State(process): ProcessState,
    headers: HeaderMap,
    mut bucket: NamedBucket,
    request: Result<Json<GrantRequest>, JsonRejection>,
) -> Answer<Bucket> {
    let key = bucket.key.strip_suffix("/grant").map(str::to_owned);
    bucket.key = key.ok_or(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "POST goes to the key's /grant"))?;
    let (Json(GrantRequest { tokens, reason }), _) = (request?, bucket.options.reason_without_preview()?);
    if bucket.limit.policy.counts_slots() {
        return Err(Problem::bad_request("a concurrency limit has no tokens to top up"));
    }
    let (tokens, (policy, choice, is_guess)) = (tokens.min(MAX_TOKENS), bucket.tier(&process).await?);
    let change = Change::new("grant", bucket.name(), Kind::Key, check_reason(&reason)?);
    let added = match (bucket.usage_metering(), policy.tier_for(&choice)) {
        (_, None) => 0,
        (Some(metering), _) => {
            let random = uuid::Uuid::new_v4();
            let tag = headers.get("idempotency-key").map_or(&random.as_bytes()[..], |key| key.as_bytes());
            bucket
                .raise_allowance(&process, metering, tag, &Change { tokens: Some(tokens), ..change })
                .await?
        }
        (None, Some(tier)) => {
            let added = limit::grant(&process.store, (&policy, tier, is_guess), &bucket.key, tokens).await?;
            process.fleet.list(&Change { tokens: Some(added), ..change }).await;
            added
        }
    };
    tracing::info!("a key of the limit {} was granted {added} through the admin port", bucket.name());
    Ok(Json(Bucket { added: Some(added), ..bucket.describe(&process).await? }))
}
