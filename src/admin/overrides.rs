//! Setting, undoing and listing overrides.

use std::collections::HashMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_config::parse_duration;

use super::{Answer, Node, Problem, find_limit, timestamp};
use crate::fleet::{Change, Entry, Id, Kind};
use crate::limit::{RequestLimit, Terms, short_key};
use crate::node::process::Process;

const LONGEST_REASON: usize = 200;
const LONGEST_TTL: Duration = Duration::from_secs(3650 * 86_400);
const PAGE: usize = 1000;

#[derive(Deserialize)]
pub(super) struct Order {
    ttl: Option<String>,
    reason: Option<String>,
    #[serde(flatten)]
    terms: Terms,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct Options {
    #[serde(default)]
    preview: bool,
    reason: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Paging {
    cursor: Option<String>,
    size: Option<usize>,
}

impl Options {
    /// The reason, for a request that cannot be previewed.
    pub(super) fn for_real(&self) -> Result<Option<&str>, Problem> {
        if self.preview {
            return Err(Problem::bad_request("only a PUT can be previewed"));
        }
        check_reason(&self.reason)
    }
}

pub(super) fn check_reason(reason: &Option<String>) -> Result<Option<&str>, Problem> {
    match reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty()) {
        Some(reason) if reason.chars().count() > LONGEST_REASON => {
            Err(Problem::bad_request(format!("a reason has at most {LONGEST_REASON} characters")))
        }
        reason => Ok(reason),
    }
}

/// What the terms make of the limit or the key, in words.
fn effect(id: &Id, terms: &Terms, limit: &RequestLimit) -> Result<String, String> {
    match id.kind {
        Kind::Limit => limit.variant(terms).map(|variant| variant.description),
        _ => limit.key_choice(terms, limit.whole_override().as_deref()).map(|(_, words)| words),
    }
}

pub(super) fn describe(id: &Id, entry: &Entry, limit: Option<&RequestLimit>) -> Value {
    let effect =
        limit.map_or(Err("this node has no such limit".into()), |limit| effect(id, &entry.terms, limit));
    json!({
        "limit": id.limit,
        "scope": id.kind,
        "key": (id.kind != Kind::Limit).then_some(&id.key),
        "terms": entry.terms,
        "description": effect.as_ref().ok(),
        "problem": effect.as_ref().err(),
        "since": timestamp(entry.since),
        "until": entry.until.and_then(timestamp),
        "reason": entry.reason,
    })
}

fn id_of(limit: &str, key: Option<&str>) -> Result<Id, Problem> {
    match key {
        Some("") => Err(Problem::bad_request("the key is empty")),
        Some(key) => Ok(Id::new(Kind::Key, limit, &short_key(key))),
        None => Ok(Id::new(Kind::Limit, limit, "")),
    }
}

fn parse_ttl(text: &str) -> Result<Duration, Problem> {
    let ttl = parse_duration(text).filter(|ttl| !ttl.is_zero() && *ttl <= LONGEST_TTL);
    // A bare number would be milliseconds, as in the file, which nobody means here.
    ttl.filter(|_| text.trim().ends_with(char::is_alphabetic)).ok_or(Problem::bad_request(
        "write ttl with its unit, such as 30m, 12h or 7d; it is at most ten years",
    ))
}

pub(super) async fn set(
    process: &Process,
    limit: &RequestLimit,
    key: Option<&str>,
    Order { ttl, reason, terms, unknown }: Order,
    options: &Options,
) -> Answer {
    if let Some(field) = unknown.keys().next() {
        return Err(Problem::bad_request(format!("an override has no field {field}")));
    }
    let (id, since) = (id_of(&limit.policy.name, key)?, process.fleet.now());
    effect(&id, &terms, limit).map_err(Problem::bad_request)?;
    let until = ttl.as_deref().map(parse_ttl).transpose()?.map(|ttl| since + ttl.as_micros() as u64);
    let reason = check_reason(&reason)?.or(check_reason(&options.reason)?);
    let entry = Entry { since, until, reason: reason.map(Into::into), terms: Arc::new(terms), grant: None };
    let mut answer = describe(&id, &entry, Some(limit));
    if !options.preview {
        let change = Change::new("override", &limit.policy.name, id.kind, reason);
        let change = Change { terms: Some(&entry.terms), until: until.and_then(timestamp), ..change };
        process.fleet.change(id, Some(entry.clone()), &change).await?;
        tracing::info!("{} was overridden through the admin port", subject(&limit.policy.name, key));
    }
    answer["old_nodes"] = process.fleet.old_nodes().into();
    Ok(Json(answer))
}

fn subject(limit: &str, key: Option<&str>) -> String {
    format!("{}the limit {}", if key.is_some() { "a key of " } else { "" }, limit.escape_debug())
}

/// The limit need not exist any more. Undoing a key's override lifts its ban too.
pub(super) async fn undo(process: &Process, limit: &str, key: Option<&str>, options: &Options) -> Answer {
    let (id, reason, mut is_undone) = (id_of(limit, key)?, options.for_real()?, false);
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
    Ok(Json(json!({"undone": is_undone, "old_nodes": process.fleet.old_nodes()})))
}

pub(super) async fn set_for_limit(
    State(process): Node,
    name: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
    order: Result<Json<Order>, JsonRejection>,
) -> Answer {
    set(&process, &*find_limit(&process, &name?)?, None, order?.0, &options?.0).await
}

pub(super) async fn undo_for_limit(
    State(process): Node,
    name: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
) -> Answer {
    undo(&process, &name?, None, &options?.0).await
}

/// This node's copy, so it answers while Redis is away.
pub(super) async fn list(State(process): Node, paging: Result<Query<Paging>, QueryRejection>) -> Answer {
    let Query(Paging { cursor, size }) = paging?;
    let parse =
        |cursor: String| serde_json::from_slice::<Id>(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
    let start =
        cursor.map(|cursor| parse(cursor).ok_or(Problem::bad_request("that is no cursor"))).transpose()?;
    let (table, size) = (process.table.load(), size.unwrap_or(PAGE).clamp(1, PAGE));
    let limits: HashMap<_, _> =
        table.limits.iter().map(|limit| (limit.policy.name.as_str(), &**limit)).collect();
    Ok(Json(process.fleet.read_book(|book| {
        let mut rest = book.from(start.as_ref().map_or(Bound::Unbounded, Bound::Included)).take_while(|(id, _)| id.kind != Kind::Grant);
        let page = rest.by_ref().take(size).map(|(id, entry)| describe(id, entry, limits.get(id.limit.as_str()).copied()));
        let page = Value::from_iter(page);
        let cursor = rest.next().and_then(|(id, _)| serde_json::to_vec(id).ok());
        json!({
            "overrides": page,
            "total": book.count(Kind::Limit) + book.count(Kind::Key) + book.count(Kind::Ban),
            "next": cursor.map(|id| format!("/api/overrides?size={size}&cursor={}", BASE64_URL_SAFE_NO_PAD.encode(id))),
            "old_nodes": process.fleet.old_nodes(),
        })
    })))
}

pub(super) async fn changes(State(process): Node) -> Answer {
    Ok(Json(json!({"changes": process.fleet.changes().await?})))
}
