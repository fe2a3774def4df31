//! Setting, undoing and listing overrides.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tollgate_config::parse_duration;
use tollgate_limit::StoreError;
use utoipa::{IntoParams, ToSchema};

use super::change_options::{ChangeOptions, IdQuery, IdempotencyHeader, PreviewQuery, ReasonQuery};
use super::keys::reset_bucket;
use super::{Answer, KeyPath, LimitPath, Problem, ProcessState, find_limit, names, timestamp};
use crate::fleet::{Action, Change, Entry, Id, Kind, Note};
use crate::limit::{RequestLimit, Terms, short_key};
use crate::node::process::Process;

const MAX_TTL: Duration = Duration::from_secs(3650 * 86_400);
const MAX_PAGE_SIZE: usize = 1000;

#[derive(Deserialize, ToSchema)]
pub(super) struct OverrideRequest {
    /// Such as 30m. Without it the override lasts until it is undone.
    ttl: Option<String>,
    #[schema(max_length = 200)]
    reason: Option<String>,
    #[serde(flatten)]
    terms: Terms,
    // serde's `deny_unknown_fields` does not work together with `flatten`.
    #[serde(flatten)]
    #[schema(ignore)]
    unknown: Map<String, Value>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PageQuery {
    /// As `next` gives it.
    cursor: Option<String>,
    /// At most 1,000, which is the default.
    size: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Override {
    /// For undoing just this one. Null in a preview.
    #[schema(required)]
    id: Option<String>,
    limit: String,
    #[schema(value_type = names::OverrideScope)]
    scope: &'static str,
    #[schema(required)]
    key: Option<String>,
    terms: Terms,
    /// Its effect, in words.
    #[schema(required)]
    description: Option<String>,
    /// Why it has none on this node.
    #[schema(required)]
    problem: Option<String>,
    #[schema(value_type = Timestamp)]
    since: Option<Timestamp>,
    /// Null if it lasts until it is undone.
    #[schema(required)]
    until: Option<Timestamp>,
    #[schema(required)]
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct OverridePage {
    overrides: Vec<Override>,
    total: usize,
    /// The path of the next page.
    #[schema(required)]
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Undone {
    /// False if there was none.
    undone: bool,
}

/// Says in words what an override's terms do to a limit or a key, or why they cannot apply.
fn effect(id: &Id, terms: &Terms, limit: &RequestLimit) -> Result<String, String> {
    match id.kind {
        Kind::Limit => limit.variant(terms).map(|variant| variant.description),
        _ => limit.key_choice(terms, limit.whole_override().as_deref()).map(|(_, words)| words),
    }
}

pub(super) fn describe(
    id: &Id,
    name: Option<String>,
    entry: &Entry,
    limit: Option<&RequestLimit>,
) -> Override {
    let effect =
        limit.map_or(Err("this node has no such limit".into()), |limit| effect(id, &entry.terms, limit));
    Override {
        id: name,
        limit: id.limit.to_string(),
        scope: id.kind.scope(),
        key: (id.kind != Kind::Limit).then(|| id.key.to_string()),
        terms: Terms::clone(&entry.terms),
        description: effect.clone().ok(),
        problem: effect.err(),
        since: timestamp(entry.since),
        until: entry.until.and_then(timestamp),
        reason: entry.reason.as_deref().map(Into::into),
    }
}

/// As the map has it, where a whole limit's is empty.
fn stored_key(key: Option<&str>) -> Result<Cow<'_, str>, Problem> {
    match key {
        Some("") => Err(Problem::bad_request("the key is empty")),
        key => Ok(short_key(key.unwrap_or_default())),
    }
}

fn parse_ttl(text: &str) -> Result<Duration, Problem> {
    let ttl = parse_duration(text).filter(|ttl| !ttl.is_zero() && *ttl <= MAX_TTL);
    // A bare number would be milliseconds, as in the file, which nobody means here.
    ttl.filter(|_| text.trim().ends_with(char::is_alphabetic)).ok_or(Problem::bad_request(
        "write ttl with its unit, such as 30m, 12h or 7d; it is at most ten years",
    ))
}

async fn set(
    process: &Process,
    limit: &RequestLimit,
    key: Option<&str>,
    OverrideRequest { ttl, reason, terms, unknown }: OverrideRequest,
    options: &ChangeOptions,
) -> Answer<Override> {
    if let Some(field) = unknown.keys().next() {
        return Err(Problem::bad_request(format!("an override has no field {field}")));
    }
    let (name, stored, since) = (limit.policy.name.as_str(), stored_key(key)?, process.fleet.now());
    let until = ttl.as_deref().map(parse_ttl).transpose()?.map(|ttl| since + ttl.as_micros() as u64);
    let (reason, idempotency) =
        (options.reason(reason.as_deref())?, options.idempotency("override", (&terms, &ttl)));
    let entry =
        Entry { since, until, reason: reason.map(Into::into), terms: Arc::new(terms), ..Entry::default() };
    let id = Id::new(entry.kind(&stored), name, &stored);
    let expected = process.fleet.read_book(|book| entry.over(book.get(&id).map(|(_, standing)| standing)));
    effect(&id, &expected.terms, limit).map_err(Problem::bad_request)?;
    if options.preview {
        return Ok(Json(describe(&id, None, &expected, Some(limit))));
    }
    let note = Some(Note { action: "override", reason, ..Note::default() });
    let change = Change {
        limit: name,
        key: &stored,
        action: Action::Set(entry),
        idempotency: idempotency.as_ref(),
        note,
    };
    let outcome = process.fleet.change(change).await?;
    if !outcome.is_repeat {
        tracing::info!("{} was overridden through the admin port", subject(name, key));
    }
    let (name, entry) = outcome.set.unzip();
    Ok(Json(describe(&id, name, &entry.unwrap_or(expected), Some(limit))))
}

fn subject(limit: &str, key: Option<&str>) -> String {
    format!("{}the limit {}", if key.is_some() { "a key of " } else { "" }, limit.escape_debug())
}

/// Removes an override, even of a limit that has left the file.
async fn undo(process: &Process, limit: &str, key: Option<&str>, options: &ChangeOptions) -> Answer<Undone> {
    let note =
        Some(Note { action: "undo", reason: options.reason_without_preview(None)?, ..Note::default() });
    let (action, idempotency) =
        (Action::Undo(options.id.as_deref()), options.idempotency("undo", &options.id));
    let change = Change { limit, key: &stored_key(key)?, action, idempotency: idempotency.as_ref(), note };
    let outcome = process.fleet.change(change).await?;
    if outcome.lifted.is_empty() {
        find_limit(process, limit)?;
    } else if !outcome.is_repeat {
        tracing::info!("the override of {} was undone through the admin port", subject(limit, key));
        if let Some((limit, key)) = find_limit(process, limit).ok().zip(key)
            && outcome.lifted.contains(&Kind::Ban)
            && let Err(why) = start_afresh(process, &limit, key).await
        {
            tracing::warn!(
                "a ban under the limit {} was lifted, but its key was not reset: {why}",
                limit.policy.name
            );
        }
    }
    Ok(Json(Undone { undone: !outcome.lifted.is_empty() }))
}

/// With its bucket still empty, a key would earn its next ban at once.
async fn start_afresh(process: &Process, limit: &RequestLimit, key: &str) -> Result<(), StoreError> {
    if let Some(refusals) = limit.definition.ban.0.and_then(|ban| ban.counter(&limit.policy.name)) {
        process.store.reset(&refusals, &short_key(key)).await?;
    }
    if limit.definition.is_sold() || limit.policy.counts_slots() {
        return Ok(());
    }
    reset_bucket(process, limit, key).await
}

/// Override a key on every node
#[utoipa::path(
    put, path = "/api/limits/{name}/keys/{key}/override", operation_id = "overrideKey",
    params(KeyPath, PreviewQuery, IdempotencyHeader), request_body = OverrideRequest,
    responses((status = 200, description = "The override.", body = Override)),
)]
pub(super) async fn set_for_key(
    process: &Process,
    limit: &RequestLimit,
    key: &str,
    request: OverrideRequest,
    options: &ChangeOptions,
) -> Answer<Override> {
    set(process, limit, Some(key), request, options).await
}

/// Lift a key's block, or else its terms, and any ban
#[utoipa::path(
    delete, path = "/api/limits/{name}/keys/{key}/override", operation_id = "undoKey",
    params(KeyPath, IdQuery, ReasonQuery, IdempotencyHeader),
    responses((status = 200, description = "Whether there was one.", body = Undone)),
)]
pub(super) async fn undo_for_key(
    process: &Process,
    limit: &str,
    key: &str,
    options: &ChangeOptions,
) -> Answer<Undone> {
    undo(process, limit, Some(key), options).await
}

