//! Load at a fixed rate, from h2load, because wrk cannot hold one.

use std::fs;

use tempfile::NamedTempFile;

use crate::{
    Result, http,
    process::{output_of, tethered},
    statistics::percentile,
};

pub(crate) const CONNECTIONS: u32 = 50;

/// Times are in microseconds.
pub(crate) struct Outcome {
    pub(crate) p50: f64,
    pub(crate) p99: f64,
    /// The rate reached. It falls short when the server cannot keep up, which hides waiting time.
    pub(crate) per_second: f64,
}

/// Fails unless every request gets 200.
pub(crate) fn run(port: u16, core: u32, per_second: u32, seconds: u32) -> Result<Outcome> {
    let log = NamedTempFile::new()?;
    let requests = u64::from(per_second) * u64::from(seconds);
    let output = output_of(
        tethered(Some(core))
            .args(["h2load", "--h1", "--header", "token: hot", "--connection-inactivity-timeout", "30s"])
            .args(["--clients", &CONNECTIONS.to_string(), "--requests", &requests.to_string()])
            .args(["--rps", &(per_second / CONNECTIONS).to_string()])
            // Connections that open together would also send together, and queue behind each other.
            .args(["--rate", "1", "--rate-period", "1ms", "--log-file"])
            .arg(log.path())
            .arg(http::url(port)),
    )?;

    let (mut starts, mut latencies) = (Vec::new(), Vec::new());
    for line in fs::read_to_string(log.path())?.lines() {
        let [start, "200", latency, ..] = line.split('\t').collect::<Vec<_>>()[..] else {
            return Err(format!("expected status 200, but h2load logged: {line}").into());
        };
        starts.push(start.parse::<f64>()?);
        latencies.push(latency.parse::<f64>()?);
    }
    if latencies.len() as u64 != requests {
        return Err(format!("{} of {requests} requests were answered:\n{output}", latencies.len()).into());
    }

    // The middle 80% leaves out the time in which connections open and close.
    let steady_micros = percentile(starts.iter().copied(), 90) - percentile(starts, 10);
    Ok(Outcome {
        p50: percentile(latencies.iter().copied(), 50),
        p99: percentile(latencies, 99),
        per_second: 0.8 * requests as f64 / (steady_micros / 1e6),
    })
}
