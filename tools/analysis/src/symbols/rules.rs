// SPDX-License-Identifier: MIT OR Apache-2.0

//! A file's unwind rules, for the recorder.

use std::ops::Range;

use pmi_unwind::{Rule, Rules};

use super::bytes::Bytes;
use super::cfi::UnwindTables;
use super::elf::{instruction_words, Elf};

/// `stp x16, x30, [sp, #-16]!`, with which the stub for lazy binding begins.
const PUSH_LINK: u32 = 0xa9bf_7bf0;
const FIRST_STUB_SIZE: u64 = 32;

/// The rules of the ELF file in `bytes`. They read it no more after this call, so it may then be
/// overwritten.
pub fn unwind_rules_of(bytes: Bytes) -> Option<Rules> {
    let elf = Elf::new(bytes, None).ok().filter(|elf| elf.is_arm64)?;
    let copy = |name| Bytes::copy_from_slice(&elf.section(name).unwrap_or_default());
    // Go's own tables leave out the frame pointer, which its functions always keep.
    let is_go = elf.extent(".gopclntab").is_some();
    let debug_frame = if is_go {
        Bytes::new()
    } else {
        copy(".debug_frame")
    };
    let tables = UnwindTables::of_sections(&elf, copy(".eh_frame"), debug_frame);
    let stubs = [".plt", ".iplt"].map(|name| elf.extent(name).unwrap_or_default());
    let pushed = after_push(&elf, stubs[0].start).unwrap_or_default();
    Some(Box::new(move |offset| {
        let Some(address) = elf.address_of(offset) else {
            return Rule::Unknown;
        };
        // Linkers describe no stub.
        match stubs.iter().any(|section| section.contains(&address)) {
            true => Rule::leaf(if pushed.contains(&address) { 16 } else { 0 }),
            false => tables.rule(address),
        }
    }))
}

/// The part of the stub at `start` that has pushed two words.
fn after_push(elf: &Elf, start: u64) -> Option<Range<u64>> {
    let stub = start..start.checked_add(FIRST_STUB_SIZE)?;
    let index = instruction_words(elf.code(&stub)?).position(|word| word == PUSH_LINK)?;
    Some(start + 4 * (index as u64 + 1)..stub.end)
}
