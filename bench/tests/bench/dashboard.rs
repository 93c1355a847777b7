//! The HTML page.

use std::process::Command;

use serde_json::json;

use crate::expect;
use crate::tracking::{History, QUIET, runs};

const MARKUP: &str = r#""><script>document.title='ran'</script><img src=x>"#;

/// Writes a page with every kind of card, two hosts, and markup wherever users' text goes.
fn page() -> (History, String) {
    let stepped = |factor: f64| [QUIET, QUIET.map(|value| factor * value)].concat();
    let mut records = [
        runs("first", "a-steady", "ops_per_second", &stepped(1.0)),
        runs("first", "b-small-gain", "ops_per_second", &stepped(1.2)),
        runs("first", "c-large-loss", "ops_per_second", &stepped(0.5)),
        runs(MARKUP, "a-steady", "ops_per_second", &[5000.0]),
    ]
    .concat();
    for (system, rate) in [("zabra", 300.0), (MARKUP, 100.0)] {
        records.push(json!({
            "time": "2026-01-02T00:00:00Z", "commit": MARKUP, "host": "first", "system": system,
            "benchmark": MARKUP, "settings": { MARKUP: MARKUP }, "headline": "ops_per_second",
            "metrics": { "ops_per_second": [rate], MARKUP: [0] }, "compared": true,
            "percentiles": [[50, 100], [99.99, 9000]],
            "sweep": [{ "rate": rate, "ops_per_second": rate, "p50_us": 1, "p99_us": 2, "held": true }],
        }));
    }
    let history = History::of(&records);
    history.run(0, "dashboard --all-metrics --title <script>");
    let page = std::fs::read_to_string(history.0.path().join("dashboard.html")).unwrap();
    (history, page)
}

#[track_caller]
fn assert_complete(page: &str) {
    let position = |text: &str| {
        page.find(text)
            .unwrap_or_else(|| panic!("the page lacks {text}"))
    };
    let in_order = [
        "c-large-loss",
        "-50% at c8",
        "b-small-gain",
        "+20% at c8",
        "a-steady",
        "Side by side",
        "3×",
        "<h2>Latency by percentile",
        "<h2>Latency against rate",
        r#"id="host-1""#,
        "5k/s",
    ];
    assert!(
        in_order.map(position).is_sorted(),
        "{:?}",
        in_order.map(position)
    );
    for unwanted in ["<script", "<img", "<link", "NaN", "inf,"] {
        assert!(!page.contains(unwanted), "the page has {unwanted}");
    }
}

#[test]
fn the_page_puts_movers_first_keeps_hosts_apart_and_escapes_text() {
    assert_complete(&page().1);
}

#[test]
#[ignore = "needs chromium"]
fn chromium_builds_the_same_page() {
    let (history, _) = page();
    let directory = history.0.path().display();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--disable-sync", "--dump-dom"]);
    chromium.args(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    chromium.args([
        format!("--user-data-dir={directory}/profile"),
        format!("file://{directory}/dashboard.html"),
    ]);
    let (document, _) = expect(0, chromium.output().expect("chromium is installed"));
    assert_complete(&document);
    assert!(document.contains("<title>&lt;script&gt;</title>"));
    assert_eq!(document.matches("<svg").count(), 6);
}
