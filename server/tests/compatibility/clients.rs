//! Other people's clients, from Debian's packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Result, ensure};
use tempfile::{NamedTempFile, TempDir};
use zabra_harness::{Dev, Ensemble, Plan, Process, Program, wait_for};

use crate::BINARY;

const JARS: [&str; 5] = [
    "zookeeper",
    "curator-client",
    "curator-framework",
    "curator-recipes",
    "slf4j-nop",
];

/// A client program and what it prints.
struct Run {
    process: Process,
    output: NamedTempFile,
}

impl Run {
    fn start(mut command: Command) -> Result<Self> {
        let output = NamedTempFile::new()?;
        let file = output.reopen()?;
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        Ok(Self {
            process: Process::spawn(command)?,
            output,
        })
    }

    fn printed(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(&self.output).expect("the file is ours"))
    }

    fn finish(mut self) -> Result<(ExitStatus, String)> {
        let status = self
            .process
            .wait()
            .map_err(|error| error.context(self.printed()))?;
        Ok((status, self.printed()))
    }

    fn succeed(self) -> Result<()> {
        let (status, printed) = self.finish()?;
        ensure!(
            status.success(),
            "the program ended with {status}:\n{printed}"
        );
        Ok(())
    }
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/compatibility/programs")
        .join(name)
}

/// Runs `client` against an ensemble, and kills and restarts all its servers when the client asks.
fn run_through_a_restart(mut client: Command) -> Result<()> {
    let plan = Plan {
        print_logs: true,
        ..Plan::new(Program::Zabra(BINARY.into()), 3)
    };
    let mut ensemble = Ensemble::launch(&plan.with_settings(&["zabra.silenceMs=10000"]))?;
    client.arg(ensemble.connect_string());
    let mut run = Run::start(client)?;
    wait_for("the client", || {
        let printed = run.printed();
        ensure!(
            printed.contains("ready for the restart") || run.process.exit_status()?.is_some(),
            "{printed}"
        );
        Ok(())
    })?;
    ensemble.ids().try_for_each(|id| ensemble[id].pause())?;
    ensemble.ids().for_each(|id| ensemble[id].kill());
    ensemble.start_all()?;
    ensemble.wait_for_leader()?;
    run.succeed()
}

fn run_java_through_a_restart(class: &str) -> Result<()> {
    let classes = TempDir::new()?;
    let jars = JARS
        .map(|jar| format!("/usr/share/java/{jar}.jar"))
        .join(":");
    let mut compile = Command::new("javac");
    // The jars name optional jars and annotations that Debian does not install.
    compile
        .args(["-Xlint:all,-path,-classfile", "-Werror", "-cp", &jars, "-d"])
        .arg(classes.path());
    compile.arg(source(&format!("{class}.java")));
    Run::start(compile)?.succeed()?;
    let mut java = Command::new("java");
    java.args([
        "-cp",
        &format!("{}:{jars}", classes.path().display()),
        class,
    ]);
    run_through_a_restart(java)
}

#[test]
#[ignore = "needs a JDK and libzookeeper-java"]
fn the_java_client_works_through_a_restart() -> Result<()> {
    run_java_through_a_restart("JavaClient")
}

#[test]
#[ignore = "needs a JDK and libcurator-recipes-java"]
fn curator_recipes_work_through_a_restart() -> Result<()> {
    run_java_through_a_restart("CuratorRecipes")
}

#[test]
#[ignore = "needs libzookeeper-mt-dev"]
fn the_c_client_works_through_a_restart() -> Result<()> {
    let directory = TempDir::new()?;
    let program = directory.path().join("client");
    let mut compile = Command::new("cc");
    compile
        .args(["-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
        .arg(&program);
    compile.arg(source("client.c")).arg("-lzookeeper_mt");
    Run::start(compile)?.succeed()?;
    run_through_a_restart(Command::new(program))
}

#[test]
#[ignore = "needs python3-kazoo"]
fn kazoo_locks_and_elections_exclude_each_other() -> Result<()> {
    let dev = Dev::launch(BINARY.as_ref())?;
    // Debian's modules are installed for Debian's interpreter.
    let mut python = Command::new("/usr/bin/python3");
    python
        .arg(source("kazoo_recipes.py"))
        .arg(&dev.connect_string);
    Run::start(python)?.succeed()
}

#[test]
#[ignore = "needs Java and ZooKeeper"]
fn the_zookeeper_shell_works() -> Result<()> {
    let dev = Dev::launch(BINARY.as_ref())?;
    for (words, succeeds, expected) in [
        ("create /app hello", true, "Created /app"),
        ("create -s /app/item-", true, "Created /app/item-0000000000"),
        ("set -s /app world", true, "dataVersion = 1"),
        ("get /app", true, "\nworld\n"),
        ("ls -R /", true, "/app/item-0000000000"),
        ("delete /app", false, "Node not empty: /app"),
        ("deleteall /app", true, ""),
        ("ls /", true, "[zookeeper]"),
    ] {
        let mut shell = Command::new("/usr/share/zookeeper/bin/zkCli.sh");
        shell
            .args(["-server", &dev.connect_string])
            .args(words.split(' '));
        let (status, printed) = Run::start(shell)?.finish()?;
        assert!(
            status.success() == succeeds && printed.contains(expected),
            "{words}: {status}\n{printed}"
        );
    }
    Ok(())
}
