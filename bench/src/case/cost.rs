//! What a request costs under saturating load.

use super::rounds::{Workload, interleave};
use crate::{
    Result,
    contender::Matchup,
    gateway::Gateway,
    redis::Redis,
    rig::Rig,
    statistics::{median, percentile},
    table::{
        self,
        Column::{self, Number, Text},
    },
    usage::{CpuClock, resident_mebibytes},
    wrk::CONNECTIONS,
};

const COLUMNS: &[Column] = &[
    Text("Contender"),
    Number("CPU µs"),
    Number("Gateway / its user space / Redis"),
    Number("Requests/s"),
    Number("p99 ms"),
    Number("Resident MiB"),
    Number("Script calls per 100"),
    Text("Against"),
    Number("CPU ratio (quartiles)"),
    Number("Requests/s ratio"),
];

/// CPU times are in microseconds per request.
struct Cost {
    total_cpu: f64,
    gateway_cpu: f64,
    user_cpu: f64,
    redis_cpu: f64,
    per_second: f64,
    p99_millis: f64,
    resident_mebibytes: f64,
    script_calls_per_100: f64,
}

pub(super) fn run(rig: &Rig, entries: &[Matchup], workload: Workload) -> Result<String> {
    let rows = interleave(rig, entries, workload, |gateway| measure(rig, gateway, workload))?;
    let table = table::render(COLUMNS, rows.iter().map(|(entry, samples)| cells(*entry, samples, &rows)));
    Ok(format!(
        "CPU time per request is the gateway's plus Redis's, at {CONNECTIONS} connections.\n\n{table}"
    ))
}

fn measure(rig: &Rig, gateway: &Gateway, workload: Workload) -> Result<Cost> {
    let redis = gateway.redis.as_deref();
    let redis_before = redis.map(read_redis).transpose()?;
    let before = CpuClock::read(gateway.process.id())?;
    let outcome = workload.apply(rig, gateway.port, rig.options.seconds, false)?;
    let cpu = CpuClock::read(gateway.process.id())?.since(&before);

    let (mut redis_cpu, mut script_calls) = (0.0, 0);
    if let Some((redis, (clock_before, calls_before))) = redis.zip(redis_before) {
        let (clock, calls) = read_redis(redis)?;
        redis_cpu = clock.iter().zip(&clock_before).map(|(clock, before)| clock.since(before).total).sum();
        script_calls = calls - calls_before;
        // A gateway that has lost Redis may carry on without it, and would look cheap.
        if script_calls == 0 {
            return Err("no script call reached Redis".into());
        }
    }

    let requests = outcome.requests as f64;
    Ok(Cost {
        total_cpu: (cpu.total + redis_cpu) / requests,
        gateway_cpu: cpu.total / requests,
        user_cpu: cpu.user / requests,
        redis_cpu: redis_cpu / requests,
        per_second: requests / outcome.seconds,
        p99_millis: outcome.p99_millis,
        resident_mebibytes: resident_mebibytes(gateway.process.id())?,
        script_calls_per_100: 100.0 * script_calls as f64 / requests,
    })
}

fn read_redis(redis: &Redis) -> Result<(Vec<CpuClock>, u64)> {
    let clocks = redis.servers.iter().map(|(process, _)| CpuClock::read(process.id()));
    Ok((clocks.collect::<Result<_>>()?, redis.script_calls()?))
}

fn medians(samples: &[Cost]) -> Cost {
    let of = |figure: fn(&Cost) -> f64| median(samples.iter().map(figure));
    Cost {
        total_cpu: of(|cost| cost.total_cpu),
        gateway_cpu: of(|cost| cost.gateway_cpu),
        user_cpu: of(|cost| cost.user_cpu),
        redis_cpu: of(|cost| cost.redis_cpu),
        per_second: of(|cost| cost.per_second),
        p99_millis: of(|cost| cost.p99_millis),
        resident_mebibytes: of(|cost| cost.resident_mebibytes),
        script_calls_per_100: of(|cost| cost.script_calls_per_100),
    }
}

fn cells(entry: Matchup, samples: &[Cost], rows: &[(Matchup, Vec<Cost>)]) -> Vec<String> {
    let cost = medians(samples);
    let with_redis = |cell| if entry.contender.uses_redis() { cell } else { "-".to_owned() };
    let redis_cpu = with_redis(format!("{:.1}", cost.redis_cpu));
    let mut cells = vec![
        entry.contender.to_string(),
        format!("{:.1}", cost.total_cpu),
        format!("{:.1} / {:.1} / {redis_cpu}", cost.gateway_cpu, cost.user_cpu),
        format!("{:.0}", cost.per_second),
        format!("{:.2}", cost.p99_millis),
        format!("{:.1}", cost.resident_mebibytes),
        with_redis(format!("{:.2}", cost.script_calls_per_100)),
    ];
    if let Some((name, baseline)) = entry.baseline_in(rows) {
        // Round by round, since a shared machine's speed drifts more between rounds than within one.
        let ratios = |figure: fn(&Cost) -> f64| {
            samples.iter().zip(baseline).map(move |(own, peer)| figure(own) / figure(peer))
        };
        let [low, high] = [25, 75].map(|percent| percentile(ratios(|cost| cost.total_cpu), percent));
        cells.extend([
            name.to_string(),
            format!("{:.2} ({low:.2} to {high:.2})", median(ratios(|cost| cost.total_cpu))),
            format!("{:.2}", median(ratios(|cost| cost.per_second))),
        ]);
    }
    cells
}
