//! The limits with their counts, on this node or summed over the fleet.

use std::collections::HashSet;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Node, hundredths};
use crate::fleet::{Counts, Report};
use crate::key::Template;
use crate::limit::LimitId;
use crate::limit::{Outcome, RequestLimit};
use crate::node::process::Process;

#[derive(Deserialize)]
pub(super) struct Selection {
    node: Option<String>,
}

pub(super) async fn limits(State(process): Node) -> Json<Value> {
    Json(json!({"scope": "node", "limits": sum(&process, [process.fleet.report()].iter())}))
}

/// Without Redis it still answers, for this node, since that is when an operator looks.
pub(super) async fn fleet(
    State(process): Node,
    selection: Result<Query<Selection>, QueryRejection>,
) -> Answer {
    let (Query(Selection { node }), fleet) = (selection?, &process.fleet);
    let (reports, fault) = match fleet.reports().await {
        Ok(reports) => (reports, None),
        Err(why) => (vec![fleet.report()], Some(why.to_string())),
    };
    let peers =
        |report: &Report| reports.iter().filter(|other| other.configuration == report.configuration).count();
    let nodes = reports.iter().map(|report| {
        json!({
            "name": report.name,
            "version": report.version,
            "configuration": report.configuration,
            "started": format!("{:.0}", report.started),
            "stands_out": 2 * peers(report) <= reports.len(),
        })
    });
    let chosen = reports.iter().filter(|report| node.as_ref().is_none_or(|name| *name == report.name));
    Ok(Json(json!({
        "scope": if fault.is_some() || node.is_some() { "node" } else { "fleet" },
        "fault": fault,
        "nodes": Value::from_iter(nodes),
        "old_nodes": fleet.old_nodes(),
        "limits": sum(&process, chosen),
    })))
}

fn sum<'r>(process: &Process, reports: impl Iterator<Item = &'r Report>) -> Value {
    let table = process.table.load();
    let own =
        table.limits.iter().map(|limit| (limit.policy.name.as_str(), (Some(&**limit), Counts::default())));
    let mut limits: IndexMap<_, _> = own.collect();
    for (name, counts) in reports.flat_map(|report| &report.limits) {
        limits.entry(name).or_default().1.add(counts);
    }
    let routed: HashSet<_> =
        table.routes.all.iter().flat_map(|route| &route.limits).map(|it| it.policy.id).collect();
    limits.iter().map(|(name, (limit, counts))| describe(name, *limit, counts, &routed)).collect()
}

/// `limit` is `None` if only other nodes have it.
fn describe(name: &str, limit: Option<&RequestLimit>, counts: &Counts, routed: &HashSet<LimitId>) -> Value {
    let policy = limit.map(RequestLimit::policy_in_force);
    let keys = counts
        .most_refused()
        .iter()
        .map(|(key, count, is_cut)| json!({"key": key, "count": count, "truncated": is_cut}));
    let shares = counts.largest_shares().iter().map(|(tenant, tokens, _)| {
        json!({"tenant": tenant, "share": hundredths(*tokens as f64 / counts.shared.max(1) as f64)})
    });
    let forms = limit.into_iter().flat_map(|limit| limit.key.templates()).map(Template::form);
    json!({
        "name": name,
        "description": policy.as_ref().map_or("only other nodes have this limit", |policy| &policy.description),
        "plans": Value::from_iter(policy.iter().flat_map(|policy| policy.plan_names())),
        "counts": Value::from_iter(Outcome::NAMES.map(|name| (name, counts.totals.get(name).copied().unwrap_or(0)))),
        "most_refused": Value::from_iter(keys),
        "per_second": counts.per_second,
        "over_limit": policy.as_ref().map(|policy| policy.over_limit().name()),
        "counts_slots": policy.as_ref().is_some_and(|policy| policy.counts_slots()),
        "counts_bytes": policy.as_ref().is_some_and(|policy| policy.definition.paces().is_some()),
        "cost": limit.and_then(|limit| limit.definition.constant_cost()),
        "key_forms": Value::from_iter(forms),
        // With no route, `decide` may give it keys all the same.
        "shared_key": limit.filter(|limit| routed.contains(&limit.policy.id)).and_then(RequestLimit::sole_key),
        "keeps_use": limit.is_some_and(|limit| limit.definition.usage.is_kept()),
        "shares": Value::from_iter(shares),
        "slots": counts.slots,
        "warmth": counts.warmth.map(hundredths),
    })
}
