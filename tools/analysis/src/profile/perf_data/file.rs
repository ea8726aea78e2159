// SPDX-License-Identifier: MIT OR Apache-2.0

//! The header of a perf.data, and passes over its records.

use std::cell::Cell;
use std::io::{self, Cursor, Read, Seek, SeekFrom};

use anyhow::{ensure, Context, Result};
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, HardwareEventId, PerfEventAttr, PerfEventType, RawEventRecord, SampleFormat,
    SamplingPolicy, SoftwareCounterType,
};
use linux_perf_data::{
    AttributeDescription, DsoKey, PerfFileReader, PerfFileRecord, UserRecordType,
};
use pmi_recording::{BuildId, Event, Metadata};
use rustc_hash::FxHashMap;

use crate::profile::about::NO_CODE;

/// perf writes this short header when it writes to a pipe.
const PIPE_HEADER_SIZE: u64 = 16;
/// `kernel.perf_event_max_stack`, unless it was changed.
const USUAL_DEPTH: u16 = 127;
const MOST_EVENTS: usize = 255;
const TYPE_RAW: u32 = 4;
/// The type of the record that a hardware trace follows, and the size of its body.
const AUXTRACE: [u8; 4] = 71u32.to_le_bytes();
const AUXTRACE_SIZE: usize = 40;

pub(super) struct PerfData<'a> {
    bytes: &'a [u8],
    attributes: Vec<AttributeDescription>,
    /// For each attribute that is sampled: its index among those.
    events: Vec<Option<u8>>,
    /// By path.
    build_ids: FxHashMap<Vec<u8>, BuildId>,
    kernel_build_id: Option<BuildId>,
    command: Vec<String>,
    pub is_arm64: bool,
}

/// Lets the caller see how far the parser has read.
struct Watched<'a> {
    cursor: Cursor<&'a [u8]>,
    position: &'a Cell<u64>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.position.set(self.cursor.position());
        self.cursor.read(buffer)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.position.set(self.cursor.position());
        let (bytes, at) = (*self.cursor.get_ref(), self.cursor.position());
        // The parser allocates whatever size a trace claims.
        let is_trace = || {
            word(bytes, at.wrapping_sub(8))
                .is_some_and(|header| header.to_le_bytes().starts_with(&AUXTRACE))
        };
        if buffer.len() == AUXTRACE_SIZE && is_trace() && word(bytes, at) > Some(bytes.len() as u64)
        {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.cursor.read_exact(buffer)
    }
}

impl Seek for Watched<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.cursor.seek(to)
    }
}

fn word(bytes: &[u8], offset: u64) -> Option<u64> {
    Some(u64::from_le_bytes(
        *bytes.get(usize::try_from(offset).ok()?..)?.first_chunk()?,
    ))
}

/// Splits a 32-bit count off the front of `bytes`.
fn count(bytes: &mut &[u8]) -> Option<usize> {
    let first;
    (first, *bytes) = bytes.split_first_chunk()?;
    Some(u32::from_le_bytes(*first) as usize)
}

/// `None` if the section of events' descriptions holds less than it counts.
fn check_events(mut section: &[u8]) -> Option<()> {
    let (events, attribute_size) = (count(&mut section)?, count(&mut section)?);
    for _ in 0..events {
        section = section.get(attribute_size..)?;
        let (ids, name_size) = (count(&mut section)?, count(&mut section)?);
        section = section.get(name_size + 8 * ids..)?;
    }
    Some(())
}

