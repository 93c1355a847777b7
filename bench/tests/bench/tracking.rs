//! The history, and `check`.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{bench, expect};

/// A directory with a `history.jsonl` to run commands in.
pub(crate) struct History(pub(crate) TempDir);

impl History {
    pub(crate) fn of(records: &[Value]) -> Self {
        Self::with_text(
            &records
                .iter()
                .map(|record| format!("{record}\n"))
                .collect::<String>(),
        )
    }

    fn with_text(text: &str) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("history.jsonl"), text).unwrap();
        Self(directory)
    }

    #[track_caller]
    pub(crate) fn run(&self, code: i32, arguments: &str) -> (String, String) {
        let mut command = bench(&format!("{arguments} --history history.jsonl"));
        expect(code, command.current_dir(&self.0).output().unwrap())
    }
}

/// One run of a benchmark for each value, a minute apart.
pub(crate) fn runs(host: &str, benchmark: &str, metric: &str, values: &[f64]) -> Vec<Value> {
    let record = |(minute, value): (usize, &f64)| {
        json!({
            "time": format!("2026-01-01T00:{minute:02}:00Z"), "commit": format!("c{minute}"), "host": host,
            "system": "zabra", "benchmark": benchmark, "settings": {}, "headline": metric,
            "metrics": { metric: [value] },
        })
    };
    values.iter().enumerate().map(record).collect()
}

pub(crate) const QUIET: [f64; 8] = [100.0, 101.0, 99.0, 100.5, 99.5, 102.0, 98.0, 100.0];
const NOISY: [f64; 8] = [100.0, 112.0, 88.0, 106.0, 94.0, 118.0, 85.0, 100.0];

#[test]
fn a_change_is_judged_by_its_direction_and_the_noise_of_its_series() {
    let cases = [
        (
            "ops_per_second",
            QUIET,
            85.0,
            1,
            "| 100/s | 85/s | -15.0% |",
        ),
        ("ops_per_second", QUIET, 115.0, 0, "improvement"),
        ("ops_per_second", QUIET, 97.0, 0, "within noise"),
        ("ops_per_second", NOISY, 85.0, 0, "within noise"),
        ("ops_per_second", NOISY, 50.0, 1, "**regression**"),
        ("p99_us", QUIET, 115.0, 1, "**regression**"),
        ("p99_us", QUIET, 85.0, 0, "improvement"),
        ("disconnects", [0.0; 8], 0.0, 0, "within noise"),
        ("disconnects", [0.0; 8], 1.0, 1, "**regression**"),
    ];
    for (metric, earlier, newest, code, expected) in cases {
        let history = History::of(&runs(
            "a",
            "set",
            metric,
            &[&earlier[..], &[newest]].concat(),
        ));
        let (summary, _) = history.run(code, "check");
        assert!(summary.contains(expected), "{summary}");
    }
}

#[test]
fn a_baseline_build_measured_in_turns_cancels_the_drift() {
    for (factor, code, expected) in [
        (0.85, 1, "**regression** (paired)"),
        (1.0, 0, "within noise (paired)"),
    ] {
        let mut records = vec![runs("a", "set", "ops_per_second", &[0.0]).remove(0); 2];
        let rounds = NOISY
            .iter()
            .zip(QUIET)
            .map(|(drift, jitter)| factor * drift * jitter / 100.0);
        records[0]["metrics"]["ops_per_second"] = rounds.collect();
        records[1]["metrics"]["ops_per_second"] = json!(NOISY);
        records[1]["system"] = json!("baseline");
        let (summary, _) = History::of(&records).run(code, "check");
        assert!(
            summary.trim_end().ends_with(&format!("{expected} |")),
            "{summary}"
        );
    }
}

#[test]
fn the_baseline_follows_a_lasting_gain() {
    let faster = QUIET.map(|value| 2.0 * value);
    let history = History::of(&runs(
        "a",
        "set",
        "ops_per_second",
        &[&QUIET[..], &QUIET, &faster, &[170.0]].concat(),
    ));
    assert!(history.run(1, "check").0.contains("| 200/s | 170/s |"));
}

#[test]
fn other_hosts_and_settings_are_no_baseline() {
    for (field, other) in [("host", json!("b")), ("settings", json!({ "depth": 1 }))] {
        let mut records = runs(
            "a",
            "set",
            "ops_per_second",
            &[&QUIET[..], &[10.0]].concat(),
        );
        records[8][field] = other;
        assert!(
            History::of(&records)
                .run(0, "check")
                .0
                .contains("0 of 5 earlier runs")
        );
    }
}

#[test]
fn a_damaged_line_is_named() {
    let records = runs("a", "set", "ops_per_second", &[1.0, -1.0]);
    for damaged in ["{\"time\":", "<<<<<<< HEAD", "{}", &records[1].to_string()] {
        let history = History::with_text(&format!("\u{feff}{}\r\n\r\n{damaged}\r\n", records[0]));
        for command in ["check", "dashboard"] {
            assert!(
                history
                    .run(2, command)
                    .1
                    .contains("history.jsonl, line 3: ")
            );
            assert!(
                history
                    .run(0, &format!("{command} --skip-damaged"))
                    .1
                    .contains("line 3: ")
            );
        }
    }
}

#[test]
fn criterion_results_join_a_history_whose_last_line_is_open() {
    let history = History::with_text(&runs("a", "set", "ops_per_second", &[1.0])[0].to_string());
    for (baseline, time) in [("new", 1500.0), ("base", 7.0)] {
        let directory = history
            .0
            .path()
            .join("target/criterion/tree/set")
            .join(baseline);
        std::fs::create_dir_all(&directory).unwrap();
        std::fs::write(
            directory.join("benchmark.json"),
            r#"{"full_id":"tree/set"}"#,
        )
        .unwrap();
        let estimates = json!({ "median": { "point_estimate": time } });
        std::fs::write(directory.join("estimates.json"), estimates.to_string()).unwrap();
    }
    history.run(0, "import-criterion --commit abc");
    let (summary, _) = history.run(0, "check");
    assert!(
        summary.contains("| tree/set | criterion | time | | 1.5 µs | | | 0 of 5"),
        "{summary}"
    );
}
