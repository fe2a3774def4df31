//! A window's use by key, as JSON or CSV.

use std::borrow::Cow;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE, LINK};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{LimitPath, Problem, ProcessState, find_limit, timestamp};
use crate::fleet::{Cursor, Page};
use crate::limit::fields::algorithm::AlgorithmKind;
use crate::message::path::RESERVED;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct UsageQuery {
    /// A time in the window: RFC 3339, Unix seconds, or a month, day or time on the limit's clock. Now unless given.
    at: Option<String>,
    /// As `next` gives it.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct UsagePage {
    keys: Vec<KeyUsage>,
    /// The path of the next page.
    #[schema(required)]
    next: Option<String>,
    window: UsageWindow,
}

#[derive(Serialize, ToSchema)]
struct KeyUsage {
    key: String,
    used: u64,
    granted: u64,
}

#[derive(Serialize, ToSchema)]
struct UsageWindow {
    #[schema(value_type = Timestamp)]
    start: Option<Timestamp>,
    #[schema(value_type = Timestamp)]
    end: Option<Timestamp>,
}

/// A time with no offset is read on the limit's own clock.
fn parse_time(text: &str, zone: &TimeZone) -> Option<u64> {
    // A `+` that was not encoded arrives as a space.
    let text = text.replace(' ', "+");
    let local = |text: &str| zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let instant = text.parse().ok().or_else(|| local(&text)).or_else(|| local(&format!("{text}-01")));
    instant.or_else(|| Timestamp::from_second(text.parse().ok()?).ok())?.as_microsecond().try_into().ok()
}

fn parse_cursor(text: &str) -> Option<Cursor> {
    let (shard, place) = text.split_once('.')?;
    Some(Cursor(shard.parse().ok()?, place.parse().ok()?))
}

/// A spreadsheet would run a cell that begins like a formula, so such a key gets an apostrophe in front. So does one
/// that begins with an apostrophe, so that taking one off always gives the key.
fn csv_cell(key: &str) -> Cow<'_, str> {
    let is_formula = key.starts_with(['\'', '\t', '\r', '\n'])
        || key.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let text: Cow<'_, str> = if is_formula { format!("'{key}").into() } else { key.into() };
    if text.contains([',', ';', '"', '\t', '\r', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text
    }
}

/// Each key's use in one window
#[utoipa::path(
    get, path = "/api/limits/{name}/usage", operation_id = "usage", params(LimitPath, UsageQuery),
    responses((
        status = 200,
        description = "About 10,000 keys. The Link header names the next page too.",
        content((UsagePage = "application/json"), (String = "text/csv")),
    )),
)]
pub(super) async fn read(
    State(process): ProcessState,
    path: Result<Path<LimitPath>, PathRejection>,
    query: Result<Query<UsageQuery>, QueryRejection>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let (Path(LimitPath { name }), Query(UsageQuery { at, cursor }), fleet) = (path?, query?, &process.fleet);
    let limit = find_limit(&process, &name)?;
    let metering = limit.policy.metering.as_ref().filter(|metering| metering.usage.is_kept());
    let (Some(metering), AlgorithmKind::FixedWindow(zone)) = (metering, &limit.definition.algorithm) else {
        return Err(Problem::bad_request(format!(
            "the limit {name} keeps no use; give it `usage: {{keep: 3}}`"
        )));
    };
    let time = at.map_or(Some(fleet.now()), |at| parse_time(&at, zone));
    let window = time.and_then(|time| metering.limit.window_at(time));
    let window =
        window.ok_or(Problem::bad_request("write at as 2026-03, 2026-03-15 or 2026-03-15T08:00:00Z"))?;
    if metering.kept_until(&window) <= fleet.now() {
        // An empty report would pass for a month with no use.
        return Err(Problem::new(StatusCode::NOT_FOUND, "that window's use is no longer kept"));
    }
    let from = cursor.map_or(Some(Cursor::default()), |cursor| parse_cursor(&cursor));
    fleet.catch_up().await?;
    let Page { keys, next } =
        fleet.read_use(&name, &window, from.ok_or(Problem::bad_request("that is no cursor"))?).await?;
    let next = next.zip(timestamp(window.start)).map(|(Cursor(shard, place), start)| {
        format!(
            "/api/limits/{}/usage?at={start}&cursor={shard}.{place}",
            utf8_percent_encode(&name, RESERVED)
        )
    });
    let rows: Vec<_> = fleet.read_book(|book| {
        let row = |key: &str, used| KeyUsage {
            key: key.into(),
            used,
            granted: book.granted(&name, key, window.start),
        };
        keys.iter().map(|(key, used)| row(key, *used)).collect()
    });
    let link = AppendHeaders(next.as_ref().map(|next| (LINK, format!("<{next}>; rel=\"next\""))));
    if headers
        .get_all(ACCEPT)
        .iter()
        .any(|accept| accept.to_str().is_ok_and(|it| it.to_lowercase().contains("text/csv")))
    {
        let lines = rows.iter().map(|row| format!("{},{},{}\r\n", csv_cell(&row.key), row.used, row.granted));
        let text: String = ["key,used,granted\r\n".into()].into_iter().chain(lines).collect();
        return Ok((link, [(CONTENT_TYPE, "text/csv; charset=utf-8")], text).into_response());
    }
    let window = UsageWindow { start: timestamp(window.start), end: timestamp(window.end) };
    Ok((link, Json(UsagePage { keys: rows, next, window })).into_response())
}