/// `None` if a section that follows the records is not all in the file, or holds less than it
/// counts. The parser allocates whatever they claim.
fn check_sections(bytes: &[u8]) -> Option<()> {
    const COMMAND_LINE: usize = 11;
    const EVENT_DESCRIPTIONS: usize = 12;
    let section_at = |entry: u64| {
        let (offset, size) = (word(bytes, entry)?, word(bytes, entry + 8)?);
        bytes.get(offset as usize..)?.get(..size as usize)
    };
    // That of the attributes.
    section_at(24)?;
    let table = word(bytes, 40)?.checked_add(word(bytes, 48)?)?;
    let bits = bytes.get(72..104)?;
    let features = (0..256).filter(|bit| (bits[bit / 8] >> (bit % 8)) & 1 != 0);
    for (index, feature) in (0..).zip(features) {
        let mut section = section_at(table.checked_add(16 * index)?)?;
        match feature {
            COMMAND_LINE if count(&mut section)? > section.len() => return None,
            EVENT_DESCRIPTIONS => check_events(section)?,
            _ => {}
        }
    }
    Some(())
}

fn parse<'a>(bytes: &'a [u8], position: &'a Cell<u64>) -> Result<PerfFileReader<Watched<'a>>> {
    let input = Watched {
        cursor: Cursor::new(bytes),
        position,
    };
    let parsed = if word(bytes, 8) == Some(PIPE_HEADER_SIZE) {
        PerfFileReader::parse_pipe(input)
    } else {
        ensure!(
            word(bytes, 48) != Some(0),
            "it has no records: perf was killed, or is still writing it"
        );
        ensure!(
            check_sections(bytes).is_some(),
            "this perf.data is cut short or damaged"
        );
        PerfFileReader::parse_file(input)
    };
    parsed.context("the header of this perf.data is damaged")
}

fn is_sampled(attr: &PerfEventAttr) -> bool {
    !matches!(
        attr.type_,
        PerfEventType::Software(SoftwareCounterType::Dummy)
    ) && !matches!(attr.sampling_policy, SamplingPolicy::NoSampling)
}

