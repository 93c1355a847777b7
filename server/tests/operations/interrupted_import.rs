//! Killing a server after each step of its import, and of the ensemble's adoption of it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use tempfile::TempDir;
use zabra_harness::{Ensemble, Member, PATIENCE};

use crate::migration::{exports, install, is_retired, wait_for_line};
use crate::support::plan;
use crate::znodes::listing;

/// The system calls that end a step. With epoll, none goes unseen through a ring.
const STEPS: &str = "/^(f(data)?sync|(mkdir|rename|unlink)(at2?)?)$";
/// How long each step holds the server, for the kill to land before the next.
const PAUSE: &str = "3ms";

/// Starts the server and kills it after that many steps, or after the last, which removes the
/// import's marker. Returns whether it was the last.
fn kill_after(member: &mut Member, steps: usize) -> Result<bool> {
    let scratch = TempDir::new()?;
    let pipe = scratch.path().join("steps");
    mknodat(CWD, &pipe, FileType::Fifo, Mode::RWXU, 0)?;
    member.start_under(&[
        "strace",
        "--daemonize",
        "--follow-forks",
        "--successful-only",
        &format!("--output={}", pipe.display()),
        &format!("--trace={STEPS}"),
        &format!("--inject={STEPS}:delay_exit={PAUSE}"),
    ])?;
    let (sender, calls) = mpsc::channel();
    thread::spawn(move || {
        for line in BufReader::new(File::open(pipe)?).lines() {
            sender.send(line?)?;
        }
        anyhow::Ok(())
    });
    let mut is_last = false;
    for _ in 0..steps {
        let call = calls.recv_timeout(PATIENCE).with_context(|| member.log())?;
        is_last = call.contains("unlink") && call.contains("zabra/import\"");
        if is_last {
            break;
        }
    }
    member.kill();
    Ok(is_last)
}

fn contents(directory: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        files.push((entry.file_name().into(), fs::read(entry.path())?));
    }
    files.sort();
    Ok(files)
}

/// ZooKeeper must find either its files as they were, or a notice that stops it.
fn assert_originals_are_kept(directory: &Path, export: &Path) -> Result<()> {
    let name = match is_retired(directory) {
        true => "version-2.imported",
        false => "version-2",
    };
    assert!(contents(&directory.join(name))? == contents(&export.join("version-2"))?);
    Ok(())
}

/// Server 1 is killed, and only one of the two holds `/second`. The third server stays down.
fn crash_at_every_step(own: &TempDir, other: &TempDir, trial: Option<&TempDir>) -> Result<()> {
    let plan = plan(3).with_settings(&["zabra.io=epoll", "dataLogDir=logs"]);
    for steps in 1.. {
        let mut ensemble = Ensemble::new(&plan)?;
        let directory = ensemble[1].data_directory();
        if let Some(trial) = trial {
            install(trial.path(), &directory)?;
            ensemble[1].start()?;
            wait_for_line(&ensemble[1], "listens for clients")?;
            ensemble[1].kill();
            fs::remove_dir_all(directory.join("version-2"))?;
        }
        install(own.path(), &directory)?;
        install(other.path(), &ensemble[2].data_directory())?;
        ensemble[2].start()?;
        let was_last = kill_after(&mut ensemble[1], steps)?;
        assert_originals_are_kept(&directory, own.path())?;

        ensemble[1].start()?;
        ensemble.wait_for_leader()?;
        let [first, second] = [listing(&ensemble[1])?, listing(&ensemble[2])?];
        for path in ["/first", "/second"] {
            assert_eq!(first[path], second[path], "after {steps} steps");
        }
        assert!(is_retired(&directory), "after {steps} steps");
        assert_originals_are_kept(&directory, own.path())?;
        if was_last {
            assert!(steps > 20, "only {steps} steps were seen");
            break;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs strace"]
fn the_winner_may_be_killed_at_any_step_of_replacing_an_earlier_import() -> Result<()> {
    let [earlier, later] = exports()?;
    crash_at_every_step(&later, &earlier, Some(&earlier))
}

#[test]
#[ignore = "needs strace"]
fn the_loser_may_be_killed_at_any_step_of_taking_the_winners_import() -> Result<()> {
    let [earlier, later] = exports()?;
    crash_at_every_step(&earlier, &later, None)
}

#[test]
#[ignore = "needs strace"]
fn files_are_retired_where_names_cannot_be_exchanged() -> Result<()> {
    let [export, _] = exports()?;
    let mut ensemble = Ensemble::new(&plan(1))?;
    let (directory, member) = (ensemble[1].data_directory(), &mut ensemble[1]);
    install(export.path(), &directory)?;
    member.start_under(&[
        "strace",
        "--daemonize",
        "--follow-forks",
        &format!("--trace-path={}", directory.join("version-2").display()),
        "--inject=renameat2:error=EINVAL:when=1",
    ])?;
    wait_for_line(member, "(INJECTED)")?;
    wait_for_line(member, "files are retired")?;
    assert!(is_retired(&directory));
    assert_originals_are_kept(&directory, export.path())
}
