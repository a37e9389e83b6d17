//! What a process has used so far.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerf_testbed::{Process, Signal};

/// Prints a process's CPU clock, whose id Linux derives from the process id as `clock_getcpuclockid`
/// does. Nothing in /proc will do: `stat` counts in ticks of 10 ms, and `schedstat` forgets threads that
/// have ended. Safe Rust has no way to name this clock.
const READ_CPU_CLOCK: &str = "import sys, time; print(time.clock_gettime_ns(~int(sys.argv[1]) << 3 | 2))";

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_memory_kib: u64,
}

impl Usage {
    /// Stops the process for good, so that the time it takes to look does not count.
    pub fn freeze(process: &mut Process) -> Result<Self> {
        process.signal(Signal::STOP)?;
        Self::of(process)
    }

    pub fn of(process: &Process) -> Result<Self> {
        let id = process.id().to_string();
        let clock = Command::new("python3").args(["-I", "-c", READ_CPU_CLOCK, &id]).output();
        let clock = clock.context("starting python3")?;
        ensure!(clock.status.success(), "reading a CPU clock: {}", String::from_utf8_lossy(&clock.stderr));
        let cpu = Duration::from_nanos(String::from_utf8(clock.stdout)?.trim().parse()?);

        let status = fs::read_to_string(format!("/proc/{id}/status"))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(Self { cpu, peak_memory_kib: peak.context("/proc gives no peak memory")?.trim().parse()? })
    }

    /// Of each figure by itself. `samples` must not be empty.
    pub fn median(samples: &[Self]) -> Self {
        fn middle<T: Ord>(values: impl Iterator<Item = T>) -> T {
            let mut values: Vec<T> = values.collect();
            values.sort();
            values.swap_remove(values.len() / 2)
        }
        Self {
            cpu: middle(samples.iter().map(|sample| sample.cpu)),
            peak_memory_kib: middle(samples.iter().map(|sample| sample.peak_memory_kib)),
        }
    }
}
