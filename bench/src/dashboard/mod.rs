//! `zabra-bench dashboard`: one HTML page with no script and nothing to fetch.

mod chart;
mod comparison;
mod latency;
mod trends;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::tracking::history::{Record, Source};

/// How many colours the style sheet has for systems.
const COLOURS: usize = 6;

#[derive(clap::Args, Debug)]
pub(crate) struct Options {
    #[command(flatten)]
    source: Source,
    /// Where to write the page
    #[arg(long, short, value_name = "FILE", default_value = "dashboard.html")]
    output: PathBuf,
    /// The page's heading
    #[arg(long, default_value = "Benchmarks")]
    title: String,
    /// Draw a trend for every metric, not only each benchmark's headline
    #[arg(long)]
    all_metrics: bool,
}

pub(crate) fn execute(options: &Options) -> Result<()> {
    let records = options.source.load()?;
    let output = options.output.display();
    std::fs::write(&options.output, page(&records, options))
        .with_context(|| format!("cannot write {output}"))?;
    println!("Wrote {output}");
    Ok(())
}

fn page(records: &[Record], options: &Options) -> String {
    let mut seen = BTreeSet::new();
    let newest_first = records.iter().rev().map(|record| &record.origin.host);
    let hosts: Vec<&String> = newest_first.filter(|host| seen.insert(*host)).collect();
    let (mut links, mut sections) = (String::new(), String::new());
    for (index, &host) in hosts.iter().enumerate() {
        let records: Vec<&Record> = records
            .iter()
            .filter(|it| it.origin.host == *host)
            .collect();
        if hosts.len() > 1 {
            links += &format!(r##"<a href="#host-{index}">{}</a>"##, escape(host));
        }
        let content = host_section(&records, options.all_metrics);
        sections += &format!(r#"<section class="host" id="host-{index}">{content}</section>"#);
    }
    let (title, style) = (escape(&options.title), include_str!("style.css"));
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style></head>
<body><header><h1>{title}</h1><nav>{links}</nav></header>
<main>{sections}</main></body></html>
"#
    )
}

fn host_section(records: &[&Record], all_metrics: bool) -> String {
    let newest = &records[records.len() - 1].origin;
    let palette = Palette::new(records);
    let heading = format!(
        r#"<p class="summary"><b>{}</b> · {} results · newest at commit {}, {}</p>"#,
        escape(&newest.host),
        records.len(),
        escape(&newest.commit),
        newest.time.strftime("%Y-%m-%d %H:%M UTC"),
    );
    let trends =
        "Biggest movers first. The band is each level's noise; dashed lines are change points.";
    let comparison = "The newest comparison. Ratios are against the best other system, with the range of single rounds.";
    [
        heading,
        part("Trends", trends, &trends::cards(records, all_metrics)),
        part(
            "Side by side",
            comparison,
            &comparison::cards(records, &palette),
        ),
        part(
            "Latency by percentile",
            "The newest run of each system.",
            &latency::percentile_cards(records, &palette),
        ),
        part(
            "Latency against rate",
            "The newest sweep of each system: p99 solid, p50 dashed.",
            &latency::sweep_cards(records, &palette),
        ),
    ]
    .concat()
}

fn part(heading: &str, explanation: &str, cards: &str) -> String {
    if cards.is_empty() {
        return String::new();
    }
    format!(r#"<h2>{heading}<small>{explanation}</small></h2><div class="cards">{cards}</div>"#)
}

/// A card. The name and subtitle are text; the corner and body are HTML.
fn card(name: &str, subtitle: &str, corner: &str, body: &str) -> String {
    let (name, subtitle) = (escape(name), escape(subtitle));
    format!(
        r#"<article><div class="top"><h3>{name} <small>{subtitle}</small></h3>{corner}</div>{body}</article>"#
    )
}

/// Gives each system one colour throughout a host's section.
struct Palette<'a>(Vec<&'a str>);

impl<'a> Palette<'a> {
    fn new(records: &[&'a Record]) -> Self {
        let systems: BTreeSet<&str> = records
            .iter()
            .map(|record| record.system.as_str())
            .collect();
        let mut systems = Vec::from_iter(systems);
        systems.sort_by_key(|system| *system != crate::compare::ratio::SUBJECT);
        Self(systems)
    }

    fn class(&self, system: &str) -> String {
        let index = self
            .0
            .iter()
            .position(|known| *known == system)
            .unwrap_or(0);
        format!("colour-{}", index % COLOURS)
    }
}

/// Makes text inert inside an element or a quoted attribute.
fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(text).into_owned()
}
