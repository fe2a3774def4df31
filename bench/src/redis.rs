//! A private Redis, and its count of script calls.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
};

use crate::{
    Result, http, launch,
    process::{Process, free_ports},
    rig::Rig,
};

const SLOTS: usize = 16_384;
const MASTERS: usize = 3;

/// A lone server, or the masters of a Cluster.
pub(crate) struct Redis {
    pub(crate) servers: Vec<(Process, u16)>,
    pub(crate) port: u16,
}

impl Redis {
    pub(crate) fn start(rig: &Rig) -> Result<Self> {
        let [port] = free_ports()?;
        Self::start_on(rig, port)
    }

    pub(crate) fn start_on(rig: &Rig, port: u16) -> Result<Self> {
        Ok(Self { servers: vec![serve(rig, port, None)?], port })
    }

    pub(crate) fn start_cluster(rig: &Rig) -> Result<Self> {
        let ports = free_ports::<{ 2 * MASTERS }>()?;
        let (port, bus_port, mut servers) = (ports[0], ports[MASTERS], Vec::new());
        for index in 0..MASTERS {
            servers.push(serve(rig, ports[index], Some(ports[MASTERS + index]))?);
            let (first, last) = (index * SLOTS / MASTERS, (index + 1) * SLOTS / MASTERS - 1);
            ask(ports[index], &format!("CLUSTER ADDSLOTSRANGE {first} {last}"))?;
            ask(ports[index], &format!("CLUSTER MEET 127.0.0.1 {port} {bus_port}"))?;
        }
        for (process, port) in &mut servers {
            process.wait_until(|| {
                ask(*port, "CLUSTER INFO").is_ok_and(|info| info.contains("cluster_state:ok"))
            })?;
        }
        Ok(Self { servers, port })
    }

    /// What the first server has allocated.
    pub(crate) fn used_bytes(&self) -> Result<f64> {
        Ok(http::field(&ask(self.port, "INFO memory")?, "used_memory")
            .ok_or("Redis gave no used_memory")?
            .parse()?)
    }

    pub(crate) fn script_calls(&self) -> Result<u64> {
        self.servers.iter().map(|(_, port)| Ok(count_script_calls(&ask(*port, "INFO commandstats")?))).sum()
    }
}

fn serve(rig: &Rig, port: u16, bus_port: Option<u16>) -> Result<(Process, u16)> {
    let process = Process::serve(launch::redis(port, bus_port), Some(rig.cores.load), port);
    Ok((process.map_err(|error| format!("Redis: {error}"))?, port))
}

fn ask(port: u16, command: &str) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, String::new());
    stream.write_all(format!("{command}\r\nQUIT\r\n").as_bytes())?;
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}

fn count_script_calls(statistics: &str) -> u64 {
    statistics
        .lines()
        .filter(|line| line.starts_with("cmdstat_eval") || line.starts_with("cmdstat_fcall"))
        .filter_map(|line| line.split_once(":calls=")?.1.split(',').next()?.parse::<u64>().ok())
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_that_scripts_run_are_not_script_calls() {
        let statistics = "cmdstat_evalsha:calls=40,usec=9\r\ncmdstat_get:calls=84,usec=1\r\n\
                          cmdstat_eval:calls=2,usec=3\r\n";
        assert_eq!(count_script_calls(statistics), 42);
    }
}
