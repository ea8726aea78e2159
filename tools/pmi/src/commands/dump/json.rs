// SPDX-License-Identifier: MIT OR Apache-2.0

//! Prints records as one JSON object a line.

use std::fmt::{self, Display};
use std::io::{self, Write};

use pmi_client::{describe_warnings, Guest, Obstacle, Operation, Words};
use pmi_recording::{Item, Metadata, Sample, Sideband, StackEnd, Summary, Text};
use serde::Serialize;
use serde_json::{json, Value};

use super::format::Format;
use crate::ui::output::printable_json;

/// Holds the events' names, quoted once.
pub(super) struct Json {
    events: Vec<String>,
    companions: Vec<String>,
    /// For each event, whether its samples have a skid and a sequence number.
    is_modules: Vec<bool>,
}

struct OrNull<T>(Option<T>);

impl<T: Display> Display for OrNull<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("null"),
        }
    }
}

struct Addresses<'a>(Words<'a>);

impl Display for Addresses<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (index, address) in self.0.clone().enumerate() {
            write!(f, "{}\"{address:#x}\"", if index == 0 { "" } else { "," })?;
        }
        f.write_str("]")
    }
}

/// The file keeps bytes that are not UTF-8 as a list of numbers, but scripts expect a string.
fn make_strings<'a>(texts: impl IntoIterator<Item = &'a mut Text>) {
    for text in texts {
        *text = text.to_string_lossy().as_ref().into();
    }
}

/// Prints `type`, the fields of `body`, and then those of `more`.
fn line(out: &mut dyn Write, kind: &str, body: &impl Serialize, more: Value) -> io::Result<()> {
    let mut fields = serde_json::Map::from_iter([("type".into(), kind.into())]);
    for part in [serde_json::to_value(body)?, more] {
        if let Value::Object(part) = part {
            fields.extend(part);
        }
    }
    writeln!(
        out,
        "{}",
        printable_json(&Value::Object(fields).to_string())
    )
}

fn end_name(end: StackEnd) -> Option<&'static str> {
    match end {
        StackEnd::Root => Some("root"),
        StackEnd::Depth => Some("depth"),
        StackEnd::Unreadable => Some("unreadable"),
        StackEnd::BadFrame => Some("bad-frame"),
        _ => None,
    }
}

fn guest_fields(guest: Guest) -> Value {
    let (root, asid) = guest.address_space;
    let obstacle = guest.obstacle.map(|obstacle| match obstacle {
        Obstacle::Busy => "busy",
        Obstacle::Shut => "shut",
        _ => "odd",
    });
    json!({
        "root": format!("{root:#x}"),
        "asid": asid,
        "context": guest.context,
        "vectors": guest.vectors.map(|address| format!("{address:#x}")),
        "code": guest.code,
        "obstacle": obstacle,
    })
}

fn operation_fields(operation: Operation) -> Value {
    json!({
        "kind": format!("{:?}", operation.kind).to_lowercase(),
        "events": format!("{:#x}", operation.events),
        "latency": operation.latency,
        "data": operation.data.map(|address| format!("{address:#x}")),
    })
}

impl Json {
    pub(super) fn new(metadata: &Metadata) -> Self {
        let quoted = |name: &str| printable_json(&json!(name).to_string());
        Self {
            events: metadata.events.iter().map(|it| quoted(&it.name)).collect(),
            is_modules: metadata
                .events
                .iter()
                .map(|event| !event.through_perf)
                .collect(),
            companions: metadata.count_names().into_iter().map(quoted).collect(),
        }
    }

