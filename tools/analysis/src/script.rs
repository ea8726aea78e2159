// SPDX-License-Identifier: MIT OR Apache-2.0

//! The samples one by one, with their names.

use std::ops::Range;
use std::rc::Rc;

use crate::profile::timeline::moments;
use crate::profile::{Entry, Profile};
use crate::report::Selection;

/// One function on a sample's stack.
#[derive(Debug)]
#[non_exhaustive]
pub struct Frame {
    /// As the program saw it. For a caller, that of the call.
    pub address: u64,
    /// Its name. Unnamed code has its file and start in brackets, or "[unknown]".
    pub function: Rc<str>,
    /// From the function's start.
    pub offset: Option<u64>,
    /// The file that holds it.
    pub dso: Rc<str>,
    /// Whether it was inlined into the next frame.
    pub is_inlined: bool,
}

/// All of a sample but its time and weight.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sample {
    /// An index into the recording's sampled events.
    pub event: usize,
    /// The thread's name.
    pub comm: Rc<str>,
    /// The process.
    pub pid: Option<u32>,
    /// The thread.
    pub tid: Option<u32>,
    /// The CPU.
    pub cpu: Option<u32>,
    /// Such as `user` or `guest-kernel`.
    pub mode: &'static str,
    /// Such as `running` or `asleep`.
    pub state: &'static str,
    /// Innermost first, and never empty.
    pub frames: Vec<Frame>,
}

/// The filtered samples of `events` in order of time, each with its time and weight. The profile
/// needs its timeline.
pub fn samples<'a>(
    profile: &'a Profile,
    selection: &'a Selection,
    events: Range<usize>,
) -> impl Iterator<Item = (u64, u64, Rc<Sample>)> + 'a {
    let mut named: Vec<Option<Option<Rc<Sample>>>> = vec![None; profile.entries.len()];
    moments(profile).into_iter().filter_map(move |moment| {
        let sample = named[moment.entry].get_or_insert_with(|| {
            let entry = &profile.entries[moment.entry];
            let is_wanted =
                events.contains(&entry.context.event.into()) && selection.accepts(profile, entry);
            is_wanted.then(|| Rc::new(describe(profile, selection, entry)))
        });
        Some((moment.time, moment.weight, sample.clone()?))
    })
}

fn describe(profile: &Profile, selection: &Selection, entry: &Entry) -> Sample {
    let mut frames = Vec::new();
    for location in profile.stack(entry) {
        let found = profile.frames(location, selection.detail([]));
        frames.extend(found.iter().map(|frame| {
            Frame {
                address: location.address,
                function: if frame.start.is_some() {
                    frame.label()
                } else {
                    frame.function.clone()
                },
                offset: frame
                    .address
                    .zip(frame.start)
                    .map(|(at, start)| at.wrapping_sub(start)),
                dso: frame.dso.clone(),
                is_inlined: frame.is_inlined,
            }
        }));
    }
    let context = &entry.context;
    Sample {
        event: context.event.into(),
        comm: profile.machine.name(context.comm).clone(),
        pid: profile.machine.process(context.process).pid,
        tid: Some(context.tid).filter(|&tid| tid != u32::MAX),
        cpu: profile.about.cpu(context.cpu),
        mode: context.mode.name(),
        state: context.state.name(),
        frames,
    }
}
