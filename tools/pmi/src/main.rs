// SPDX-License-Identifier: MIT OR Apache-2.0

//! The `pmi` command: parses the command line and hands over to one subcommand.

mod output;
mod output_file;
mod signals;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A sampling profiler for arm64 Linux.
#[derive(Parser)]
#[command(name = "pmi", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {}
}

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        if output::is_broken_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
