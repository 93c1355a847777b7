//! `zabra-bench import-criterion`: microbenchmarks join the same history.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::history::{Record, Recording};
use crate::{text_file, units};

const METRIC: &str = "time_ns";

#[derive(clap::Args, Debug)]
#[command(mut_arg("history", |history| history.required(true)))]
pub(crate) struct Options {
    /// criterion's output directory
    #[arg(default_value = "target/criterion")]
    directory: PathBuf,
    #[command(flatten)]
    recording: Recording,
}

#[derive(Deserialize)]
struct Benchmark {
    full_id: String,
}

#[derive(Deserialize)]
struct Estimates {
    median: Estimate,
}

#[derive(Deserialize)]
struct Estimate {
    point_estimate: f64,
}

/// Appends the latest result of each benchmark under the directory.
pub(crate) fn execute(options: &Options) -> Result<()> {
    let mut records = Vec::new();
    collect(&options.directory, &mut records)?;
    ensure!(
        !records.is_empty(),
        "{} holds no criterion results",
        options.directory.display()
    );
    records.sort_by(|left, right| left.benchmark.cmp(&right.benchmark));
    options.recording.append(&records)?;
    for record in &records {
        let time = units::figure(METRIC, record.metrics[METRIC][0]);
        println!("{time:>10}  {}", record.benchmark.escape_debug());
    }
    Ok(())
}

fn collect(directory: &Path, records: &mut Vec<Record>) -> Result<()> {
    let latest = directory.join("new");
    if latest.join("benchmark.json").is_file() {
        let benchmark: Benchmark = read_json(&latest.join("benchmark.json"))?;
        let estimates: Estimates = read_json(&latest.join("estimates.json"))?;
        records.push(Record {
            system: "criterion".to_owned(),
            benchmark: benchmark.full_id,
            headline: METRIC.to_owned(),
            metrics: [(METRIC.to_owned(), vec![estimates.median.point_estimate])].into(),
            ..Record::default()
        });
    }
    let entries = directory.read_dir();
    for entry in entries.with_context(|| format!("cannot list {}", directory.display()))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            collect(&entry.path(), records)?;
        }
    }
    Ok(())
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&text_file::read(path, 1 << 20)?)
        .with_context(|| format!("{} is not a criterion result", path.display()))
}
