// SPDX-License-Identifier: MIT OR Apache-2.0

//! The `pmi` command: parses the command line and hands over to one subcommand.

mod commands;
mod ui;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    amu, annotate, diff, doctor, dump, events, export, manuals, record, report, script, stat, top,
    topdown,
};
use crate::ui::{output, perf_flags};

/// A sampling profiler for arm64 Linux.
#[derive(Parser)]
#[command(name = "pmi", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Sample a command, some processes or the whole system into a file
    Record(record::Args),
    /// Print every record of a recording, or of the device's raw stream
    Dump(dump::Args),
    /// Describe this machine's PMUs, and check that they count and interrupt
    Doctor(doctor::Args),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Manuals(manuals::Args),
    Report(report::Args),
    Diff(diff::Args),
    Annotate(annotate::Args),
    Script(script::Args),
    Export(export::Args),
    Top(top::Args),
    Stat(stat::Args),
    Topdown(topdown::Args),
    Amu(amu::Args),
    #[command(visible_alias = "list")]
    Events(events::Args),
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Record(args) => record::run(args),
        Command::Dump(args) => dump::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Manuals(args) => manuals::run(args, Cli::command()),
        Command::Report(args) => report::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Annotate(args) => annotate::run(args),
        Command::Script(args) => script::run(args),
        Command::Export(args) => export::run(args),
        Command::Top(args) => top::run(args),
        Command::Stat(args) => stat::run(args),
        Command::Topdown(args) => topdown::run(args),
        Command::Amu(args) => amu::run(args),
        Command::Events(args) => events::run(args),
    }
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        let subcommand = std::env::args_os().nth(1).unwrap_or_default();
        perf_flags::advise(error, &subcommand.to_string_lossy()).exit()
    });
    run(cli.command).unwrap_or_else(|error| {
        if output::is_broken_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("{error:#}"));
        let launch = error.downcast_ref::<pmi_client::process::LaunchError>();
        launch.map_or(ExitCode::FAILURE, |failure| failure.status().into())
    })
}
