// SPDX-License-Identifier: MIT OR Apache-2.0

//! perf.data, as `perf report` and `perf script` read it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use anyhow::Result;
use pmi_processes::{MappingId, NameId, ProcessId};
use pmi_recording::{BuildId, Event};
use rustc_hash::FxHashMap;

use crate::profile::timeline::{moments, Moment};
use crate::profile::{Entry, Location, Mode, Place, Profile};
use crate::report::Selection;

const HEADER_SIZE: u64 = 104;
const ATTR_SIZE: usize = 128;
/// An attribute, and where its ids are.
const FILE_ATTR_SIZE: u64 = ATTR_SIZE as u64 + 16;
/// perf sorts what it has read, and may let go of it, after each round.
const SAMPLES_PER_ROUND: usize = 4096;

const RECORD_COMM: u32 = 3;
const RECORD_SAMPLE: u32 = 9;
const RECORD_MMAP2: u32 = 10;
const RECORD_LOST_SAMPLES: u32 = 13;
const RECORD_FINISHED_ROUND: u32 = 68;

const MISC_KERNEL: u16 = 1;
const MISC_USER: u16 = 2;
const MISC_GUEST_KERNEL: u16 = 4;
const MISC_GUEST_USER: u16 = 5;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;

/// IP, TID, TIME, CPU, PERIOD and IDENTIFIER
const SAMPLE_FIELDS: u64 = 1 | (1 << 1) | (1 << 2) | (1 << 7) | (1 << 8) | (1 << 16);
const SAMPLE_CALLCHAIN: u64 = 1 << 5;
const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;

const FEATURE_ARCH: u64 = 1 << 6;
const FEATURE_EVENT_DESC: u64 = 1 << 12;

/// Writes the filtered samples of `events`. The profile needs its timeline.
pub fn perf(
    profile: &Profile,
    selection: &Selection,
    events: Range<usize>,
    mut out: impl Write,
) -> Result<()> {
    let keep = |entry: &Entry| {
        events.contains(&entry.context.event.into()) && selection.accepts(profile, entry)
    };
    let kept: Vec<bool> = profile.entries.iter().map(keep).collect();
    let mut moments = moments(profile);
    moments.retain(|moment| kept[moment.entry]);
    // The header gives the data's size, and `out` may be a pipe: so measure first.
    let data_size = Records::new(profile, io::sink()).write_all(&moments)?;

    let events = &profile.about.events;
    let count = events.len() as u64;
    let attrs = HEADER_SIZE + 8 * count;
    let data = attrs + FILE_ATTR_SIZE * count;
    let mut head = Bytes(b"PERFILE2".to_vec());
    head.words(&[
        HEADER_SIZE,
        FILE_ATTR_SIZE,
        attrs,
        data - attrs,
        data,
        data_size,
        0,
        0,
    ]);
    head.words(&[FEATURE_ARCH | FEATURE_EVENT_DESC, 0, 0, 0]);
    head.words(&(1..=count).collect::<Vec<_>>());
    for (index, event) in (0..).zip(events) {
        head.attr(profile, event)
            .words(&[HEADER_SIZE + 8 * index, 8]);
    }
    out.write_all(&head.0)?;
    Records::new(profile, &mut out).write_all(&moments)?;

    let (mut arch, mut names, mut table) = <(Bytes, Bytes, Bytes)>::default();
    arch.counted_text("aarch64");
    names.pair(count as u32, ATTR_SIZE as u32);
    for (id, event) in (1..).zip(events) {
        names.attr(profile, event).raw(&1u32.to_le_bytes());
        names.counted_text(&event.name).words(&[id]);
    }
    let features = data + data_size + 32;
    let sizes = [arch.0.len() as u64, names.0.len() as u64];
    table.words(&[features, sizes[0], features + sizes[0], sizes[1]]);
    Ok(out.write_all(&[table.0, arch.0, names.0].concat())?)
}

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Bytes {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn words(&mut self, words: &[u64]) -> &mut Self {
        self.0
            .extend(words.iter().flat_map(|word| word.to_le_bytes()));
        self
    }

    fn pair(&mut self, first: u32, second: u32) -> &mut Self {
        self.raw(&first.to_le_bytes()).raw(&second.to_le_bytes())
    }

    fn padded(&mut self, bytes: &[u8], size: usize) -> &mut Self {
        let end = self.0.len() + size;
        self.raw(bytes).0.resize(end, 0);
        self
    }

    /// Cut to `limit` bytes, and filled up with at least one zero.
    fn text(&mut self, text: &[u8], limit: usize) -> &mut Self {
        let text = &text[..text.len().min(limit)];
        self.padded(text, (text.len() + 1).next_multiple_of(8))
    }

    fn counted_text(&mut self, text: &str) -> &mut Self {
        let size = (text.len() + 1).next_multiple_of(8);
        self.raw(&(size as u32).to_le_bytes())
            .padded(text.as_bytes(), size)
    }

    fn attr(&mut self, profile: &Profile, event: &Event) -> &mut Self {
        const TYPE_RAW: u32 = 4;
        /// mmap, comm, sample_id_all and mmap2
        const FLAGS: u64 = (1 << 8) | (1 << 9) | (1 << 18) | (1 << 23);
        let chains = if profile.about.has_stacks {
            SAMPLE_CALLCHAIN
        } else {
            0
        };
        let mut attr = Self::default();
        let (kind, config) =
            (event.kernel).map_or((TYPE_RAW, event.code.into()), |it| (it.kind, it.config));
        attr.pair(kind, ATTR_SIZE as u32);
        attr.words(&[config, 1, SAMPLE_FIELDS | chains, 0, FLAGS]);
        self.padded(&attr.0, ATTR_SIZE)
    }
}

