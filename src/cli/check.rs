//! `tollgate check`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use serde_json::{Value as Json, json};
use tollgate_config::Severity;

use super::{Configuration, Outcome, printable};
use crate::Gateway;
use crate::compile::{Compiled, Purpose};
use crate::limiting::Policy;

const REMINDER: &str = "Java global filters and security rules appear in no file: look for GlobalFilter, \
                        WebFilter and SecurityWebFilterChain in the code that this replaces.";

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    configuration: Configuration,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(options: Options, gateway: Gateway) -> Outcome {
    let mut compiled = options.configuration.compile(gateway, Purpose::Serve);
    if options.strict {
        compiled.report.problems.iter_mut().for_each(|problem| problem.severity = Severity::Error);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    if options.json { writeln!(out, "{:#}", as_json(&compiled)) } else { write_text(&mut out, &compiled) }?;
    out.flush()?;
    Ok(if compiled.report.has_errors() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn write_text(
    out: &mut impl Write,
    Compiled { table, settings, inputs, report }: &Compiled,
) -> io::Result<()> {
    report.problems.iter().try_for_each(|problem| writeln!(out, "{problem}\n"))?;
    let mut line = |text: String| writeln!(out, "{}", printable(&text));
    for route in &table.routes.all {
        line(format!("route {} -> {}", route.id, route.uri))?;
        for (label, items, separator) in
            [("when   ", &route.conditions.texts, " and "), ("filters", &route.filter_names, ", ")]
        {
            (!items.is_empty()).then(|| line(format!("  {label} {}", items.join(separator)))).transpose()?;
        }
        route
            .limits
            .iter()
            .try_for_each(|limit| line(format!("  limit   {}: {}", limit.name, limit.describe())))?;
    }
    // The table holds one reference to each limit, and a route that uses it holds more.
    for limit in table.limits.iter().filter(|limit| Arc::strong_count(limit) == 1 && !report.has_errors()) {
        line(format!("limit {}, on no route: {}", limit.name, limit.describe()))?;
    }
    line(format!("store: {}", settings.store))?;
    if !inputs.registry.is_empty() {
        line(format!("services: {}", inputs.registry))?;
    }
    if !inputs.documents.names().is_empty() {
        line(format!("not checked, since they are in Nacos: {}", inputs.documents.names().join(", ")))?;
    }
    if table.authentication.is_some() {
        line("every route needs a valid token, except on tollgate.public-paths".into())?;
    }
    writeln!(
        out,
        "\n{REMINDER}\n\nerrors: {}, warnings: {}",
        report.count(Severity::Error),
        report.count(Severity::Warning)
    )?;
    report.lines_to_add().map_or(Ok(()), |lines| write!(out, "\n{lines}"))
}

fn as_json(Compiled { table, settings, report, .. }: &Compiled) -> Json {
    let limits = |limits: &[Arc<Policy>]| -> Json {
        limits.iter().map(|limit| json!({"name": limit.name, "description": limit.describe()})).collect()
    };
    let problems = report.problems.iter().map(|problem| {
        json!({
            "severity": if problem.severity == Severity::Error { "error" } else { "warning" },
            "file": problem.origin.as_ref().map(|origin| origin.source()),
            "line": problem.origin.as_ref().and_then(|origin| origin.line()),
            "message": problem.message,
            "help": problem.help,
        })
    });
    let routes = table.routes.all.iter().map(|route| {
        json!({
            "id": route.id,
            "uri": route.uri,
            "order": route.order,
            "predicates": route.conditions.texts,
            "filters": route.filter_names,
            "limits": limits(&route.limits),
        })
    });
    json!({
        "ok": !report.has_errors(),
        "problems": problems.collect::<Json>(),
        "store": if settings.store.redis.is_some() { "redis" } else { "memory" },
        "routes": routes.collect::<Json>(),
        "limits": limits(&table.limits),
        "declarations": report.declarations,
    })
}
