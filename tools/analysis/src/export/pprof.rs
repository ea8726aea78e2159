// SPDX-License-Identifier: MIT OR Apache-2.0

//! pprof's gzipped protocol buffer, with every name filled in so that it stands alone.

use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use crate::profile::{self, Detail, Entry, Frame, Mode, Place, Profile};
use crate::report::Selection;

/// Writes two values for each stack, its samples and its events, with labels to filter by.
pub fn pprof(profile: &Profile, selection: &Selection, out: impl Write) -> Result<()> {
    let mut builder = Builder::default();
    builder.string("");
    let about = &profile.about;
    let event = &about.events[selection.event];
    let unit = if event.is_clock() {
        "nanoseconds"
    } else {
        "count"
    };
    let event = builder.value_type(&event.name, unit);
    let (samples, weight) = profile.totals(selection.event);
    builder.file.sample_type = vec![builder.value_type("samples", "count"), event];
    builder.file.period_type = Some(event);
    builder.file.period = weight / samples.max(1);
    builder.file.time_nanos = about.wall_time().unwrap_or(0);
    builder.file.duration_nanos = about.duration();

    // pprof takes the first mapping for the program, so begin with the hottest user code.
    let mut entries: Vec<&Entry> = selection.entries(profile).map(|(_, entry)| entry).collect();
    entries.sort_by_key(|entry| {
        (
            entry.context.mode != Mode::User,
            std::cmp::Reverse(entry.weight),
        )
    });
    for entry in entries {
        let sample = Sample {
            location_id: profile
                .stack(entry)
                .iter()
                .map(|&at| builder.location(profile, at))
                .collect(),
            value: vec![entry.samples, entry.weight],
            label: builder.labels(profile, entry),
        };
        builder.file.sample.push(sample);
    }

    let mut gzip = GzEncoder::new(out, flate2::Compression::fast());
    gzip.write_all(&builder.file.encode_to_vec())?;
    gzip.finish()?;
    Ok(())
}

#[derive(Default)]
struct Builder {
    file: File,
    strings: FxHashMap<Rc<str>, u64>,
    mappings: FxHashMap<(Place, Rc<str>), u64>,
    functions: FxHashMap<(u64, u64), u64>,
    locations: FxHashMap<profile::Location, u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let index = self.file.string_table.len() as u64;
        self.file.string_table.push(text.to_owned());
        self.strings.insert(text.into(), index);
        index
    }

    fn value_type(&mut self, name: &str, unit: &str) -> ValueType {
        ValueType {
            r#type: self.string(name),
            unit: self.string(unit),
        }
    }

    fn labels(&mut self, profile: &Profile, entry: &Entry) -> Vec<Label> {
        let (context, machine) = (&entry.context, &profile.machine);
        let pid = machine
            .process(context.process)
            .pid
            .map(|pid| pid.to_string());
        let labels = [
            ("comm", Some(&**machine.name(context.comm))),
            ("pid", pid.as_deref()),
            ("mode", Some(context.mode.name())),
            ("state", profile.about.off_cpu.map(|_| context.state.name())),
            ("vm", profile.vm(context.process).map(|vm| &*vm.name)),
            ("cgroup", machine.cgroup(context.cgroup).map(|path| &**path)),
        ];
        let label = |(key, text): (&str, Option<&str>)| {
            let str = self.string(text.filter(|text| !text.is_empty())?);
            let key = self.string(key);
            Some(Label { key, str })
        };
        labels.into_iter().filter_map(label).collect()
    }

    fn location(&mut self, profile: &Profile, at: profile::Location) -> u64 {
        if let Some(&id) = self.locations.get(&at) {
            return id;
        }
        let frames = profile.frames(at, Detail::Inlined);
        let line = |frame: &Frame| Line {
            function_id: self.function(frame),
            line: frame.line.unwrap_or(0).into(),
        };
        let location = Location {
            line: frames
                .iter()
                .filter(|f| !f.is_unknown() || f.start.is_some())
                .map(line)
                .collect(),
            id: self.file.location.len() as u64 + 1,
            mapping_id: self.mapping(profile, at.place, &frames[0].dso),
            address: at.address,
        };
        self.locations.insert(at, location.id);
        self.file.location.push(location);
        self.file.location.len() as u64
    }

    fn function(&mut self, frame: &Frame) -> u64 {
        let name = match frame.is_guest && frame.start.is_some() {
            true => self.string(&format!("{} [guest]", frame.function)),
            false => self.string(&frame.label()),
        };
        let filename = self.string(
            frame
                .file
                .as_deref()
                .or(frame.origin.as_deref())
                .unwrap_or(""),
        );
        *self.functions.entry((name, filename)).or_insert_with(|| {
            let id = self.file.function.len() as u64 + 1;
            self.file.function.push(Function { id, name, filename });
            id
        })
    }

    fn mapping(&mut self, profile: &Profile, place: Place, dso: &Rc<str>) -> u64 {
        if let Some(&id) = self.mappings.get(&(place, dso.clone())) {
            return id;
        }
        let mut mapping = Mapping {
            id: self.file.mapping.len() as u64 + 1,
            memory_limit: u64::MAX,
            filename: self.string(dso),
            // Or pprof would look for names in whatever file has that path on its machine.
            has_functions: true,
            ..Mapping::default()
        };
        if let Place::Mapped(id) = place {
            let (mapped, object) = profile.machine.mapping(id);
            mapping.memory_start = mapped.start;
            mapping.memory_limit = mapped.end;
            mapping.file_offset = mapped.offset;
            mapping.build_id = object
                .build_id
                .as_ref()
                .map_or(0, |id| self.string(&id.to_string()));
        }
        self.mappings.insert((place, dso.clone()), mapping.id);
        self.file.mapping.push(mapping);
        self.file.mapping.len() as u64
    }
}

// The fields of profile.proto that we fill. Its int64 is written as a uint64 of the same bits.

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    r#type: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    str: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    memory_start: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(uint64, tag = "4")]
    file_offset: u64,
    #[prost(uint64, tag = "5")]
    filename: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
}