/// Tells perf of each name and mapping just before the first sample that needs it.
struct Records<'a, W> {
    profile: &'a Profile,
    out: W,
    size: u64,
    body: Bytes,
    names: FxHashMap<u32, (ProcessId, NameId)>,
    /// What perf now believes each pid to have mapped, by first address.
    mapped: FxHashMap<u32, BTreeMap<u64, MappingId>>,
}

#[derive(Clone, Copy)]
struct Origin {
    pid: u32,
    tid: u32,
    time: u64,
    cpu: u32,
}

impl<'a, W: Write> Records<'a, W> {
    fn new(profile: &'a Profile, out: W) -> Self {
        Self {
            profile,
            out,
            size: 0,
            body: Bytes::default(),
            names: FxHashMap::default(),
            mapped: FxHashMap::default(),
        }
    }

    /// Returns how many bytes it wrote.
    fn write_all(mut self, moments: &[Moment]) -> io::Result<u64> {
        let nobody = |time| Origin {
            pid: u32::MAX,
            tid: 0,
            time,
            cpu: 0,
        };
        self.kernel(nobody(0))?;
        for round in moments.chunks(SAMPLES_PER_ROUND) {
            for moment in round {
                self.sample(moment)?;
            }
            self.finish(RECORD_FINISHED_ROUND, 0)?;
        }
        if let Some(lost) = self.profile.about.lost.filter(|&lost| lost > 0) {
            self.body.words(&[lost]);
            self.finish_with(RECORD_LOST_SAMPLES, 0, nobody(self.profile.about.last_time))?;
        }
        Ok(self.size)
    }

    fn finish(&mut self, kind: u32, misc: u16) -> io::Result<()> {
        let size = self.body.0.len() as u64 + 8;
        let header = u64::from(kind) | (u64::from(misc) << 32) | (size << 48);
        self.out.write_all(&header.to_le_bytes())?;
        self.out.write_all(&self.body.0)?;
        self.body.0.clear();
        self.size += size;
        Ok(())
    }

    fn finish_with(&mut self, kind: u32, misc: u16, from: Origin) -> io::Result<()> {
        self.body
            .pair(from.pid, from.tid)
            .words(&[from.time, from.cpu.into(), 1]);
        self.finish(kind, misc)
    }

    /// perf finds the kernel's offset from one symbol, whose name ends the mapping's.
    fn kernel(&mut self, from: Origin) -> io::Result<()> {
        const START: u64 = 0xff00 << 48;
        let anchor = self.profile.names.kernel.anchor();
        let (name, address) = anchor.map_or(("_text", 0), |symbol| (&symbol.name, symbol.start));
        let path = format!("[kernel.kallsyms]{name}");
        let build_id = self.profile.names.kernel.build_id();
        self.mmap(
            MISC_KERNEL,
            from,
            [START, u64::MAX - START, address],
            build_id,
            path.as_bytes(),
        )
    }