    /// Written by hand, as there can be many millions.
    fn sample(&self, out: &mut dyn Write, sample: &Sample) -> io::Result<()> {
        let Sample {
            cpu,
            time,
            period,
            pc,
            mode,
            skid,
            sequence,
            ..
        } = sample;
        let [pid, tid, cgroup] = [sample.pid, sample.tid, sample.cgroup].map(OrNull);
        let (event, vmid) = (&self.events[sample.event], OrNull(sample.vmid));
        let is_known = self.is_modules[sample.event];
        let (skid, sequence) = (
            OrNull(is_known.then_some(skid)),
            OrNull(is_known.then_some(sequence)),
        );
        let (throttled, gap, aarch32) = (sample.throttled(), sample.gap(), sample.aarch32());
        write!(
            out,
            "{{\"type\":\"sample\",\"cpu\":{cpu},\"time\":{time},\"pid\":{pid},\"tid\":{tid},\
             \"event\":{event},\"period\":{period},\"pc\":\"{pc:#x}\",\"mode\":\"{mode}\",\
             \"vmid\":{vmid},\"skid\":{skid},\"throttled\":{throttled},\"gap\":{gap},\
             \"sequence\":{sequence},\"cgroup\":{cgroup},\"aarch32\":{aarch32},\"counts\":{{"
        )?;
        for (index, (name, count)) in self
            .companions
            .iter()
            .zip(sample.counts.clone())
            .enumerate()
        {
            write!(out, "{}{name}:{count}", if index == 0 { "" } else { "," })?;
        }
        let link = |link: Option<u64>| OrNull(link.map(|address| format!("\"{address:#x}\"")));
        let window = sample
            .window
            .map(|w| format!(r#"{{"pc":"{:#x}","length":{}}}"#, w.pc, w.length));
        writeln!(
            out,
            r#"}},"operation":{},"guest":{},"window":{},"stack":{{"kernel":{},"user":{},"truncated":{},"kernel_link":{},"user_link":{},"end":{}}}}}"#,
            OrNull(sample.operation().map(operation_fields)),
            OrNull(sample.guest().map(guest_fields)),
            OrNull(window),
            Addresses(sample.kernel_stack.clone()),
            Addresses(sample.user_stack.clone()),
            sample.truncated(),
            link(sample.kernel_link),
            link(sample.user_link),
            OrNull(
                sample
                    .stack_end
                    .and_then(end_name)
                    .map(|name| format!("\"{name}\""))
            )
        )
    }
}

impl Format for Json {
    fn metadata(&self, out: &mut dyn Write, metadata: &Metadata) -> io::Result<()> {
        let mut copy = metadata.clone();
        make_strings(
            copy.command_line
                .iter_mut()
                .chain(&mut copy.command)
                .chain(&mut copy.cgroup),
        );
        line(out, "metadata", &copy, Value::Null)
    }

    fn item(&self, out: &mut dyn Write, item: Item) -> io::Result<()> {
        match item {
            Item::Sample(sample) => self.sample(out, sample),
            Item::Lost(lost) => {
                let fields =
                    json!({"cpu": lost.header.cpu, "time": lost.time, "count": lost.count});
                line(out, "lost", &fields, Value::Null)
            }
            Item::Sideband(mut record) => {
                match &mut record {
                    Sideband::Mmap(mapping) => make_strings([&mut mapping.path]),
                    Sideband::Comm(comm) => make_strings([&mut comm.name]),
                    Sideband::CommandLine(line) => make_strings(&mut line.arguments),
                    Sideband::Cgroup(cgroup) => make_strings([&mut cgroup.path]),
                    Sideband::Functions(file) => make_strings([&mut file.path]),
                    _ => {}
                }
                writeln!(out, "{}", printable_json(&serde_json::to_string(&record)?))
            }
            Item::KernelSymbols(table) => line(
                out,
                "kernel_symbols",
                &table,
                json!({"symbols": table.symbols().count()}),
            ),
            Item::Binary(mut binary) => {
                make_strings([&mut binary.path]);
                line(out, "binary", &binary, json!({"size": binary.bytes.len()}))
            }
        }
    }

    fn summary(
        &self,
        out: &mut dyn Write,
        metadata: &Metadata,
        summary: &Summary,
    ) -> io::Result<()> {
        let more = json!({
            "warnings": describe_warnings(summary.totals.warnings),
            "delivery": metadata.delivery,
            "complete": summary.complete,
        });
        line(out, "summary", &summary.totals, more)
    }
}
