//! A private Redis, and its count of script calls.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
};

use crate::{
    Result, launch,
    process::{Process, free_ports},
    rig::Rig,
};

pub(crate) struct Redis {
    pub(crate) process: Process,
    pub(crate) port: u16,
}

impl Redis {
    pub(crate) fn start(rig: &Rig) -> Result<Self> {
        let [port] = free_ports()?;
        Self::start_on(rig, port)
    }

    pub(crate) fn start_on(rig: &Rig, port: u16) -> Result<Self> {
        let process = Process::serve(launch::redis(port), Some(rig.cores.load), port)
            .map_err(|error| format!("Redis: {error}"))?;
        Ok(Self { process, port })
    }

    pub(crate) fn script_calls(&self) -> Result<u64> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.write_all(b"INFO commandstats\r\nQUIT\r\n")?;
        let mut statistics = String::new();
        stream.read_to_string(&mut statistics)?;
        Ok(count_script_calls(&statistics))
    }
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
