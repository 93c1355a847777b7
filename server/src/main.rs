//! The `zabra` command.

mod commands;
mod data;
mod logging;
mod monitor;
mod process;
mod security;
mod serve;
mod shard;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    process::abort_on_panic();
    commands::Command::parse().run().unwrap_or_else(|error| {
        if !process::is_broken_pipe(&error) {
            eprintln!("zabra: {error:#}");
        }
        ExitCode::FAILURE
    })
}
