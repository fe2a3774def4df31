//! How soon a new process serves.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    Result,
    contender::{Contender, Limit, Matchup},
    gateway::Gateway,
    rig::Rig,
    statistics::median,
    table::{
        self,
        Column::{Number, Text},
    },
};

const STARTS: usize = 11;
/// Time for the wrappers around the gateway to finish, before the clock starts.
const SETTLE: Duration = Duration::from_millis(50);

pub(super) fn run(rig: &Rig, entries: &[Matchup]) -> Result<String> {
    let rows = entries.iter().map(|entry| row(rig, entry.contender)).collect::<Result<Vec<_>>>()?;
    let table = table::render(&[Text("Contender"), Number("ms")], rows);
    Ok(format!("The median of {STARTS} starts.\n\n{table}"))
}

fn row(rig: &Rig, contender: Contender) -> Result<Vec<String>> {
    eprintln!("starting {contender} {STARTS} times");
    let millis = (0..STARTS).map(|_| millis_to_serve(rig, contender)).collect::<Result<Vec<_>>>()?;
    Ok(vec![contender.to_string(), format!("{:.1}", median(millis))])
}

fn millis_to_serve(rig: &Rig, contender: Contender) -> Result<f64> {
    let mut gateway = Gateway::hold(rig, contender, Limit::AMPLE, Gateway::redis_for(rig, contender)?)?;
    thread::sleep(SETTLE);
    let started = Instant::now();
    gateway.release()?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}
