//! `zabra-bench` as its users run it.
//!
//! The tests that need a server use the `zabra` beside it, which `cargo test --workspace` builds.

mod dashboard;
mod ensembles;
mod load;
mod tracking;

use std::process::{Command, Output};

const BINARY: &str = env!("CARGO_BIN_EXE_zabra-bench");

/// The tool, with arguments split at spaces.
fn bench(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments.split_whitespace());
    command
}

/// Checks the exit code, and returns standard output and standard error.
#[track_caller]
fn expect(code: i32, output: Output) -> (String, String) {
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{out}\n{errors}");
    (out, errors)
}

#[track_caller]
fn json(command: &mut Command) -> serde_json::Value {
    serde_json::from_str(&expect(0, command.output().unwrap()).0).unwrap()
}
