//! `zabra inspect`: verifies a server's files and prints what they hold. It changes nothing.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use zabra_config::{Config, Sources};
use zabra_tree::Tree;
use zabra_types::Replay;
use zabra_wal::{Inspector, RealDisk, SnapshotReader};
use zabra_zab::Zxid;

use super::entries;
use crate::data;
use crate::logging::one_line;

#[derive(Args)]
pub(crate) struct Inspect {
    /// The server's dataDir, or one snapshot or backup
    #[arg(value_name = "DATA_DIR_OR_FILE")]
    data_dir: PathBuf,
    /// Its dataLogDir, if that is another directory
    #[arg(long, value_name = "DIRECTORY")]
    log_dir: Option<PathBuf>,
    /// List every batch in the log
    #[arg(long)]
    batches: bool,
    /// List every entry that follows the newest snapshot
    #[arg(long)]
    entries: bool,
    /// List every znode in the committed state
    #[arg(long)]
    znodes: bool,
}

impl Inspect {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let mut config = Config::load(&Sources::default())?;
        if self.data_dir.is_file() {
            return self.file(&config, &self.data_dir);
        }
        config.storage.log_dir = self.log_dir.as_ref().unwrap_or(&self.data_dir).clone();
        config.storage.data_dir = self.data_dir.clone();
        let inspector = data::inspector(&config);
        let no_files = || format!("{} holds none of Zabra's files", self.data_dir.display());
        let snapshots = inspector.snapshots().with_context(no_files)?;
        let segments = inspector.segments().with_context(no_files)?;
        let is_empty =
            snapshots.is_empty() && segments.is_empty() && matches!(inspector.epochs(), Ok(None));
        ensure!(!is_empty, no_files());

        let out = &mut io::stdout();
        let mut damaged = 0;
        let mut report = |outcome: anyhow::Result<String>| {
            damaged += usize::from(outcome.is_err());
            writeln!(
                out,
                "{}",
                outcome.unwrap_or_else(|cause| format!("DAMAGED   {cause:#}"))
            )
        };
        for zxid in snapshots {
            report(snapshot(&inspector, zxid))?;
        }
        for generation in segments {
            report(self.segment(&inspector, generation))?;
        }
        if self.entries {
            entries::print(&inspector, &config)?;
        }
        report(self.replay(&inspector, &config))?;
        ensure!(
            damaged == 0,
            "the files are damaged, unless a running server changed them meanwhile"
        );
        Ok(())
    }

    /// A backup holds the tree alone. A server's snapshot has the engine's state before it.
    fn file(&self, config: &Config, file: &Path) -> anyhow::Result<()> {
        let (mut reader, zxid) = SnapshotReader::open_file(&RealDisk, file.to_owned())?;
        let mut recovery = data::empty_recovery(config)?;
        recovery.begin_snapshot(zxid);
        let mut as_snapshot = || {
            while let Some(chunk) = reader.next_chunk()? {
                recovery.snapshot_chunk(chunk)?;
            }
            anyhow::Ok(recovery.finish_snapshot()?)
        };
        let (kind, state) = match as_snapshot() {
            Ok(()) => ("snapshot", self.state(recovery.machine().tree())?),
            Err(cause) => {
                let (tree, _) = data::backup::read(config, file)
                    .with_context(|| format!("it is no snapshot ({cause}) and no backup"))?;
                ("backup", self.state(&tree)?)
            }
        };
        let name = file.display();
        Ok(writeln!(
            io::stdout(),
            "{kind:10}{name}: whole, at {zxid}\n{state}"
        )?)
    }

    fn segment(&self, inspector: &Inspector, generation: u64) -> anyhow::Result<String> {
        let mut reader = inspector.read_segment(generation)?;
        let (mut batches, mut span, mut listing) = (0, None, String::new());
        while let Some(envelope) = reader.next_envelope()? {
            for record in &envelope.records {
                batches += 1;
                span = Some((
                    span.map_or(record.previous, |(after, _)| after),
                    record.last,
                ));
                if self.batches {
                    let (offset, bytes) = (envelope.extent.start, record.payload.len());
                    listing += &format!(
                        "\nbatch     after {} through {}, {bytes} bytes, written at {offset}",
                        record.previous, record.last
                    );
                }
            }
        }
        let span = span.map_or(String::new(), |(after, last)| {
            format!(" after {after} through {last}")
        });
        let tail = if reader.check_remainder()?.is_some() {
            ", then an unfinished write"
        } else {
            ""
        };
        Ok(format!(
            "segment   {}: {batches} batches{span}{tail}{listing}",
            reader.path().display()
        ))
    }

    /// Recovers the state as a starting server would.
    fn replay(&self, inspector: &Inspector, config: &Config) -> anyhow::Result<String> {
        let mut recovery = data::empty_recovery(config)?;
        let recovered = inspector.replay(&mut recovery)?;
        if let Some(damage) = recovered.damage {
            anyhow::bail!("{damage}");
        }
        let epochs = recovered.epochs;
        Ok(format!(
            "epochs    accepted {}, current {}{}\ntail      {} batches not known to be committed\n{}",
            epochs.accepted,
            epochs.current,
            if epochs.blank { ", blank" } else { "" },
            recovered.tail.len(),
            self.state(recovery.machine().tree())?,
        ))
    }

    fn state(&self, tree: &Tree) -> io::Result<String> {
        Ok(format!(
            "state     {} znodes, {} sessions, digest {:#018x}\n{}",
            tree.counters().nodes,
            tree.counters().sessions,
            tree.digest(),
            self.walk(tree)?,
        ))
    }

    /// Finds the highest sequence counter, and lists the znodes on the way if asked.
    fn walk(&self, tree: &Tree) -> io::Result<String> {
        let mut out = io::BufWriter::new(io::stdout());
        let mut highest = (0, String::from("/"));
        tree.walk(|path, node| {
            let path = || {
                if path.is_empty() {
                    "/".into()
                } else {
                    one_line(&String::from_utf8_lossy(path))
                }
            };
            let (stat, counter) = (node.stat(), node.stored_stat().creations);
            if counter > highest.0 {
                highest = (counter, path());
            }
            if self.znodes {
                writeln!(
                    out,
                    "znode     {}: {} bytes, version {}, written by {:#x}",
                    path(),
                    stat.data_length,
                    stat.version,
                    stat.mzxid
                )?;
            }
            io::Result::Ok(())
        })?;
        out.flush()?;
        Ok(format!(
            "sequence  the highest counter is {}, of {}",
            highest.0, highest.1
        ))
    }
}

fn snapshot(inspector: &Inspector, zxid: Zxid) -> anyhow::Result<String> {
    let reader = inspector.read_snapshot(zxid)?;
    let line = format!("snapshot  {}: whole, at {zxid}", reader.path().display());
    reader.verify()?;
    Ok(line)
}
