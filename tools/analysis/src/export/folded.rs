// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stacks as lines of text, which flame graphs are drawn from.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use super::text::one_line;
use crate::profile::{Detail, Frame, Profile};
use crate::report::Selection;

/// Writes `process;outermost;...;innermost events`, once for each distinct stack.
pub fn folded(profile: &Profile, selection: &Selection, mut out: impl Write) -> Result<()> {
    for (stack, weight) in stacks(profile, selection, |_, _| {}) {
        writeln!(out, "{stack} {weight}")?;
    }
    Ok(())
}

/// The weight of each stack. `on_label` sees each frame, and `None` for each process.
pub(super) fn stacks(
    profile: &Profile,
    selection: &Selection,
    mut on_label: impl FnMut(&str, Option<&Frame>),
) -> BTreeMap<String, u64> {
    let mut stacks: BTreeMap<String, u64> = BTreeMap::new();
    for (_, entry) in selection.entries(profile).filter(|(_, e)| e.weight > 0) {
        let mut stack = match profile.vm(entry.context.process) {
            Some(vm) => field(&format!("VM {}", vm.name)),
            None => field(profile.machine.name(entry.context.comm)),
        };
        on_label(&stack, None);
        let frames: Vec<Frame> = profile.stack_frames(entry, Detail::Inlined).collect();
        for frame in frames.iter().rev() {
            let label = label(frame);
            on_label(&label, Some(frame));
            stack.push(';');
            stack.push_str(&label);
        }
        *stacks.entry(stack).or_default() += entry.weight;
    }
    stacks
}

/// Flame-graph tools know the suffixes `_[k]` for the kernel and `_[i]` for inlined code.
fn label(frame: &Frame) -> String {
    let name = field(&frame.label());
    let suffix = match frame {
        Frame {
            is_guest: true,
            start: Some(_),
            ..
        } => " [guest]",
        Frame { is_guest: true, .. } => "",
        Frame {
            is_kernel: true, ..
        } => "_[k]",
        Frame {
            is_inlined: true, ..
        } => "_[i]",
        _ => "",
    };
    name + suffix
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
