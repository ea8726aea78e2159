// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi top`: a live report, of one interval after another.

mod grouping;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use pmi_analysis::report::{Report, Selection};
use pmi_analysis::Profile;
use pmi_recording::{Counts, Totals};
use ratatui::crossterm::event;

use self::grouping::Grouping;
use self::screen::{Screen, Snapshot};
use crate::commands::record::{Run, Sampling};
use crate::commands::report::browser::Browser;
use crate::commands::report::input::{conclude, Symbols};
use crate::commands::report::view::{Cut, View};
use crate::commands::report::{json, text};
use crate::ui::output;

/// How long a resized terminal may wait to be drawn again.
const LONGEST_STEP: Duration = Duration::from_millis(250);

/// Show live where the events go, by function, process or VM
#[derive(clap::Args)]
pub struct Args {
    /// What a row is
    #[arg(
        long,
        short = 's',
        alias = "sort",
        default_value = "function",
        ignore_case = true
    )]
    by: Grouping,
    /// Seconds from one refresh to the next
    #[arg(short, long, value_name = "SECONDS", default_value = "2", value_parser = delay)]
    delay: Duration,
    /// Leave after N refreshes
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    iterations: Option<u64>,
    #[command(flatten)]
    cut: Cut,
    /// Print each refresh as one line of JSON, like that of `pmi report`
    #[arg(long)]
    json: bool,
    /// Print a table at each refresh, also on a terminal
    #[arg(long)]
    stdio: bool,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    symbols: Symbols,
}

fn delay(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse().ok();
    let seconds = seconds.filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("give seconds, from 0.1 to 3600")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut sources = args.symbols.sources()?;
    // Waiting for a download would lose samples, so only what was fetched before is used.
    if let Some(servers) = &mut sources.servers {
        servers.urls.clear();
    }
    let mut run = args.sampling.launch()?;
    let mut profile = Profile::new(run.metadata(), sources)?;
    run.start(&mut profile)?;
    let is_interactive =
        !args.json && !args.stdio && io::stdin().is_terminal() && io::stdout().is_terminal();
    let mut screen = is_interactive.then(|| Screen::new(args.by)).transpose()?;

    let mut earlier = Counts::default();
    let mut settle = |profile: &mut Profile, mut totals: Totals| {
        let so_far = totals.counts;
        totals.counts = so_far.since(&std::mem::replace(&mut earlier, so_far));
        profile.account(&totals);
        profile.settle();
    };
    let mut refreshes = 0..args.iterations.unwrap_or(u64::MAX);
    let was_cut_short = loop {
        if refreshes.next().is_none() {
            break false;
        }
        if !gather(&mut run, &mut profile, screen.as_mut(), args.delay)? {
            break true;
        }
        settle(&mut profile, run.totals()?);
        match &mut screen {
            Some(screen) => screen.show(snapshot(&args, &profile))?,
            None => print(&args, &profile)?,
        }
        if let Some(screen) = screen.as_mut().filter(|screen| screen.wants_browser) {
            if !browse(&mut run, &mut profile, screen)? {
                break true;
            }
        }
        profile.clear();
    };

    drop(screen);
    let totals = run.finish(&mut profile)?;
    if was_cut_short && !is_interactive {
        settle(&mut profile, totals);
        print(&args, &profile)?;
    }
    Ok(conclude(&[&profile]))
}

/// Samples for one interval. Returns false if the user or the command ended it early.
fn gather(
    run: &mut Run,
    profile: &mut Profile,
    mut screen: Option<&mut Screen>,
    interval: Duration,
) -> Result<bool> {
    let (end, stdin) = (Instant::now() + interval, io::stdin());
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        let keyboard = screen.is_some().then(|| stdin.as_fd());
        if !run.step(profile, Some(left.min(LONGEST_STEP)), keyboard)? {
            return Ok(false);
        }
        if let Some(screen) = &mut screen {
            if !screen.take_keys()? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Lets the user browse the last interval. Returns false if the command ended meanwhile.
fn browse(run: &mut Run, profile: &mut Profile, screen: &mut Screen) -> Result<bool> {
    let mut browser = Browser::new(profile, Selection::default(), Grouping::Function.keys());
    browser.draw(&mut screen.terminal, profile)?;
    // The rings must still be drained, or the log of processes would get gaps.
    profile.pause();
    while run.step(profile, Some(LONGEST_STEP), Some(io::stdin().as_fd()))? {
        while event::poll(Duration::ZERO)? {
            if !browser.handle(&mut screen.terminal, profile, event::read()?)? {
                screen.wants_browser = false;
                screen.draw()?;
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn report<'a>(
    args: &Args,
    profile: &'a Profile,
    grouping: Grouping,
    event: usize,
) -> (View<'a>, Report) {
    let keys = grouping.keys();
    let mut report = Report::new(
        profile,
        &Selection {
            event,
            ..Selection::default()
        },
        keys,
        false,
    );
    args.cut.apply_to(&mut report);
    (
        View {
            profile,
            keys,
            totals: false,
            calls: false,
        },
        report,
    )
}

fn snapshot(args: &Args, profile: &Profile) -> Snapshot {
    let groupings = [Grouping::Function, Grouping::Process, Grouping::Vm];
    let reports = groupings.map(|grouping| report(args, profile, grouping, 0));
    let summary = text::totals(profile, 0);
    let problem = || profile.problems().pop().map(|problem| problem.message);
    Snapshot {
        summary: format!("pmi top: {summary}. {}", text::losses(profile)),
        warning: profile.about.warnings.first().cloned().or_else(problem),
        tables: reports.map(|(view, report)| text::table(&view, &report)),
    }
}

fn print(args: &Args, profile: &Profile) -> Result<()> {
    let events = 0..profile.about.events.len();
    let (views, reports): (Vec<_>, Vec<_>) = events
        .map(|event| report(args, profile, args.by, event))
        .unzip();
    let mut out = output::stdout();
    if args.json {
        json::print(&mut out, &json::document(&views[0], &reports), false)?;
    } else {
        text::header(&mut out, profile, "pmi top".as_ref())?;
        for report in &reports {
            text::report(&mut out, &views[0], report)?;
        }
        writeln!(out)?;
    }
    Ok(out.flush()?)
}
