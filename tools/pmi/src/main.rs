// SPDX-License-Identifier: MIT OR Apache-2.0

//! The `pmi` command: parses the command line and hands over to one subcommand.

mod doctor;
mod manuals;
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
enum Command {
    /// Describe this machine's PMUs, and check that they count and interrupt
    Doctor(doctor::Args),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Manuals(manuals::Args),
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Doctor(args) => doctor::run(args),
        Command::Manuals(args) => manuals::run(args),
    }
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
