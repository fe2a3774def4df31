//! What a decision costs as Envoy's rate limit service.

use std::io::Write;

use tempfile::NamedTempFile;

use crate::{
    Result,
    contender::{Contender, Limit, Matchup},
    gateway::Gateway,
    launch::{self, Wiring},
    process::{Process, free_ports, output_of, tethered},
    rig::Rig,
    statistics::median,
    table::{
        self,
        Column::{Number, Text},
    },
    usage::CpuClock,
};

/// One gRPC message: the domain `edge`, and the descriptor `user=hot`.
const MESSAGE: &[u8] = b"\0\0\0\0\x15\x0a\x04edge\x12\x0d\x0a\x0b\x0a\x04user\x12\x03hot";
const CALLS_PER_SECOND: u32 = 40_000;
/// An answer with a status and headers is longer than this, and an error or a bare `OK` is shorter.
const SHORTEST_ANSWER: u32 = 60;

pub(super) fn run(rig: &Rig, entries: &[Matchup]) -> Result<String> {
    let rows = entries.iter().map(|entry| row(rig, entry.contender)).collect::<Result<Vec<_>>>()?;
    let columns =
        [Text("Contender"), Number("CPU µs"), Number("In Redis"), Number("Decisions per CPU second")];
    Ok(format!("h2load keeps 32 calls open on each of two connections.\n\n{}", table::render(&columns, rows)))
}

fn row(rig: &Rig, contender: Contender) -> Result<Vec<String>> {
    eprintln!("asking {contender} for decisions");
    let ([port, admin_port], redis) = (free_ports()?, Gateway::redis_for(rig, contender)?);
    let redis_port = redis.as_ref().map(|redis| redis.port);
    let wiring = Wiring { port, admin_port, upstream_port: 0, redis_port, limit: Limit::AMPLE };
    let gateway = Process::serve(launch::rls(&wiring, &rig.options)?, Some(rig.cores.gateway), port)?;
    let redis_id = redis.as_ref().and_then(|redis| Some(redis.servers.first()?.0.id()));
    let (mut message, calls) = (NamedTempFile::new()?, CALLS_PER_SECOND * rig.options.seconds);
    message.write_all(MESSAGE)?;

    let round = || {
        let clocks =
            || Result::Ok((CpuClock::read(gateway.id())?, redis_id.map(CpuClock::read).transpose()?));
        let (before, mut h2load) = (clocks()?, tethered(Some(rig.cores.load)));
        h2load.args([
            "h2load",
            "-c",
            "2",
            "-m",
            "32",
            "-H",
            "content-type: application/grpc",
            "-H",
            "te: trailers",
        ]);
        h2load.args(["-n", &calls.to_string(), "-d"]).arg(message.path());
        h2load.arg(format!(
            "http://127.0.0.1:{port}/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
        ));
        let (output, after) = (output_of(&mut h2load)?, clocks()?);
        let bytes =
            output.split_once(") data").and_then(|(start, _)| start.rsplit_once('(')?.1.parse::<u32>().ok());
        if !output.contains(&format!("{calls} succeeded")) || bytes < Some(calls * SHORTEST_ANSWER) {
            return Err(format!("not every call was decided:\n{output}").into());
        }
        let in_redis = after.1.zip(before.1).map_or(0.0, |(after, before)| after.since(&before).total);
        Result::Ok([after.0.since(&before.0).total + in_redis, in_redis].map(|cpu| cpu / f64::from(calls)))
    };
    let samples = (0..=rig.options.rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    if redis.is_some_and(|redis| redis.script_calls().is_ok_and(|calls| calls == 0)) {
        return Err("no script call reached Redis".into());
    }
    // The first round only warms up.
    let [total, in_redis] = [0, 1].map(|figure| median(samples[1..].iter().map(|sample| sample[figure])));
    Ok(vec![
        contender.to_string(),
        format!("{total:.1}"),
        format!("{in_redis:.1}"),
        format!("{:.0}", 1e6 / total),
    ])
}
