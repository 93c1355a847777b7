//! `run` and `sweep` against a running server.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use zabra_harness::{Ensemble, Plan, Program, wait_for};
use zabra_jute::CreateMode;

use crate::{BINARY, bench, expect, json};

fn server() -> Ensemble {
    let plan = Plan::new(Program::Zabra(Path::new(BINARY).with_file_name("zabra")), 1);
    Ensemble::launch(&plan.with_properties(&["zookeeper.extendedTypesEnabled=true"])).unwrap()
}

fn against(server: &Ensemble, arguments: &str) -> Command {
    bench(&format!(
        "{arguments} --json --warm-up 0 --connect {}",
        server.connect_string()
    ))
}

fn top_nodes(server: &Ensemble) -> Vec<String> {
    server[1]
        .connect()
        .unwrap()
        .get_children("/", false)
        .unwrap()
}

/// Starts a run, and waits until it has made some writes.
fn under_way(server: &Ensemble, arguments: &str) -> Child {
    let child = against(server, arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    wait_for("writes", || {
        anyhow::ensure!(server[1].status()?.zxid as u32 > 200);
        Ok(())
    })
    .unwrap();
    child.unwrap()
}

#[test]
fn every_builtin_workload_runs_without_an_error_and_cleans_up() {
    let server = &server();
    let (listing, _) = expect(0, bench("workloads").output().unwrap());
    let names: Vec<_> = listing
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .collect();
    assert!(names.len() > 30);
    std::thread::scope(|scope| {
        for share in names.chunks(8) {
            scope.spawn(move || {
                for name in share {
                    let arguments =
                        format!("run -w {name} -s 0.5 --keys 20 -c 3 -d 1 --rate 500 --threads 2");
                    let report = json(&mut against(server, &arguments));
                    assert_eq!(
                        (&report["errors"], &report["disconnects"]),
                        (&json!({}), &json!(0)),
                        "{name}"
                    );
                    assert_eq!(report["timeline"][0]["ops"], report["ops"], "{name}");
                }
            });
        }
    });
    assert_eq!(top_nodes(server), ["zookeeper"]);
}

#[test]
fn the_count_agrees_with_the_server() {
    let server = server();
    let ops = json(&mut against(&server, "run -s 0.5 -c 2 -d 10"))["ops"]
        .as_u64()
        .unwrap();
    // The rest are the writes in flight at the end, sessions, set-up and removal.
    let uncounted = u64::from(server[1].status().unwrap().zxid as u32) - ops;
    assert!((20..80).contains(&uncounted), "{uncounted}");
}

#[test]
fn an_open_loop_charges_a_stall_to_every_operation_that_fell_due() {
    let mut server = server();
    let run = under_way(&server, "run -s 3 -c 1 -d 1 --rate 500");
    server[1].pause().unwrap();
    std::thread::sleep(Duration::from_secs(1));
    server[1].resume().unwrap();
    let report: Value =
        serde_json::from_str(&expect(0, run.wait_with_output().unwrap()).0).unwrap();
    // Only one request was in flight, but a sixth of all fell due half a second before the end.
    assert!(
        report["latency_us"]["p90"].as_f64().unwrap() > 500e3,
        "{report}"
    );
    assert!(report["ops"].as_u64().unwrap() <= 1500);
}

#[test]
fn ctrl_c_removes_the_run_and_nothing_else() {
    let server = server();
    server[1]
        .connect()
        .unwrap()
        .create("/zabra-bench-other", b"", CreateMode::Persistent)
        .unwrap();
    let run = under_way(&server, "run -w create -s 60");
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&run),
        rustix::process::Signal::INT,
    )
    .unwrap();
    expect(130, run.wait_with_output().unwrap());
    assert_eq!(top_nodes(&server), ["zabra-bench-other", "zookeeper"]);
}

#[test]
fn a_file_of_ones_own_runs_and_its_errors_are_counted_by_code() {
    let (server, file) = (server(), tempfile::NamedTempFile::new().unwrap());
    let text = "\u{feff}[[clients]]\r\n\
        [[clients.task]]\r\nname = 'good'\r\nsteps = [{ op = 'ping' }]\r\n\
        [[clients.task]]\r\nname = 'bad'\r\nsteps = [{ op = 'getData', path = '/absent' }]\r\n";
    std::fs::write(&file, text).unwrap();
    let report = json(against(&server, "run -s 0.5").arg("-w").arg(file.path()));
    assert_eq!(
        report["errors"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["NoNode"]
    );
    assert_eq!(
        (
            &report["operations"][0]["ops"],
            &report["operations"][1]["ops"]
        ),
        (&report["ops"], &json!(0))
    );
}

#[test]
fn a_sweep_fails_when_no_rate_holds() {
    let (out, errors) = expect(
        2,
        against(&server(), "sweep -s 0.5 --p99-ms 0.0001")
            .output()
            .unwrap(),
    );
    assert!(out.contains(r#""held_ops_per_second":null"#) && errors.contains("not even the first"));
}

#[test]
fn the_generator_drives_its_own_responder() {
    assert!(
        expect(0, bench("calibrate -s 0.3").output().unwrap())
            .0
            .contains("of CPU each")
    );
}
