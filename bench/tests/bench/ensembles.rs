//! The commands that start servers and disturb them.

use crate::{bench, expect, json};

#[test]
fn every_scenario_yields_its_figures() {
    let scenarios = "empty,diff,snap,leader-killed,leader-frozen,million,watchers";
    let arguments = format!(
        "compare --json --systems zabra -w none --rounds 1 --znodes 2000 --watchers 50 --scenarios {scenarios}"
    );
    let results = json(&mut bench(&arguments));
    let results = results["results"].as_array().unwrap();
    assert_eq!(results.len(), 10);
    for result in results {
        let headline = &result["systems"]["zabra"][result["headline"].as_str().unwrap()];
        assert!(headline[0].as_f64().unwrap() > 0.0, "{result}");
    }
}

#[test]
fn each_cause_of_stalls_yields_a_pause_and_no_failure() {
    let arguments =
        "compare --json --systems zabra -w none --rounds 2 --znodes 2000 --scenarios stalls";
    let results = json(&mut bench(arguments));
    let results = results["results"].as_array().unwrap();
    assert_eq!(results.len(), 4);
    for metrics in results.iter().map(|result| &result["systems"]["zabra"]) {
        assert!(
            metrics["write_pause_ms"][0].as_f64().unwrap() > 0.0,
            "{metrics}"
        );
        assert_eq!(metrics["failed_writes"][0], 0.0, "{metrics}");
    }
}

#[test]
#[ignore = "needs ZooKeeper"]
fn a_comparison_with_zookeeper_gives_ratios() {
    let arguments =
        "compare --systems zabra,tuned -w set-single --scenarios diff --rounds 1 --warm-up-cap 0";
    let (tables, _) = expect(0, bench(arguments).output().unwrap());
    for benchmark in ["| set-single | p50 |", "| catch-up-diff | first read |"] {
        assert!(
            tables
                .lines()
                .any(|row| row.starts_with(benchmark) && row.ends_with("× |")),
            "{tables}"
        );
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_short_fault_run_passes_and_removes_its_namespaces() {
    let evidence = concat!(env!("CARGO_TARGET_TMPDIR"), "/fault-evidence");
    let mut command = bench("faults --seconds 20 --seed 1 --evidence");
    let run = command
        .arg(evidence)
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let hub = format!("/run/netns/zabra-faults-{}-0", run.id());
    zabra_harness::wait_for("the hub", || Ok(std::fs::metadata(&hub)?)).unwrap();
    assert!(
        expect(0, run.wait_with_output().unwrap())
            .0
            .contains("passed: ")
    );
    assert!(!std::fs::exists(hub).unwrap());
}
