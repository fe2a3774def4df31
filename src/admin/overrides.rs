//! Setting, undoing and listing overrides.

use std::collections::HashMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::Uri;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tollgate_config::parse_duration;
use utoipa::{IntoParams, ToSchema};

use super::{Answer, LimitPath, Problem, ProcessState, find_limit, names, timestamp};
use crate::fleet::{Change, Entry, Id, Kind};
use crate::limit::{RequestLimit, Terms, short_key};
use crate::node::process::Process;

const MAX_REASON: usize = 200;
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
pub(super) struct PreviewQuery {
    /// Answers as usual, and changes nothing.
    #[serde(default)]
    preview: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ReasonQuery {
    /// For the list of changes.
    reason: Option<String>,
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
    limit: String,
    #[schema(value_type = names::OverrideScope)]
    scope: Kind,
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

/// The query parameters that every request for a change may have.
pub(super) struct ChangeOptions {
    preview: bool,
    reason: Option<String>,
}

impl ChangeOptions {
    pub(super) fn from_uri(uri: &Uri) -> Result<Self, Problem> {
        let Query(PreviewQuery { preview }) = Query::try_from_uri(uri)?;
        let Query(ReasonQuery { reason }) = Query::try_from_uri(uri)?;
        Ok(Self { preview, reason })
    }

    /// The reason for a change that has no preview. Asking for one is an error.
    pub(super) fn reason_without_preview(&self) -> Result<Option<&str>, Problem> {
        if self.preview {
            return Err(Problem::bad_request("only a PUT can be previewed"));
        }
        check_reason(&self.reason)
    }
}

pub(super) fn check_reason(reason: &Option<String>) -> Result<Option<&str>, Problem> {
    match reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty()) {
        Some(reason) if reason.chars().count() > MAX_REASON => {
            Err(Problem::bad_request(format!("a reason has at most {MAX_REASON} characters")))
        }
        reason => Ok(reason),
    }
}

/// Says in words what an override's terms do to a limit or a key, or why they cannot apply.
fn effect(id: &Id, terms: &Terms, limit: &RequestLimit) -> Result<String, String> {
    match id.kind {
        Kind::Limit => limit.variant(terms).map(|variant| variant.description),
        _ => limit.key_choice(terms, limit.whole_override().as_deref()).map(|(_, words)| words),
    }
}

pub(super) fn describe(id: &Id, entry: &Entry, limit: Option<&RequestLimit>) -> Override {
    let effect =
        limit.map_or(Err("this node has no such limit".into()), |limit| effect(id, &entry.terms, limit));
    Override {
        limit: id.limit.to_string(),
        scope: id.kind,
        key: (id.kind != Kind::Limit).then(|| id.key.to_string()),
        terms: Terms::clone(&entry.terms),
        description: effect.clone().ok(),
        problem: effect.err(),
        since: timestamp(entry.since),
        until: entry.until.and_then(timestamp),
        reason: entry.reason.as_deref().map(Into::into),
    }
}

fn id_of(limit: &str, key: Option<&str>) -> Result<Id, Problem> {
    match key {
        Some("") => Err(Problem::bad_request("the key is empty")),
        Some(key) => Ok(Id::new(Kind::Key, limit, &short_key(key))),
        None => Ok(Id::new(Kind::Limit, limit, "")),
    }
}

fn parse_ttl(text: &str) -> Result<Duration, Problem> {
    let ttl = parse_duration(text).filter(|ttl| !ttl.is_zero() && *ttl <= MAX_TTL);
    // A bare number would be milliseconds, as in the file, which nobody means here.
    ttl.filter(|_| text.trim().ends_with(char::is_alphabetic)).ok_or(Problem::bad_request(
        "write ttl with its unit, such as 30m, 12h or 7d; it is at most ten years",
    ))
}

pub(super) async fn set(
    process: &Process,
    limit: &RequestLimit,
    key: Option<&str>,
    OverrideRequest { ttl, reason, terms, unknown }: OverrideRequest,
    options: &ChangeOptions,
) -> Answer<Override> {
    if let Some(field) = unknown.keys().next() {
        return Err(Problem::bad_request(format!("an override has no field {field}")));
    }
    let (id, since) = (id_of(&limit.policy.name, key)?, process.fleet.now());
    effect(&id, &terms, limit).map_err(Problem::bad_request)?;
    let until = ttl.as_deref().map(parse_ttl).transpose()?.map(|ttl| since + ttl.as_micros() as u64);
    let reason = check_reason(&reason)?.or(check_reason(&options.reason)?);
    let entry =
        Entry { since, until, reason: reason.map(Into::into), terms: Arc::new(terms), ..Entry::default() };
    let answer = describe(&id, &entry, Some(limit));
    if !options.preview {
        let change = Change::new("override", &limit.policy.name, id.kind, reason);
        let change = Change { terms: Some(&entry.terms), until: until.and_then(timestamp), ..change };
        process.fleet.change(id, Some(entry.clone()), &change).await?;
        tracing::info!("{} was overridden through the admin port", subject(&limit.policy.name, key));
    }
    Ok(Json(answer))
}

fn subject(limit: &str, key: Option<&str>) -> String {
    format!("{}the limit {}", if key.is_some() { "a key of " } else { "" }, limit.escape_debug())
}

/// Removes an override, even of a limit that has left the file. For a key, it lifts any ban too.
pub(super) async fn undo(
    process: &Process,
    limit: &str,
    key: Option<&str>,
    options: &ChangeOptions,
) -> Answer<Undone> {
    let (id, reason, mut is_undone) = (id_of(limit, key)?, options.reason_without_preview()?, false);
    for kind in key.map(|_| Kind::Ban).into_iter().chain([id.kind]) {
        is_undone |= process
            .fleet
            .change(Id { kind, ..id.clone() }, None, &Change::new("undo", limit, kind, reason))
            .await?;
    }
    if is_undone {
        tracing::info!("the override of {} was undone through the admin port", subject(limit, key));
    } else {
        find_limit(process, limit)?;
    }
    Ok(Json(Undone { undone: is_undone }))
}

/// Override a limit on every node
#[utoipa::path(
    put, path = "/api/limits/{name}/override", operation_id = "overrideLimit",
    params(LimitPath, PreviewQuery), request_body = OverrideRequest,
    responses((status = 200, description = "The override.", body = Override)),
)]
pub(super) async fn set_for_limit(
    State(process): ProcessState,
    path: Result<Path<LimitPath>, PathRejection>,
    uri: Uri,
    request: Result<Json<OverrideRequest>, JsonRejection>,
) -> Answer<Override> {
    let limit = find_limit(&process, &path?.name)?;
    set(&process, &limit, None, request?.0, &ChangeOptions::from_uri(&uri)?).await
}

