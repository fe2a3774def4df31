//! Selling credits to a key.

use std::collections::BTreeSet;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tollgate_limit::MAX_TOKENS;
use utoipa::ToSchema;

use super::keys::{Bucket, NamedBucket};
use super::overrides::check_reason;
use super::{Answer, KeyPath, Problem};
use crate::fleet::{Change, Entry, Id, Kind, Purchase};
use crate::limit::short_key;
use crate::node::process::Process;

const MAX_EXPIRIES: usize = 64;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CreditsRequest {
    /// Below zero to take some back.
    amount: i64,
    /// Without it they last until they are spent.
    expires: Option<Timestamp>,
    #[schema(max_length = 200)]
    reason: Option<String>,
}

/// Add credits, which outlast windows
#[utoipa::path(
    post, path = "/api/limits/{name}/keys/{key}/credits", operation_id = "addCredits",
    request_body = CreditsRequest, params(KeyPath),
    responses((status = 200, description = "The bucket as it is now.", body = Bucket)),
)]
pub(super) async fn buy(
    process: &Process,
    headers: &HeaderMap,
    bucket: NamedBucket,
    CreditsRequest { amount, expires, reason }: CreditsRequest,
) -> Answer<Bucket> {
    let (fleet, name, key) = (&process.fleet, bucket.limit.policy.name.as_str(), bucket.key.as_str());
    let (since, reason) = (fleet.now(), check_reason(&reason)?.or(bucket.options.reason_without_preview()?));
    let until = expires.map(|time| u64::try_from(time.as_microsecond()).unwrap_or(0));
    if bucket.usage_metering().is_none() {
        return Err(Problem::bad_request("credits are for a limit that keeps use"));
    } else if key.is_empty() || short_key(key) != key {
        return Err(Problem::bad_request("a key with credits has from 1 to 256 bytes"));
    } else if !(1..=MAX_TOKENS).contains(&amount.unsigned_abs()) {
        return Err(Problem::bad_request("the amount is zero, or too large"));
    } else if until.is_some_and(|until| until <= since) {
        return Err(Problem::bad_request("expires is in the past"));
    }
    let expiries = fleet.purchases(name, key).into_iter().map(|Purchase { expires, .. }| expires);
    if expiries.chain([until]).collect::<BTreeSet<_>>().len() > MAX_EXPIRIES {
        let detail = format!("a key's credits have at most {MAX_EXPIRIES} different expiries");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let random = uuid::Uuid::new_v4();
    let tag = headers.get("idempotency-key").map_or(&random.as_bytes()[..], |key| key.as_bytes());
    let id = Id { tag: hex::encode(&Sha256::digest(tag)[..12]).into(), ..Id::new(Kind::Purchase, name, key) };
    let entry = Entry { since, until, credits: Some(amount), ..Entry::default() };
    let change = Change { until: expires, ..Change::new("credits", name, Kind::Key, reason) };
    fleet.change(id, Some(entry), &change).await?;
    tracing::info!("a key of the limit {name} was given {amount} credits through the admin port");
    Ok(Json(bucket.describe(process).await?))
}
