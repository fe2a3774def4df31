//! What all cases share: the options, the two cores and the upstream.

use crate::{
    Result, launch,
    machine::Cores,
    options::Options,
    process::{Process, free_ports},
};

pub(crate) struct Rig {
    pub(crate) options: Options,
    pub(crate) cores: Cores,
    pub(crate) upstream_port: u16,
    _upstream: Process,
}

impl Rig {
    pub(crate) fn start(options: Options) -> Result<Self> {
        let cores = Cores::choose()?;
        let [upstream_port] = free_ports()?;
        let upstream = Process::serve(launch::upstream(upstream_port), Some(cores.load), upstream_port)
            .map_err(|error| format!("upstream: {error}"))?;
        Ok(Self { options, cores, upstream_port, _upstream: upstream })
    }
}
