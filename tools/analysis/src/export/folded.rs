// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stacks as lines of text, which flame graphs are drawn from.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use super::text::one_line;
use crate::profile::{Detail, Entry, Frame, Profile};
use crate::report::Selection;

/// Writes `process;outermost;...;innermost events`, once for each distinct stack.
pub fn folded(profile: &Profile, selection: &Selection, mut out: impl Write) -> Result<()> {
    for (stack, weight) in stacks(profile, selection, |_, _, _| {}) {
        writeln!(out, "{stack} {weight}")?;
    }
    Ok(())
}

/// Where in a stack a label is.
#[derive(Clone, Copy)]
pub(super) enum Level<'a> {
    Process,
    Function(&'a Frame),
    /// Past the innermost frame. This label starts empty, and is left out if it stays so.
    Top,
}

/// The weight of each stack. `decorate` sees each label, and may add to it.
pub(super) fn stacks(
    profile: &Profile,
    selection: &Selection,
    mut decorate: impl FnMut(&mut String, Level, &Entry),
) -> BTreeMap<String, u64> {
    let mut stacks: BTreeMap<String, u64> = BTreeMap::new();
    for (_, entry) in selection.entries(profile).filter(|(_, e)| e.weight > 0) {
        let mut stack = match profile.vm(entry.context.process) {
            Some(vm) => field(&format!("VM {}", vm.name)),
            None => field(profile.machine.name(entry.context.comm)),
        };
        decorate(&mut stack, Level::Process, entry);
        let frames: Vec<Frame> = profile.stack_frames(entry, Detail::Inlined).collect();
        let functions = frames.iter().rev();
        let labels = functions.map(|frame| (field(&frame.label()), Level::Function(frame)));
        for (mut label, level) in labels.chain([(String::new(), Level::Top)]) {
            decorate(&mut label, level, entry);
            if !label.is_empty() {
                stack.push(';');
                stack.push_str(&label);
            }
        }
        *stacks.entry(stack).or_default() += entry.weight;
    }
    stacks
}

/// Readers split at `;`, skip lines that start with `#`, and take a final number for a count.
fn field(name: &str) -> String {
    let mut name = one_line(name).trim().replace(';', ":");
    if let Some(space) = name.rfind(' ') {
        if name[space + 1..]
            .chars()
            .all(|c| c.is_ascii_digit() || c == '.')
        {
            name.replace_range(space..=space, "_");
        }
    }
    match name.is_empty() || name.starts_with('#') {
        true => format!("_{name}"),
        false => name,
    }
}

#[cfg(test)]
mod tests {
    use super::field;

    #[test]
    fn a_name_cannot_become_syntax() {
        assert_eq!(field("a;b\nc"), "a:b\u{fffd}c");
        assert_eq!(field("worker 12"), "worker_12");
        assert_eq!(field("# note"), "_# note");
        assert_eq!(field(" "), "_");
        assert_eq!(field("f(int, int)"), "f(int, int)");
    }
}