/// Override a limit on every node
#[utoipa::path(
    put, path = "/api/limits/{name}/override", operation_id = "overrideLimit",
    params(LimitPath, PreviewQuery, IdempotencyHeader), request_body = OverrideRequest,
    responses((status = 200, description = "The override.", body = Override)),
)]
pub(super) async fn set_for_limit(
    State(process): ProcessState,
    path: Result<Path<LimitPath>, PathRejection>,
    options: ChangeOptions,
    request: Result<Json<OverrideRequest>, JsonRejection>,
) -> Answer<Override> {
    let limit = find_limit(&process, &path?.name)?;
    set(&process, &limit, None, request?.0, &options).await
}

/// Undo a limit's override
#[utoipa::path(
    delete, path = "/api/limits/{name}/override", operation_id = "undoLimit",
    params(LimitPath, IdQuery, ReasonQuery, IdempotencyHeader),
    responses((status = 200, description = "Whether there was one.", body = Undone)),
)]
pub(super) async fn undo_for_limit(
    State(process): ProcessState,
    path: Result<Path<LimitPath>, PathRejection>,
    options: ChangeOptions,
) -> Answer<Undone> {
    undo(&process, &path?.name, None, &options).await
}

/// What is in force
///
/// The list is this node's copy, so it is there while Redis is away.
#[utoipa::path(
    get, path = "/api/overrides", operation_id = "overrides", params(PageQuery),
    responses((status = 200, description = "Whole limits, then keys' terms, blocks and bans.", body = OverridePage)),
)]
pub(super) async fn list(
    State(process): ProcessState,
    query: Result<Query<PageQuery>, QueryRejection>,
) -> Answer<OverridePage> {
    let Query(PageQuery { cursor, size }) = query?;
    let parse =
        |cursor: String| serde_json::from_slice::<Id>(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
    let start =
        cursor.map(|cursor| parse(cursor).ok_or(Problem::bad_request("that is no cursor"))).transpose()?;
    let (table, size) = (process.table.load(), size.unwrap_or(MAX_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE));
    let limits: HashMap<_, _> =
        table.limits.iter().map(|limit| (limit.policy.name.as_str(), &**limit)).collect();
    Ok(Json(process.fleet.read_book(|book| {
        let start = start.as_ref().map_or(Bound::Unbounded, Bound::Included);
        let mut rest = book.range(start, |id| id.kind.is_override());
        let page = rest.by_ref().take(size).map(|(record, entry)| {
            describe(&record.id, Some(record.name()), entry, limits.get(record.id.limit.as_str()).copied())
        });
        let overrides = page.collect();
        let cursor = rest.next().and_then(|(record, _)| serde_json::to_vec(&record.id).ok());
        let cursor = cursor.map(|id| BASE64_URL_SAFE_NO_PAD.encode(id));
        OverridePage {
            overrides,
            total: [Kind::Limit, Kind::Key, Kind::Ban].iter().map(|kind| book.count(kind.scope())).sum(),
            next: cursor.map(|cursor| format!("/api/overrides?size={size}&cursor={cursor}")),
        }
    })))
}
