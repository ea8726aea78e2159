// SPDX-License-Identifier: MIT OR Apache-2.0

//! Prints records for a person to read.

use std::fmt::Display;
use std::io::{self, Write};

use pmi_client::{cpus, describe_warnings};
use pmi_recording::{Counts, Item, Metadata, Role, Sample, Sideband, Summary, Text};

use super::format::Format;
use crate::ui::output::printable;

/// Holds the events' names, made printable once.
pub(super) struct Plain {
    events: Vec<String>,
    companions: Vec<String>,
}

fn seconds(time: u64) -> String {
    format!("{:>6}.{:09}", time / 1_000_000_000, time % 1_000_000_000)
}

fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or("unknown".into(), |value| value.to_string())
}

fn words(texts: &[Text]) -> String {
    texts
        .iter()
        .map(Text::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Prints a line with recorded text in it.
fn line(out: &mut dyn Write, text: &str) -> io::Result<()> {
    writeln!(out, "{}", printable(text))
}

impl Plain {
    pub(super) fn new(metadata: &Metadata) -> Self {
        Self {
            events: metadata
                .events
                .iter()
                .map(|event| printable(&event.name))
                .collect(),
            companions: metadata.count_names().into_iter().map(printable).collect(),
        }
    }

    fn sample(&self, out: &mut dyn Write, sample: &Sample) -> io::Result<()> {
        let Sample {
            cpu,
            period,
            pc,
            mode,
            ..
        } = sample;
        let (time, event) = (seconds(sample.time), &self.events[sample.event]);
        let (pid, tid) = (or_unknown(sample.pid), or_unknown(sample.tid));
        write!(
            out,
            "{time} sample {pid}/{tid} cpu {cpu} {period} {event} {mode} {pc:#x}"
        )?;
        if mode.is_guest() {
            write!(out, " vmid {}", or_unknown(sample.vmid))?;
        }
        if sample.skid != 0 {
            write!(out, " skid {}", sample.skid)?;
        }
        let marks = [
            (sample.throttled(), "throttled"),
            (sample.gap(), "gap"),
            (sample.aarch32(), "aarch32"),
            (sample.truncated(), "truncated"),
        ];
        for (_, mark) in marks.iter().filter(|(applies, _)| *applies) {
            write!(out, " {mark}")?;
        }
        if let Some(window) = sample.window {
            write!(out, " window of {} from {:#x}", window.length, window.pc)?;
        }
        for (name, count) in self.companions.iter().zip(sample.counts.clone()) {
            write!(out, " {name}={count}")?;
        }
        for address in sample.kernel_stack.clone().chain(sample.user_stack.clone()) {
            write!(out, "\n{:17}from {address:#x}", "")?;
        }
        writeln!(out)
    }
}

fn describe(record: &Sideband) -> String {
    match record {
        Sideband::Mmap(m) => format!(
            "mmap {} {:#x}-{:#x} offset {:#x} {}{}{}",
            m.pid,
            m.start,
            m.start.wrapping_add(m.length),
            m.offset,
            m.path,
            m.build_id
                .as_ref()
                .map(|id| format!(" build-id {id}"))
                .unwrap_or_default(),
            if m.foreign { " foreign" } else { "" },
        ),
        Sideband::Fork(f) => format!(
            "fork {}/{} from {}/{}",
            f.pid, f.tid, f.parent_pid, f.parent_tid
        ),
        Sideband::Exit(e) => format!("exit {}/{}", e.pid, e.tid),
        Sideband::Comm(c) => {
            format!(
                "{} {}/{} {}",
                if c.exec { "exec" } else { "comm" },
                c.pid,
                c.tid,
                c.name
            )
        }
        Sideband::CommandLine(c) => format!("command {} {}", c.pid, words(&c.arguments)),
        Sideband::Cgroup(c) => format!("cgroup {} {}", c.id, c.path),
        Sideband::Functions(f) => format!("functions {}, {} kept", f.path, f.functions.len()),
        Sideband::Code(c) => format!("code {} {:#x} {} {}", c.pid, c.start, c.length, c.name),
        Sideband::Unknown => "unknown".into(),
    }
}

impl Format for Plain {
    fn metadata(&self, out: &mut dyn Write, metadata: &Metadata) -> io::Result<()> {
        if !metadata.command_line.is_empty() {
            line(out, &format!("# {}", words(&metadata.command_line)))?;
        }
        let [kernel, delivery] =
            [&metadata.kernel_release, &metadata.delivery].map(|value| or_unknown(value.as_ref()));
        let cpus = cpus::format_list(&metadata.cpus);
        line(
            out,
            &format!("# kernel {kernel}, delivery {delivery}, CPUs {cpus}"),
        )?;
        for event in &metadata.events {
            let purpose = match event.role {
                Role::Sampled if metadata.off_cpu.is_some() && event.period == 1 => "each".into(),
                Role::Sampled if metadata.frequency => format!("{} Hz", event.period),
                Role::Sampled => format!("period {}", event.period),
                Role::Companion | Role::Guest => "companion".into(),
            };
            let code = event
                .kernel
                .map_or(format!("{:#04x}", event.code), |_| "the kernel's".into());
            line(out, &format!("# event {} ({code}), {purpose}", event.name))?;
        }
        Ok(())
    }

    fn item(&self, out: &mut dyn Write, item: Item) -> io::Result<()> {
        let (time, text) = match item {
            Item::Sample(sample) => return self.sample(out, sample),
            Item::Lost(lost) => (
                lost.time,
                format!("lost {} on cpu {}", lost.count, lost.header.cpu),
            ),
            Item::Sideband(record) => (record.time(), describe(&record)),
            Item::KernelSymbols(table) => {
                let (name, count) = (
                    table.module.as_deref().unwrap_or("kernel"),
                    table.symbols().count(),
                );
                (
                    table.time,
                    format!(
                        "symbols {name} {:#x}-{:#x}, {count} functions",
                        table.start, table.end
                    ),
                )
            }
            Item::Binary(binary) => (
                0,
                format!("binary {}, {} bytes", binary.path, binary.bytes.len()),
            ),
        };
        line(out, &format!("{} {text}", seconds(time)))
    }

    fn summary(&self, out: &mut dyn Write, _: &Metadata, summary: &Summary) -> io::Result<()> {
        for warning in describe_warnings(summary.totals.warnings) {
            writeln!(out, "# warning: {warning}")?;
        }
        let Counts {
            overflows,
            samples,
            lost,
            filtered,
            throttled,
            ..
        } = summary.totals.counts;
        writeln!(
            out,
            "# {overflows} overflows: {samples} samples, {lost} lost, {filtered} filtered; \
             {throttled} throttled{}",
            if summary.complete { "" } else { "; incomplete" }
        )
    }
}
