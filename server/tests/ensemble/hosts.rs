//! The other tests of this program, run again on hosts that restrict a process.

use std::process::Command;
use std::{env, fs, thread};

use anyhow::Result;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use zabra_harness::Ensemble;

use crate::stalls::TURN;
use crate::support::*;

/// The tests that leave the choice of back end to the server.
const ON_THE_DEFAULT_BACK_END: &[&str] = &["--skip", "_on_epoll"];
const DEMANDING_IO_URING: &[&str] = &["--ignored", "io_uring_runs_when_it_is_demanded"];

/// Runs some of this program's tests behind `prefix`, and returns the report if any fail.
fn run_tests(prefix: &str, selection: &[&str]) -> Result<Result<(), String>> {
    let output = Command::new("env")
        .args(prefix.split_whitespace())
        .arg(env::current_exe()?)
        .args(selection)
        .output()?;
    let report = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    let passed = output.status.success() && !report.contains(" 0 passed");
    Ok(passed.ok_or(report))
}

/// Does to this thread and its children what Docker's default profile does.
fn deny_io_uring() -> Result<()> {
    let calls = [
        libc::SYS_io_uring_setup,
        libc::SYS_io_uring_enter,
        libc::SYS_io_uring_register,
    ];
    let filter = SeccompFilter::new(
        calls.map(|call| (call, Vec::new())).into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM.cast_unsigned()),
        env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[test]
fn a_server_without_a_ring_says_so_once() -> Result<()> {
    let ensemble = Ensemble::launch(&Variant::SPLIT.plan(1))?;
    create(&mut connect(&ensemble[1])?, "/node")?;
    let descriptors = fs::read_dir(format!("/proc/{}/fd", ensemble[1].pid().expect("it runs")))?;
    let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    let has_ring = targets.any(|target| target.to_string_lossy().contains("io_uring"));
    let notices = ensemble[1].log().matches("using epoll").count();
    assert_eq!(notices, usize::from(!has_ring));
    Ok(())
}

#[test]
#[ignore = "needs seccomp, and repeats the other tests"]
fn the_tests_pass_where_io_uring_is_denied() -> Result<()> {
    let _turn = TURN.lock();
    let filtered = thread::spawn(|| {
        deny_io_uring()?;
        let refusal = run_tests("", DEMANDING_IO_URING)?.expect_err("the filter holds");
        assert!(refusal.contains("Operation not permitted"), "{refusal}");
        run_tests("", ON_THE_DEFAULT_BACK_END)?.map_err(anyhow::Error::msg)
    });
    filtered.join().expect("the filtered thread does not panic")
}

#[test]
#[ignore = "needs root and io_uring, and repeats the other tests"]
fn the_tests_pass_for_an_ordinary_user_with_little_lockable_memory() -> Result<()> {
    let _turn = TURN.lock();
    // The one capability lets the user reach the programs, wherever they were built.
    let nobody = "prlimit --memlock=8388608 setpriv --reuid=65534 --regid=65534 --clear-groups \
                  --inh-caps=+dac_read_search --ambient-caps=+dac_read_search";
    for selection in [DEMANDING_IO_URING, ON_THE_DEFAULT_BACK_END] {
        run_tests(nobody, selection)?.map_err(anyhow::Error::msg)?;
    }
    Ok(())
}
