//! A process's CPU time and memory, from `/proc`.

use std::{collections::HashMap, ffi::OsString, fs};

use crate::{Result, http};

/// The CPU time that a process has used so far.
pub(crate) struct CpuClock {
    /// From the scheduler, which is exact but does not tell user from system time.
    nanos_by_thread: HashMap<OsString, u64>,
    /// Sampled at each tick, so used only to divide the exact figure.
    user_ticks: u64,
    system_ticks: u64,
}

/// CPU time in microseconds.
#[derive(Default)]
pub(crate) struct CpuTime {
    pub(crate) total: f64,
    pub(crate) user: f64,
}

impl CpuClock {
    pub(crate) fn read(process_id: u32) -> Result<Self> {
        let mut nanos_by_thread = HashMap::new();
        for thread in fs::read_dir(format!("/proc/{process_id}/task"))? {
            let thread = thread?;
            // A thread may end between the listing and the read.
            if let Ok(schedstat) = fs::read_to_string(thread.path().join("schedstat")) {
                nanos_by_thread.insert(thread.file_name(), number_at(&schedstat, 0)?);
            }
        }
        if nanos_by_thread.is_empty() {
            return Err("this kernel has no /proc/PID/schedstat".into());
        }

        let stat = fs::read_to_string(format!("/proc/{process_id}/stat"))?;
        // The program's name, in parentheses, may hold spaces.
        let (_, fields) = stat.rsplit_once(')').ok_or("cannot read /proc/PID/stat")?;
        Ok(Self { nanos_by_thread, user_ticks: number_at(fields, 11)?, system_ticks: number_at(fields, 12)? })
    }

    /// Leaves out the threads that ended in between, whose last reading is lost.
    pub(crate) fn since(&self, earlier: &Self) -> CpuTime {
        let nanos: u64 = self
            .nanos_by_thread
            .iter()
            .map(|(thread, nanos)| nanos.saturating_sub(*earlier.nanos_by_thread.get(thread).unwrap_or(&0)))
            .sum();
        let user_ticks = self.user_ticks - earlier.user_ticks;
        let ticks = user_ticks + self.system_ticks - earlier.system_ticks;
        let total = nanos as f64 / 1e3;
        CpuTime { total, user: total * user_ticks as f64 / ticks.max(1) as f64 }
    }
}

pub(crate) fn resident_mebibytes(process_id: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process_id}/status"))?;
    let kibibytes = number_at(http::field(&status, "VmRSS").ok_or("the process has ended")?, 0)?;
    Ok(kibibytes as f64 / 1024.0)
}

fn number_at(text: &str, index: usize) -> Result<u64> {
    Ok(text.split_whitespace().nth(index).ok_or("a field is missing from /proc")?.parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(threads: &[(&str, u64)], user_ticks: u64, system_ticks: u64) -> CpuClock {
        let nanos_by_thread = threads.iter().map(|&(thread, nanos)| (thread.into(), nanos)).collect();
        CpuClock { nanos_by_thread, user_ticks, system_ticks }
    }

    #[test]
    fn a_thread_that_ends_takes_no_time_away() {
        let before = clock(&[("1", 1_000), ("2", 90_000)], 10, 10);
        let after = clock(&[("1", 7_000), ("3", 2_000)], 11, 13);
        let used = after.since(&before);
        assert_eq!((used.total, used.user), (8.0, 2.0));
    }
}
