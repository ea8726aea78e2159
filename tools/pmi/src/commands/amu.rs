// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi amu`: what each CPU did, from its activity monitors, or from its PMU where it has none.

mod results;
mod source;

use std::process::ExitCode;

use anyhow::{ensure, Result};

use crate::commands::measure::{self, Intervals, Moment, Run, Session};
use crate::commands::stat::results::Kind;
use crate::ui::output;
use results::{Judge, Results};
use source::Source;

/// Show what each CPU did, from its activity monitors
#[derive(clap::Args)]
pub struct Args {
    /// Show only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<String>,
    /// Accepted as for stat; every task is counted anyway
    #[arg(short, long, hide = true)]
    all_cpus: bool,
    /// The cores' voltage, for the energy index; by default, that of the OPP table
    #[arg(long, value_name = "VOLTS", value_parser = volts)]
    voltage: Option<f64>,
    #[command(flatten)]
    intervals: Intervals,
    /// Report each CPU and interval in which this holds, such as 'memory_stall_ratio > 30%'
    #[arg(long, value_name = "EXPRESSION > LIMIT")]
    alarm: Vec<String>,
    #[command(flatten)]
    session: Session,
}

fn volts(text: &str) -> Result<f64> {
    let volts = text
        .trim()
        .trim_end_matches(['V', 'v'])
        .parse()
        .unwrap_or(f64::NAN);
    ensure!(
        (0.1..=5.0).contains(&volts),
        "give volts from 0.1 to 5, such as 0.85"
    );
    Ok(volts)
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let judge = Judge::new(&args.alarm, args.voltage)?;
    let cpus = measure::chosen_cpus(args.cpu.as_deref())?;
    if args.session.command.is_empty() && !args.intervals.are_on() {
        args.session.timeout.get_or_insert(1000);
    }
    let mut sink = args.session.sink()?;
    let run = Run::prepare(&args.session, &[])?;
    let source = Source::open(&cpus)?;

    let first = (0.0, source.read()?);
    let mut last = first.clone();
    let mut is_first = true;
    let mut print = |results: Results| {
        match args.session.json {
            true => sink.json(&results),
            false => sink.lines(results.lines(std::mem::take(&mut is_first))),
        }?;
        if !sink.is_read_by_user(!args.session.json) {
            results.alarm_lines().for_each(output::note);
        }
        anyhow::Ok(())
    };
    run.follow(&args.intervals, |moment, time| {
        let now = (time, source.read()?);
        let since = |kind, (from, earlier): &(f64, _)| {
            let rings = kind == Kind::Interval || !args.intervals.are_on();
            judge.results(
                kind,
                time,
                time - from,
                source.compare(earlier, &now.1),
                rings,
            )
        };
        if args.intervals.are_on() {
            print(since(Kind::Interval, &last))?;
        }
        if moment == Moment::End {
            print(since(Kind::Total, &first))?;
            source.finish()?;
        }
        last = now;
        Ok(())
    })
}
