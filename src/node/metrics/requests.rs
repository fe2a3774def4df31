//! Spring's `spring.cloud.gateway.requests` timer, with its tags.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use http::{Method, StatusCode};

use crate::message::Request;
use crate::routing::route::Route;
use crate::routing::table::{MetricSettings, Table};
use crate::telemetry::stats::exposition::{Exposition, Labels, Sample, labels};
use crate::telemetry::stats::histogram::{Histogram, LATENCY};
use crate::telemetry::stats::timer::Series;

/// Counts a request whose response is about to leave.
pub(crate) fn time_request(request: &Request, status: StatusCode, started: Instant, table: &Table) {
    let Some(route) = request.route().and_then(|position| table.routes.all.get(position)) else { return };
    let mut patterns = route.conditions.path_patterns();
    let matched =
        table.metrics.tags_paths.then(|| patterns.find(|each| each.matches(request.arrived().path())));
    let pattern = matched.flatten().map_or("", |pattern| pattern.text());
    route.timer.record(request.method(), status, pattern, started);
}

fn tags(series: &Series, route: &Route, settings: &MetricSettings) -> Labels {
    let outcome = match series.status.map(|status| status.as_u16() / 100) {
        Some(1) => "INFORMATIONAL",
        Some(2) => "SUCCESSFUL",
        Some(3) => "REDIRECTION",
        Some(4) => "CLIENT_ERROR",
        Some(5) => "SERVER_ERROR",
        _ => "CUSTOM",
    };
    let mut all = labels([
        ("httpMethod", series.method.map_or("OTHER", Method::as_str)),
        ("httpStatusCode", series.status.as_ref().map_or("NA", StatusCode::as_str)),
        ("outcome", outcome),
        ("routeId", &route.id),
        ("routeUri", &route.uri),
        ("status", &series.status.map_or("CUSTOM".into(), java_name)),
    ]);
    all.extend(settings.tags_paths.then(|| ("path".into(), series.pattern.to_string())));
    let fixed = settings.timer_tags.iter().filter(|tag| all.iter().all(|(name, _)| *name != tag.0));
    all.extend(fixed.cloned().collect::<Labels>());
    all
}

fn java_name(status: StatusCode) -> String {
    match status.canonical_reason() {
        _ if status == StatusCode::IM_A_TEAPOT => "I_AM_A_TEAPOT".into(),
        Some(reason) => reason.to_uppercase().replace([' ', '-'], "_"),
        None => status.as_str().into(),
    }
}

pub(super) fn add_requests(page: &mut Exposition, table: &Table) {
    let settings = &table.metrics;
    if !settings.times_requests {
        return;
    }
    let (mut merged, mut seen) = (BTreeMap::<Labels, (Histogram, u64)>::new(), HashSet::new());
    // Routes with the same id and uri share a timer.
    for route in table.routes.all.iter().filter(|route| seen.insert(Arc::as_ptr(&route.timer))) {
        route.timer.visit(|series| {
            let (durations, longest) = merged.entry(tags(series, route, settings)).or_default();
            durations.merge(&series.durations);
            *longest = series.longest().max(*longest);
        });
    }
    page.family(
        &format!("{}_requests_seconds", settings.prefix),
        "Time from a request's arrival to its response's headers.",
        merged
            .iter()
            .map(|(labels, (durations, _))| (labels.clone(), Sample::histogram(durations, &LATENCY))),
    );
    page.family(
        &format!("{}_requests_seconds_max", settings.prefix),
        "The longest such time in the last two to three minutes.",
        merged.into_iter().map(|(labels, (_, longest))| (labels, Sample::Gauge(longest as f64 / 1e6))),
    );
    let routes = Sample::Gauge(table.routes.all.len() as f64);
    page.single(&format!("{}_routes_count", settings.prefix), "Routes in the table.", routes);
}
