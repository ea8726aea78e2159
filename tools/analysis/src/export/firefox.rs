// SPDX-License-Identifier: MIT OR Apache-2.0

//! The Firefox Profiler's processed format, with a track for each thread.

use std::io::Write;

use anyhow::Result;
use fxprof_processed_profile as fx;
use rustc_hash::FxHashMap;

use crate::profile::timeline::moments;
use crate::profile::{Detail, Entry, Frame, Profile};
use crate::report::Selection;

/// Writes every sample with its time, weighted by its events. The profile needs its timeline.
pub fn firefox(profile: &Profile, selection: &Selection, out: impl Write) -> Result<()> {
    let about = &profile.about;
    let (samples, _) = profile.totals(selection.event);
    let mut file = fx::Profile::new(
        &format!("pmi: {}", about.events[selection.event].name),
        fx::ReferenceTimestamp::from_millis_since_unix_epoch(
            about.wall_time().unwrap_or(0) as f64 / 1e6,
        ),
        fx::SamplingInterval::from_nanos((about.duration() / samples.max(1)).max(1)),
    );
    file.set_symbolicated(true);
    let categories = Categories {
        user: file.add_category("User", fx::CategoryColor::Yellow),
        kernel: file.add_category("Kernel", fx::CategoryColor::Orange),
        guest: file.add_category("Guest", fx::CategoryColor::Blue),
    };

    let mut processes = FxHashMap::default();
    let mut threads = FxHashMap::default();
    let mut stacks = vec![None; profile.entries.len()];
    for (index, entry) in selection.entries(profile) {
        let (context, start) = (&entry.context, fx::Timestamp::from_nanos_since_reference(0));
        let comm = profile.machine.name(context.comm);
        let pid = profile
            .machine
            .process(context.process)
            .pid
            .unwrap_or(u32::MAX);
        let process = *processes.entry(context.process).or_insert_with(|| {
            let vm = profile.vm(context.process);
            file.add_process(vm.map_or(comm, |vm| &vm.name), pid, start)
        });
        let thread = *threads
            .entry((context.process, context.tid))
            .or_insert_with(|| file.add_thread(process, context.tid, start, context.tid == pid));
        // The last name wins. A main thread is shown under its process's.
        file.set_thread_name(thread, comm);
        if context.tid == pid && profile.vm(context.process).is_none() {
            file.set_process_name(process, comm);
        }
        stacks[index] = Some((
            thread,
            stack(&mut file, thread, &categories, profile, entry),
        ));
    }

    for moment in moments(profile) {
        let Some((thread, stack)) = stacks[moment.entry] else {
            continue;
        };
        let since = moment.time.saturating_sub(about.first_time);
        let time = fx::Timestamp::from_nanos_since_reference(since);
        // A weight has 31 bits, so a heavier sample becomes several.
        let mut left = moment.weight;
        while left > 0 {
            let weight = i32::try_from(left).unwrap_or(i32::MAX);
            file.add_sample(thread, time, stack, fx::CpuDelta::ZERO, weight);
            left -= weight as u64;
        }
    }
    Ok(serde_json::to_writer(out, &file)?)
}

struct Categories {
    user: fx::CategoryHandle,
    kernel: fx::CategoryHandle,
    guest: fx::CategoryHandle,
}

fn stack(
    file: &mut fx::Profile,
    thread: fx::ThreadHandle,
    categories: &Categories,
    profile: &Profile,
    entry: &Entry,
) -> Option<fx::StackHandle> {
    let describe = |frame: Frame| {
        let name = match frame.is_unknown() {
            true => file.intern_string(&frame.label()),
            false if frame.is_guest && frame.start.is_some() => {
                file.intern_string(&format!("{} [guest]", frame.function))
            }
            false => file.intern_string(&frame.function),
        };
        let category = match (frame.is_guest, frame.is_kernel) {
            (true, _) => categories.guest,
            (_, true) => categories.kernel,
            _ => categories.user,
        };
        fx::FrameInfo {
            frame: fx::Frame::Label(name),
            category_pair: category.into(),
            flags: fx::FrameFlags::empty(),
        }
    };
    let frames: Vec<_> = profile
        .stack_frames(entry, Detail::Inlined)
        .map(describe)
        .collect();
    file.intern_stack_frames(thread, frames.into_iter().rev())
}