    fn mmap(
        &mut self,
        mut misc: u16,
        from: Origin,
        start_length_offset: [u64; 3],
        build_id: Option<&BuildId>,
        path: &[u8],
    ) -> io::Result<()> {
        const READ_EXECUTE: u32 = 5;
        const PRIVATE: u32 = 2;
        self.body
            .pair(from.pid, from.tid)
            .words(&start_length_offset);
        let build_id = build_id.map_or(&[][..], |id| &id.0);
        if (1..=20).contains(&build_id.len()) {
            misc |= MISC_MMAP_BUILD_ID;
            self.body
                .raw(&[build_id.len() as u8, 0, 0, 0])
                .padded(build_id, 20);
        } else {
            self.body.padded(&[], 24);
        }
        self.body.pair(READ_EXECUTE, PRIVATE).text(path, 4095);
        self.finish_with(RECORD_MMAP2, misc, from)
    }

    fn introduce(&mut self, entry: &Entry, stack: &[Location], from: Origin) -> io::Result<()> {
        let machine = &self.profile.machine;
        let name = (entry.context.process, entry.context.comm);
        if self.names.insert(from.tid, name) != Some(name) {
            self.body
                .pair(from.pid, from.tid)
                .text(machine.name(name.1).as_bytes(), 15);
            self.finish_with(RECORD_COMM, 0, from)?;
        }
        for location in stack {
            let Place::Mapped(id) = location.place else {
                continue;
            };
            let known = self.mapped.entry(from.pid).or_default();
            let (new, object) = machine.mapping(id);
            if known.get(&new.start) == Some(&id) {
                continue;
            }
            let below_end = known.range(..new.end).rev();
            let overlapped =
                below_end.take_while(|(_, &old)| machine.mapping(old).0.end > new.start);
            for start in overlapped.map(|(&start, _)| start).collect::<Vec<_>>() {
                known.remove(&start);
            }
            known.insert(new.start, id);
            let extent = [new.start, new.end - new.start, new.offset];
            let path = &object.path.0;
            self.mmap(MISC_USER, from, extent, object.build_id.as_ref(), path)?;
        }
        Ok(())
    }

    fn sample(&mut self, moment: &Moment) -> io::Result<()> {
        let entry = &self.profile.entries[moment.entry];
        let context = &entry.context;
        let from = Origin {
            pid: self
                .profile
                .machine
                .process(context.process)
                .pid
                .unwrap_or(u32::MAX),
            tid: context.tid,
            time: moment.time,
            cpu: context.cpu.into(),
        };
        let stack = self.profile.stack(entry);
        self.introduce(entry, &stack, from)?;

        self.body
            .words(&[u64::from(context.event) + 1, entry.stack[0].address]);
        self.body.pair(from.pid, from.tid);
        self.body
            .words(&[from.time, from.cpu.into(), moment.weight]);
        if self.profile.about.has_stacks {
            let chain = call_chain(&stack);
            self.body.words(&[chain.len() as u64]).words(&chain);
        }
        let misc = match context.mode {
            Mode::User => MISC_USER,
            Mode::Kernel => MISC_KERNEL,
            Mode::GuestUser => MISC_GUEST_USER,
            Mode::GuestKernel | Mode::GuestOrEntry | Mode::Guest => MISC_GUEST_KERNEL,
        };
        self.finish(RECORD_SAMPLE, misc)
    }
}

/// A guest's address is left out, or perf would look for it among the host's symbols.
fn call_chain(stack: &[Location]) -> Vec<u64> {
    let mut chain = Vec::with_capacity(stack.len() + 2);
    let mut current = None;
    for location in stack {
        let context = match location.place {
            Place::Kernel(_) => CONTEXT_KERNEL,
            Place::Mapped(_) | Place::Unmapped => CONTEXT_USER,
            _ => continue,
        };
        if current.replace(context) != Some(context) {
            chain.push(context);
        }
        chain.push(location.address);
    }
    chain
}
