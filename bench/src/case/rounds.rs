//! Starts, checks and warms the contenders of a case, then measures them in turn.

use crate::{
    Result,
    contender::{Contender, Limit, Matchup},
    gateway::Gateway,
    probe,
    rig::Rig,
    wrk::{Keys, Load, Outcome, Shape},
};

const WARM_UP_SECONDS: u32 = 1;

#[derive(Clone, Copy)]
pub(super) struct Workload {
    limit: Limit,
    keys: Keys<'static>,
    shape: Shape,
    over_limit: bool,
}

impl Workload {
    pub(super) const HOT_KEY: Self =
        Self { limit: Limit::AMPLE, keys: Keys::One("hot"), shape: Shape::Bare, over_limit: false };
    pub(super) const BROWSER: Self = Self { shape: Shape::Browser, ..Self::HOT_KEY };
    pub(super) const POST: Self = Self { shape: Shape::Post, ..Self::HOT_KEY };
    pub(super) const MANY_KEYS: Self = Self {
        limit: Limit { rate: 100, burst: 1_000 },
        keys: Keys::Many(100_000),
        shape: Shape::Bare,
        over_limit: false,
    };
    pub(super) const FLOOD: Self = Self {
        limit: Limit { rate: 1, burst: 1 },
        keys: Keys::One("hot"),
        shape: Shape::Bare,
        over_limit: true,
    };

    /// Saturates a gateway, and fails unless it answers as its limit demands.
    pub(super) fn apply(self, rig: &Rig, port: u16, seconds: u32, tally: bool) -> Result<Outcome> {
        let outcome =
            Load { port, core: rig.cores.load, seconds, keys: self.keys, shape: self.shape, tally }.run()?;
        if self.over_limit {
            outcome.require_statuses(&[200, 429])?;
            // limit_req admits one beyond its burst, and a whole-second refill can come a second early.
            let allowed = self.limit.allowed(outcome.seconds + 1.0) + 1.0;
            if outcome.admitted() as f64 > allowed {
                return Err(format!("admitted {}, over the {allowed:.0} allowed", outcome.admitted()).into());
            }
        } else {
            outcome.require_statuses(&[200])?;
            if outcome.refused > 0 {
                return Err(format!("{} of {} requests failed", outcome.refused, outcome.requests).into());
            }
        }
        Ok(outcome)
    }

    fn check_and_warm(self, rig: &Rig, gateway: &Gateway) -> Result<()> {
        probe::admission(gateway.port, rig.upstream_port)?;
        if self.over_limit {
            probe::refusal(gateway.port, self.limit)?;
        }
        let is_spring = gateway.contender == Contender::Spring;
        let seconds = if is_spring { rig.options.spring_warm_up } else { WARM_UP_SECONDS };
        self.apply(rig, gateway.port, seconds, true).map(drop)
    }
}

/// Each entry's samples. A round visits every contender, so that drift in the machine hits all alike.
pub(super) fn interleave<Sample>(
    rig: &Rig,
    entries: &[Matchup],
    workload: Workload,
    measure: impl Fn(&Gateway) -> Result<Sample>,
) -> Result<Vec<(Matchup, Vec<Sample>)>> {
    let mut gateways = Vec::new();
    for entry in entries {
        eprintln!("warming {}", entry.contender);
        let gateway = Gateway::start(rig, entry.contender, workload.limit)?;
        gateway.blame(workload.check_and_warm(rig, &gateway))?;
        gateways.push(gateway);
    }

    let mut rows: Vec<_> = entries.iter().map(|&entry| (entry, Vec::new())).collect();
    for round in 1..=rig.options.rounds {
        eprintln!("round {round} of {}", rig.options.rounds);
        for (gateway, (_, samples)) in gateways.iter().zip(&mut rows) {
            samples.push(gateway.blame(measure(gateway))?);
        }
    }
    Ok(rows)
}
