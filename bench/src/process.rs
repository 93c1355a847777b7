//! What processes use, from /proc.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Open files kept free for all but client connections.
const SPARE_FILES: u64 = 500;

/// Raises the limit on open files as far as allowed. Servers that we start inherit it.
pub(crate) fn raise_file_limit() -> std::io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )?)
}

/// How many connections one process can hold.
pub(crate) fn connection_limit() -> u64 {
    getrlimit(Resource::Nofile)
        .current
        .unwrap_or(u64::MAX)
        .saturating_sub(SPARE_FILES)
        .max(1)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// User and system time of all the processes.
    pub(crate) cpu: Duration,
    /// The resident memory of the largest, in millions of bytes.
    pub(crate) memory_mb: f64,
}

impl Usage {
    /// `None` if there is no process, or one has gone.
    pub(crate) fn of(processes: &[u32]) -> Option<Self> {
        let each: Vec<Self> = processes
            .iter()
            .map(|&id| Self::of_one(id))
            .collect::<Option<_>>()?;
        let memory_mb = each.iter().map(|usage| usage.memory_mb).reduce(f64::max)?;
        Some(Self {
            cpu: each.iter().map(|usage| usage.cpu).sum(),
            memory_mb,
        })
    }

    fn of_one(id: u32) -> Option<Self> {
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // The second field is the command, which may hold spaces; proc(5) numbers the rest from 3.
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
        let seconds = (field(14)? + field(15)?) / rustix::param::clock_ticks_per_second() as f64;
        let memory_mb = field(24)? * rustix::param::page_size() as f64 / 1e6;
        Some(Self {
            cpu: Duration::from_secs_f64(seconds),
            memory_mb,
        })
    }

    /// This usage, less the CPU time of an earlier one.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            cpu: self.cpu.saturating_sub(earlier.cpu),
            ..self
        }
    }
}
