//! The servers that the tool can start by itself, all from the same `zoo.cfg`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use zabra_harness::{Plan, Program, zookeeper_class_path};

use crate::tls::Keys;

const TUNED_JVM_FLAGS: [&str; 3] = ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"];
/// The fastest settings known that still flush every write.
const TUNED_PROPERTIES: [&str; 9] = [
    "zookeeper.digest.enabled=false",
    "zookeeper.snapCount=1000000",
    "zookeeper.globalOutstandingLimit=20000",
    "zookeeper.maxBatchSize=5000",
    "zookeeper.commitProcessor.numWorkerThreads=0",
    "zookeeper.commitProcessor.maxCommitBatchSize=1000",
    "zookeeper.nio.numWorkerThreads=0",
    "zookeeper.learner.asyncSending=true",
    "zookeeper.follower.skipLearnerRequestToNextProcessor=true",
];
/// Lets the createTTL workload run.
const COMMON_PROPERTIES: [&str; 1] = ["zookeeper.extendedTypesEnabled=true"];
const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum System {
    Zabra,
    /// Another build of Zabra, named by --baseline
    Baseline,
    /// Apache ZooKeeper with its defaults
    Stock,
    /// Apache ZooKeeper with the fastest durable settings
    Tuned,
}

impl System {
    pub(crate) fn is_zookeeper(self) -> bool {
        matches!(self, Self::Stock | Self::Tuned)
    }

    /// The name in results.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Zabra => crate::compare::ratio::SUBJECT,
            Self::Baseline => crate::tracking::series::BASELINE_SYSTEM,
            Self::Stock => "zookeeper-stock",
            Self::Tuned => "zookeeper-tuned",
        }
    }
}

/// Where the programs are, and how to configure them.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Servers that the tool starts")]
pub(crate) struct Installation {
    /// How many voters to start
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=31))]
    pub(crate) servers: u8,
    /// The zabra binary [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    zabra: Option<PathBuf>,
    /// The zabra binary of the `baseline` system, such as the build of the main branch
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// An unpacked ZooKeeper release, or a class path [default: $ZOOKEEPER_CLASSPATH, else Debian's package]
    #[arg(long, value_name = "DIR|CLASSPATH")]
    zookeeper: Option<String>,
    /// Where the servers keep their data; it should be a real disk [default: $TMPDIR]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A further line of zoo.cfg; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// Run workloads, and the links between the servers, over mutual TLS
    #[arg(long)]
    tls: bool,
    #[arg(skip)]
    keys: OnceLock<Arc<Keys>>,
}

impl Installation {
    pub(crate) fn plan(&self, system: System) -> Result<Plan> {
        let mut plan = Plan::new(self.program(system)?, self.servers.into())
            .with_properties(&COMMON_PROPERTIES);
        if system == System::Tuned {
            plan = plan.with_properties(&TUNED_PROPERTIES);
        }
        if self.tls {
            let keys = Arc::new(Keys::create()?);
            plan.settings = self.keys.get_or_init(|| keys).settings();
        }
        plan.settings.extend_from_slice(&self.settings);
        let directory = plan
            .parent_directory
            .insert(self.data_dir.clone().unwrap_or_else(std::env::temp_dir));
        if rustix::fs::statfs(&*directory).is_ok_and(|disk| disk.f_type == TMPFS_MAGIC) {
            eprintln!(
                "warning: {} is in memory, where flushes are free; pass --data-dir",
                directory.display()
            );
        }
        Ok(plan)
    }

    /// The load's side of TLS, once a plan has asked for it.
    pub(crate) fn client_tls(&self) -> Option<Arc<Keys>> {
        self.keys.get().cloned()
    }

    fn program(&self, system: System) -> Result<Program> {
        if !system.is_zookeeper() {
            let beside = std::env::current_exe()?.with_file_name("zabra");
            let binary = std::path::absolute(match system {
                System::Baseline => self
                    .baseline
                    .as_ref()
                    .context("that system needs --baseline")?,
                _ => self.zabra.as_ref().unwrap_or(&beside),
            })?;
            ensure!(
                binary.is_file(),
                "there is no {}; build it, or name another file",
                binary.display()
            );
            return Ok(Program::Zabra(binary));
        }
        let class_path = match &self.zookeeper {
            Some(given) if given.contains([':', '*']) || given.ends_with(".jar") => given.clone(),
            Some(directory) => zookeeper_class_path(Some(&std::path::absolute(directory)?))?,
            None => zookeeper_class_path(None)?,
        };
        let flags = TUNED_JVM_FLAGS.iter().filter(|_| system == System::Tuned);
        Ok(Program::ZooKeeper {
            class_path,
            jvm_flags: flags.map(|&flag| flag.to_owned()).collect(),
        })
    }

    /// Notes how the servers were configured, so that unlike results never share a trend.
    pub(crate) fn describe(&self, settings: &mut crate::tracking::history::Settings) {
        settings.insert("servers".to_owned(), self.servers.into());
        if self.tls {
            settings.insert("tls".to_owned(), true.into());
        }
        if !self.settings.is_empty() {
            settings.insert("config".to_owned(), self.settings.join(" ").into());
        }
    }
}