impl<'a> PerfData<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let file = parse(bytes, &Cell::new(0))?.perf_file;
        let attributes = file.event_attributes().to_vec();
        let sampled = attributes
            .iter()
            .filter(|one| is_sampled(&one.attr))
            .count();
        ensure!(
            sampled > 0,
            "this perf.data has no sampled event; `perf record` makes one that has"
        );
        ensure!(
            sampled <= MOST_EVENTS,
            "this perf.data has more than {MOST_EVENTS} events"
        );
        let mut numbers = 0..=u8::MAX;
        let events = attributes
            .iter()
            .map(|one| is_sampled(&one.attr).then(|| numbers.next())?);

        let files = file
            .build_ids()
            .context("the build-ids of this perf.data are damaged")?;
        let words = file.cmdline().ok().flatten().unwrap_or_default();
        let command = words.iter().skip_while(|&&word| word != "--").skip(1);
        let data = Self {
            bytes,
            events: events.collect(),
            kernel_build_id: files
                .get(&DsoKey::Kernel)
                .map(|file| BuildId(file.build_id.clone())),
            build_ids: files
                .into_values()
                .map(|file| (file.path, BuildId(file.build_id)))
                .collect(),
            command: command.map(|&word| word.into()).collect(),
            is_arm64: matches!(file.arch(), Ok(Some("aarch64" | "arm64"))),
            attributes,
        };
        ensure!(
            !data.has(SampleFormat::READ),
            "samples that carry counts are not supported; record without :S"
        );
        ensure!(
            !data.has(SampleFormat::AUX),
            "hardware traces are not supported; record without --aux-sample"
        );
        Ok(data)
    }

    fn sampled(&self) -> impl Iterator<Item = &AttributeDescription> {
        self.attributes.iter().filter(|one| is_sampled(&one.attr))
    }

    /// Whether the samples of any event have this field.
    pub fn has(&self, field: SampleFormat) -> bool {
        self.sampled()
            .any(|one| one.attr.sample_format.contains(field))
    }

    /// The sampled event that a record of this attribute belongs to, and how it was opened.
    pub fn event(&self, attribute: usize) -> Option<(u8, &PerfEventAttr)> {
        Some((
            (*self.events.get(attribute)?)?,
            &self.attributes[attribute].attr,
        ))
    }

    /// The event that SPE sampled, as for [`Self::event`].
    pub fn spe_event(&self) -> Option<(u8, &PerfEventAttr)> {
        let is_spe =
            |one: &AttributeDescription| one.name().is_some_and(|name| name.starts_with("arm_spe"));
        self.event(self.attributes.iter().position(is_spe)?)
    }

    pub fn build_id(&self, path: &[u8]) -> Option<BuildId> {
        self.build_ids.get(path).cloned()
    }

    pub fn kernel_build_id(&self) -> Option<BuildId> {
        self.kernel_build_id.clone()
    }

    pub fn metadata(&self) -> Metadata {
        let depth = self.sampled().map(|one| stack_depth(&one.attr)).max();
        Metadata {
            events: self.sampled().map(|one| self.describe(one)).collect(),
            command: self
                .command
                .iter()
                .map(|word| word.as_str().into())
                .collect(),
            source: match self.spe_event().is_some() && self.sampled().count() == 1 {
                true => "spe".into(),
                false => String::new(),
            },
            stack_depth: depth
                .filter(|_| self.has(SampleFormat::CALLCHAIN))
                .map(u32::from),
            ..Metadata::default()
        }
    }

    fn describe(&self, AttributeDescription { attr, name, .. }: &AttributeDescription) -> Event {
        Event {
            name: name.clone().unwrap_or(pmi_processes::UNKNOWN.into()),
            code: match attr.type_ {
                PerfEventType::Hardware(HardwareEventId::CpuCycles, _) => pmi_events::CYCLES.into(),
                PerfEventType::Hardware(HardwareEventId::Instructions, _) => {
                    pmi_events::INSTRUCTIONS.into()
                }
                PerfEventType::DynamicPmu(TYPE_RAW, code, ..) if self.is_arm64 => {
                    code.try_into().unwrap_or(NO_CODE)
                }
                _ => NO_CODE,
            },
            exclude_user: attr.flags.contains(AttrFlags::EXCLUDE_USER),
            exclude_kernel: attr.flags.contains(AttrFlags::EXCLUDE_KERNEL),
            // perf sets the flags for hosts and guests by itself, so they say nothing of the user's wish.
            ..Event::default()
        }
    }

    /// Visits the kernel's records in order of time, each with the index of its attribute.
    pub fn for_each(
        &self,
        progress: impl FnMut(u64),
        mut visit: impl FnMut(usize, &RawEventRecord) -> Result<()>,
    ) -> Result<()> {
        let has_spe = self.spe_event().is_some();
        self.for_all(progress, |record| match record {
            PerfFileRecord::EventRecord { attr_index, record } => visit(attr_index, &record),
            PerfFileRecord::UserRecord(record) => {
                ensure!(
                    has_spe || record.record_type != UserRecordType::PERF_AUXTRACE,
                    "of hardware traces, only SPE's is supported"
                );
                Ok(())
            }
        })
    }

    /// Visits perf's own records too.
    pub fn for_all(
        &self,
        mut progress: impl FnMut(u64),
        mut visit: impl FnMut(PerfFileRecord) -> Result<()>,
    ) -> Result<()> {
        let (position, mut told) = (Cell::new(0), 0);
        let PerfFileReader {
            mut perf_file,
            mut record_iter,
        } = parse(self.bytes, &position)?;
        while let Some(record) = record_iter.next_record(&mut perf_file)? {
            visit(record)?;
            if position.get() != std::mem::replace(&mut told, position.get()) {
                progress(told);
            }
        }
        Ok(())
    }
}

pub(super) fn stack_depth(attr: &PerfEventAttr) -> u16 {
    Some(attr.sample_max_stack)
        .filter(|&depth| depth > 0)
        .unwrap_or(USUAL_DEPTH)
}
