//! How long a request takes when the gateway has time to spare.

use super::rounds::{Workload, interleave};
use crate::{
    Result,
    contender::Matchup,
    gateway::Gateway,
    h2load::{self, CONNECTIONS, Outcome},
    rig::Rig,
    statistics::median,
    table::{
        self,
        Column::{self, Number, Text},
    },
};

const PER_SECOND: u32 = 5_000;

const COLUMNS: &[Column] = &[
    Text("Contender"),
    Number("p50 µs"),
    Number("p99 µs"),
    Number("Requests/s reached"),
    Text("Against"),
    Number("p50 ratio"),
    Number("p99 ratio"),
];

pub(super) fn run(rig: &Rig, entries: &[Matchup]) -> Result<String> {
    let measure =
        |gateway: &Gateway| h2load::run(gateway.port, rig.cores.load, PER_SECOND, rig.options.seconds);
    let rows: Vec<_> = interleave(rig, entries, Workload::HOT_KEY, measure)?
        .into_iter()
        .map(|(entry, samples)| (entry, medians(&samples)))
        .collect();
    let table = table::render(COLUMNS, rows.iter().map(|(entry, outcome)| cells(*entry, outcome, &rows)));
    Ok(format!(
        "Times are the client's, over {CONNECTIONS} connections, and include the upstream.\n\n{table}"
    ))
}

fn medians(samples: &[Outcome]) -> Outcome {
    let of = |figure: fn(&Outcome) -> f64| median(samples.iter().map(figure));
    Outcome { p50: of(|run| run.p50), p99: of(|run| run.p99), per_second: of(|run| run.per_second) }
}

fn cells(entry: Matchup, outcome: &Outcome, rows: &[(Matchup, Outcome)]) -> Vec<String> {
    let mut cells = vec![
        entry.contender.to_string(),
        format!("{:.0}", outcome.p50),
        format!("{:.0}", outcome.p99),
        format!("{:.0}", outcome.per_second),
    ];
    if let Some((name, baseline)) = entry.baseline_in(rows) {
        cells.extend([
            name.to_string(),
            format!("{:.2}", outcome.p50 / baseline.p50),
            format!("{:.2}", outcome.p99 / baseline.p99),
        ]);
    }
    cells
}
