//! `zabra-bench check`: is the newest commit slower than the history before it?

use std::process::ExitCode;

use anyhow::{Context, Result};

use super::history::{Record, Source};
use super::series::{
    self, BASELINE_SYSTEM, Judgement, SHORTEST_BASELINE, Series, Strictness, Verdict,
};
use crate::compare::ratio::SUBJECT;
use crate::units::{self, markdown};

#[derive(clap::Args, Debug)]
pub(crate) struct Options {
    #[command(flatten)]
    source: Source,
    /// Judge this host's runs [default: the host of the newest run]
    #[arg(long)]
    host: Option<String>,
    /// Judge only this system's runs
    #[arg(long)]
    system: Option<String>,
    /// Judge every metric, not only each benchmark's headline
    #[arg(long)]
    all_metrics: bool,
    #[command(flatten)]
    strictness: Strictness,
}

/// Prints the Markdown summary; the exit code is 1 if anything regressed.
pub(crate) fn execute(options: &Options) -> Result<ExitCode> {
    let history = options.source.load()?;
    let wanted = |filter: &Option<String>, name: &String| filter.as_ref().is_none_or(|f| f == name);
    let mut records: Vec<&Record> = history
        .iter()
        .filter(|record| wanted(&options.host, &record.origin.host))
        .filter(|record| wanted(&options.system, &record.system))
        .collect();
    let newest = &records
        .last()
        .context("the history has no run of that host and system")?
        .origin;
    records.retain(|record| record.origin.host == newest.host);

    let mut rows: Vec<_> = series::group(&records, options.all_metrics)
        .into_iter()
        .filter(|series| series.newest().origin.commit == newest.commit)
        .filter(|series| series.newest().system != BASELINE_SYSTEM)
        .map(|series| (judge(&series, &history, options.strictness), series))
        .collect();
    let verdict = |judgement: &Option<Judgement>| judgement.as_ref().map(|it| it.verdict);
    rows.sort_by_key(|(judgement, _)| (judgement.is_none(), verdict(judgement)));
    let count = |wanted| {
        rows.iter()
            .filter(|(judgement, _)| verdict(judgement) == wanted)
            .count()
    };
    let regressions = count(Some(Verdict::Regression));

    match regressions {
        0 if count(None) == rows.len() => println!("### Benchmarks: too few runs to judge\n"),
        0 => println!("### Benchmarks: no regression\n"),
        1 => println!("### Benchmarks: 1 regression\n"),
        _ => println!("### Benchmarks: {regressions} regressions\n"),
    }
    println!(
        "Commit {} on {}.\n",
        markdown(&newest.commit),
        markdown(&newest.host)
    );
    println!("| Benchmark | System | Metric | Baseline | Now | Change | Noise limit | Verdict |");
    println!("|---|---|---|--:|--:|--:|--:|---|");
    for (judgement, series) in &rows {
        println!("{}", row(series, judgement.as_ref()));
    }
    Ok(if regressions == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Prefers a baseline build from the same comparison to the runs before.
fn judge(series: &Series, history: &[Record], strictness: Strictness) -> Option<Judgement> {
    let newest = series.newest();
    let beside = history.iter().rfind(|other| {
        let alike = other.origin == newest.origin && other.benchmark == newest.benchmark;
        alike && other.system == BASELINE_SYSTEM && newest.system == SUBJECT
    });
    let paired = beside.and_then(|other| series.judge_beside(other, strictness));
    paired.or_else(|| series.judge(strictness))
}

fn row(series: &Series, judgement: Option<&Judgement>) -> String {
    let record = series.newest();
    let names = [
        &record.benchmark,
        &record.system,
        &units::label(series.metric),
    ];
    let names = names.map(|name| markdown(name)).join(" | ");
    let now = units::figure(series.metric, series.newest_value());
    let Some(judgement) = judgement else {
        let earlier = series.records.len() - 1;
        return format!(
            "| {names} | | {now} | | | {earlier} of {SHORTEST_BASELINE} earlier runs |"
        );
    };
    let verdict = match judgement.verdict {
        Verdict::Regression => "**regression**",
        Verdict::Improvement => "improvement",
        Verdict::Unchanged => "within noise",
    };
    format!(
        "| {names} | {} | {now} | {:+.1}% | {:.1}% | {verdict}{} |",
        units::figure(series.metric, judgement.baseline),
        judgement.change * 100.0,
        judgement.tolerance * 100.0,
        if judgement.paired { " (paired)" } else { "" },
    )
}
