// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi script`: one sample after another, in the layout of `perf script`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure, Result};
use clap::ValueEnum;
use pmi_analysis::script::{self, Frame, Sample};
use pmi_analysis::About;
use serde_json::json;

use crate::commands::report::habits::Habits;
use crate::commands::report::input::{conclude, Filters, Symbols};
use crate::commands::report::json;
use crate::ui::output::{self, printable};

/// Print each sample with its names, as `perf script` does
#[derive(clap::Args)]
pub struct Args {
    /// The recording or perf.data; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "pmi.data")]
    input: PathBuf,
    /// Print only these, or with + and - more or fewer: comm, pid, tid, cpu, time, period, event,
    /// ip, sym, symoff, dso
    #[arg(
        short = 'F',
        long,
        value_name = "FIELD,...",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    fields: Vec<String>,
    /// Print times to the nanosecond
    #[arg(long)]
    ns: bool,
    /// Leave out the callers
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Leave out inlined functions
    #[arg(long, overrides_with = "inline")]
    no_inline: bool,
    #[arg(long, hide = true)]
    inline: bool,
    /// Print each sample as one line of JSON
    #[arg(long, conflicts_with = "fields")]
    json: bool,
    #[command(flatten)]
    habits: Habits,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    symbols: Symbols,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Time,
    Period,
    Event,
    Ip,
    Sym,
    Symoff,
    Dso,
}

struct Layout {
    fields: Vec<Field>,
    nanoseconds: bool,
    /// Whether each frame gets a line under the sample's.
    stacks: bool,
}

/// The fields that `words` ask for, starting from perf's usual ones if they have signs.
fn fields(words: &[String], is_system_wide: bool) -> Result<Vec<Field>> {
    let is_signed = |word: &String| word.trim().starts_with(['+', '-']);
    let is_usual = |field: &Field| *field != Field::Pid && (*field != Field::Cpu || is_system_wide);
    let mut fields = Vec::new();
    if words.iter().all(is_signed) {
        fields.extend(Field::value_variants().iter().copied().filter(is_usual));
    } else {
        ensure!(
            !words.iter().any(is_signed),
            "give -F either a list of fields, or changes with + and -"
        );
    }
    for word in words.iter().map(|word| word.trim()) {
        let field = Field::from_str(word.trim_start_matches(['+', '-']), true).map_err(|_| {
            let known = Field::value_variants()
                .iter()
                .filter_map(Field::to_possible_value);
            let known: Vec<String> = known.map(|value| value.get_name().into()).collect();
            anyhow!(
                "there is no field \"{word}\"; choose from {}",
                known.join(", ")
            )
        })?;
        fields.retain(|&other| other != field);
        fields.extend((!word.starts_with('-')).then_some(field));
    }
    Ok(fields)
}

pub fn run(args: Args) -> Result<ExitCode> {
    // A wrong field is refused before the slow part.
    fields(&args.fields, true)?;
    let profile = args.symbols.open(&args.input, &args.filters, true)?;
    let about = &profile.about;
    let layout = Layout {
        fields: fields(&args.fields, about.is_system_wide())?,
        nanoseconds: args.ns,
        stacks: about.has_stacks && !args.hide_call_graph,
    };
    let mut selection = args.filters.selection(&profile)?;
    selection.inline = layout.stacks && !args.no_inline;

    let mut out = output::stdout();
    for (time, period, sample) in
        script::samples(&profile, &selection, args.filters.events(&profile)?)
    {
        let frames = &sample.frames[..if layout.stacks {
            sample.frames.len()
        } else {
            1
        }];
        match args.json {
            true => json::print(
                &mut out,
                &document(about, time, period, &sample, frames),
                false,
            )?,
            false => {
                layout.head(&mut out, about, time, period, &sample)?;
                layout.frames(&mut out, frames)?;
            }
        }
    }
    out.flush()?;
    Ok(conclude(&[&profile]))
}

impl Layout {
    fn has(&self, field: Field) -> bool {
        self.fields.contains(&field)
    }

    fn head(
        &self,
        out: &mut impl Write,
        about: &About,
        time: u64,
        period: u64,
        sample: &Sample,
    ) -> io::Result<()> {
        // perf prints an unknown id as -1, and an unknown name as the id.
        let [pid, tid] = [sample.pid, sample.tid].map(|id| id.map_or(-1, i64::from));
        if self.has(Field::Comm) {
            let comm = match &*sample.comm {
                "[unknown]" => format!(":{tid}"),
                comm => printable(comm),
            };
            let width = if self.stacks { 0 } else { 16 };
            write!(out, "{comm:>width$} ")?;
        }
        match (self.has(Field::Pid), self.has(Field::Tid)) {
            (true, true) => write!(out, "{pid:7}/{tid:<7} ")?,
            (true, false) => write!(out, "{pid:7} ")?,
            (false, true) => write!(out, "{tid:7} ")?,
            (false, false) => {}
        }
        if let Some(cpu) = sample.cpu.filter(|_| self.has(Field::Cpu)) {
            write!(out, "[{cpu:03}] ")?;
        }
        if self.has(Field::Time) {
            let (seconds, fraction) = (time / 1_000_000_000, time % 1_000_000_000);
            match self.nanoseconds {
                true => write!(out, "{seconds:5}.{fraction:09}: ")?,
                false => write!(out, "{seconds:5}.{:06}: ", fraction / 1000)?,
            }
        }
        if self.has(Field::Period) {
            write!(out, "{period:10} ")?;
        }
        if self.has(Field::Event) {
            write!(out, "{}: ", printable(&about.events[sample.event].name))?;
        }
        Ok(())
    }

    fn frames(&self, out: &mut impl Write, frames: &[Frame]) -> io::Result<()> {
        if ![Field::Ip, Field::Sym, Field::Dso]
            .into_iter()
            .any(|field| self.has(field))
        {
            return writeln!(out);
        }
        for frame in frames {
            write!(out, "{}", if self.stacks { "\n\t" } else { " " })?;
            if self.has(Field::Ip) {
                write!(out, "{:16x}", frame.address)?;
            }
            if self.has(Field::Sym) {
                write!(out, " {}", printable(&frame.function))?;
                if let Some(offset) = frame.offset.filter(|_| self.has(Field::Symoff)) {
                    write!(out, "+{offset:#x}")?;
                }
            }
            if self.has(Field::Dso) {
                // Scripts know the kernel by perf's name for it.
                let dso = match &*frame.dso {
                    _ if frame.is_inlined => "inlined",
                    "[kernel]" => "[kernel.kallsyms]",
                    dso => dso,
                };
                write!(out, " ({})", printable(dso))?;
            }
        }
        writeln!(out, "{}", if self.stacks { "\n" } else { "" })
    }
}

fn document(
    about: &About,
    time: u64,
    period: u64,
    sample: &Sample,
    frames: &[Frame],
) -> serde_json::Value {
    let frames = frames.iter().map(|frame| {
        json!({
            "address": format!("{:#x}", frame.address),
            "symbol": &*frame.function,
            "offset": frame.offset,
            "dso": &*frame.dso,
            "inlined": frame.is_inlined,
        })
    });
    json!({
        "time": time,
        "event": about.events[sample.event].name,
        "period": period,
        "comm": &*sample.comm,
        "pid": sample.pid,
        "tid": sample.tid,
        "cpu": sample.cpu,
        "mode": sample.mode,
        "state": sample.state,
        "stack": frames.collect::<Vec<_>>(),
    })
}
