//! `zabra doctor`: what the host offers, and what to change.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::{Resource, getrlimit};
use zabra_config::Config;
use zabra_reactor::{Options, Reactor, Waker};
use zabra_tuning::{CpuList, Host, Layout, Profile};

use super::configured::Configured;

const FLUSHES: usize = 200;
const FLUSH_BYTES: usize = 4096;
const FLUSH_TEST_LIMIT: Duration = Duration::from_secs(2);
const SLOW_FLUSH: Duration = Duration::from_millis(2);
const ENOUGH_OPEN_FILES: u64 = 16_384;
const ENOUGH_FREE_BYTES: u64 = 8 << 30;
/// The `statfs` types of tmpfs and ramfs.
const MEMORY_FILE_SYSTEMS: [u32; 2] = [0x0102_1994, 0x8584_58f6];

#[derive(Default)]
struct Examination {
    facts: Vec<(&'static str, String)>,
    advice: Vec<&'static str>,
}

pub(super) fn run(configured: &Configured) -> anyhow::Result<ExitCode> {
    configured.with_config(|config| {
        let (host, mut examination) = (Host::detect(), Examination::default());
        examination.host(&host);
        examination.layout(&host, &config)?;
        examination.io()?;
        let log_dir = &config.storage.log_dir;
        examination
            .disk(log_dir)
            .with_context(|| format!("cannot test the disk of {}", log_dir.display()))?;
        if examination.advice.is_empty() {
            examination.advice.push("nothing to change");
        }
        let advice = examination
            .advice
            .iter()
            .map(|&text| ("advice", text.into()));
        for (subject, text) in examination.facts.into_iter().chain(advice) {
            writeln!(io::stdout(), "{subject:10}  {text}")?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Examination {
    fn advise(&mut self, applies: bool, advice: &'static str) {
        self.advice.extend(applies.then_some(advice));
    }

    fn host(&mut self, host: &Host) {
        let cores = host.cores();
        let nodes = cores.chunk_by(|a, b| a[0].node == b[0].node).count();
        let allowed = CpuList(host.cpus.iter().map(|cpu| cpu.id).collect());
        let open_files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        self.facts.extend([
            ("kernel", host.kernel.clone()),
            (
                "CPUs",
                format!(
                    "{allowed} (physical cores: {}, NUMA nodes: {nodes})",
                    cores.len()
                ),
            ),
            (
                "CPU quota",
                host.cpu_quota
                    .map_or("none".into(), |cores| format!("{cores} cores")),
            ),
            (
                "memory",
                format!("{} MiB", host.usable_memory_bytes() >> 20),
            ),
            ("open files", open_files.to_string()),
        ]);
        self.advise(
            host.cpu_quota.is_some_and(|quota| quota < host.cpus.len() as f64),
            "A CPU quota pauses the server whenever it is used up, and rules out pinning. Prefer a cpuset.",
        );
        self.advise(
            open_files < ENOUGH_OPEN_FILES,
            "Each client takes a descriptor. Raise the hard limit on open files.",
        );
        let governor = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor");
        self.advise(
            governor.is_ok_and(|governor| governor.trim() != "performance"),
            "The CPUs slow down when idle. For the lowest latency choose the performance governor.",
        );
    }

    fn layout(&mut self, host: &Host, config: &Config) -> anyhow::Result<()> {
        let layout = Layout::plan(host, &config.tuning)?;
        self.facts
            .push(("profile", config.tuning.profile.to_string()));
        self.facts.extend(
            layout
                .threads
                .iter()
                .map(|thread| ("thread", thread.to_string())),
        );
        let servers = config.tuning.share.servers;
        self.advise(
            servers > 1,
            "Several members share this host, and will fail together. Give each its own.",
        );
        self.advise(
            config.tuning.profile == Profile::BusyPoll && layout.threads.iter().any(|thread| thread.poller.is_none()),
            "busy-poll wants two CPUs per thread and one more. With fewer it spins without the kernel's pollers.",
        );
        Ok(())
    }

    fn io(&mut self) -> io::Result<()> {
        let reactor = Reactor::new(Options::default(), &Waker::new()?)?;
        let refusal = reactor.fallback_reason();
        self.facts.push((
            "io_uring",
            refusal.map_or("available".into(), |cause| {
                format!("not available: {cause}")
            }),
        ));
        self.advise(
            refusal.is_some(),
            "The server will use epoll. io_uring needs Linux 6.1, kernel.io_uring_disabled=0, and a seccomp profile that allows it.",
        );
        Ok(())
    }

    fn disk(&mut self, log_dir: &Path) -> io::Result<()> {
        let log_dir = std::path::absolute(log_dir)?;
        let directory = log_dir
            .ancestors()
            .find(|path| path.is_dir())
            .unwrap_or(&log_dir);
        let file_system = rustix::fs::statfs(directory)?;
        let free_bytes = file_system.f_bavail * file_system.f_bsize as u64;
        let times = time_flushes(directory)?;
        let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
        self.facts.extend([
            (
                "log disk",
                format!("{}, {} MiB free", directory.display(), free_bytes >> 20),
            ),
            (
                "flush",
                format!(
                    "median {median:.1?}, slowest {slowest:.1?}, of {} writes of 4 KiB",
                    times.len()
                ),
            ),
        ]);
        self.advise(
            MEMORY_FILE_SYSTEMS.contains(&(file_system.f_type as u32)),
            "The log would be in memory, and lost with the power. Put dataDir and dataLogDir on a disk.",
        );
        self.advise(
            median > SLOW_FLUSH,
            "Every write waits for a flush, and these are slow. Put dataLogDir on a local SSD.",
        );
        self.advise(
            free_bytes < ENOUGH_FREE_BYTES,
            "A full disk stops the server. Keep 8 GiB free for the log.",
        );
        Ok(())
    }
}

/// The sorted times of durable overwrites, which is how the log uses its segments. The file has no
/// name, so nothing is left behind.
fn time_flushes(directory: &Path) -> io::Result<Vec<Duration>> {
    let file = tempfile::tempfile_in(directory)?;
    for block in 0..FLUSHES {
        file.write_all_at(&[0; FLUSH_BYTES], (block * FLUSH_BYTES) as u64)?;
    }
    file.sync_all()?;
    let (mut times, began) = (Vec::new(), Instant::now());
    while times.is_empty() || (times.len() < FLUSHES && began.elapsed() < FLUSH_TEST_LIMIT) {
        let start = Instant::now();
        file.write_all_at(&[1; FLUSH_BYTES], (times.len() * FLUSH_BYTES) as u64)?;
        file.sync_data()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times)
}