/// Undo a limit's override
#[utoipa::path(
    delete, path = "/api/limits/{name}/override", operation_id = "undoLimit", params(LimitPath, ReasonQuery),
    responses((status = 200, description = "Whether there was one.", body = Undone)),
)]
pub(super) async fn undo_for_limit(
    State(process): ProcessState,
    path: Result<Path<LimitPath>, PathRejection>,
    uri: Uri,
) -> Answer<Undone> {
    undo(&process, &path?.name, None, &ChangeOptions::from_uri(&uri)?).await
}

/// What is in force
///
/// The list is this node's copy, so it is there while Redis is away.
#[utoipa::path(
    get, path = "/api/overrides", operation_id = "overrides", params(PageQuery),
    responses((status = 200, description = "Whole limits, then keys, then bans.", body = OverridePage)),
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
        let mut rest = book
            .from(start.as_ref().map_or(Bound::Unbounded, Bound::Included))
            .take_while(|(id, _)| id.kind < Kind::Grant);
        let page = rest
            .by_ref()
            .take(size)
            .map(|(id, entry)| describe(id, entry, limits.get(id.limit.as_str()).copied()));
        let overrides = page.collect();
        let cursor = rest.next().and_then(|(id, _)| serde_json::to_vec(id).ok());
        let cursor = cursor.map(|id| BASE64_URL_SAFE_NO_PAD.encode(id));
        OverridePage {
            overrides,
            total: book.count(Kind::Limit) + book.count(Kind::Key) + book.count(Kind::Ban),
            next: cursor.map(|cursor| format!("/api/overrides?size={size}&cursor={cursor}")),
        }
    })))
}
