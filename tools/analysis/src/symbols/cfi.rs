// SPDX-License-Identifier: MIT OR Apache-2.0

//! A file's unwind tables: where each function is, and where it keeps its caller's registers.

use std::cell::RefCell;
use std::ops::Range;

use gimli::{AArch64, BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, RegisterRule};
use gimli::{UnwindContext, UnwindSection, Vendor};
use pmi_unwind::{Rule, Saved, LINK_REGISTER};

use super::bytes::Bytes;
use super::elf::{reader, Elf, Reader};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum ReturnAddress {
    InLinkRegister,
    /// On the stack, or in another register.
    Saved,
    /// The function is the first of its thread.
    None,
}

/// A frame description entry, which stands for one function or one part of it.
struct Entry {
    extent: Range<u64>,
    offset: usize,
    is_in_eh_frame: bool,
}

pub(crate) struct UnwindTables {
    eh_frame: EhFrame<Reader>,
    debug_frame: DebugFrame<Reader>,
    bases: BaseAddresses,
    /// In order of address.
    entries: Vec<Entry>,
    context: RefCell<UnwindContext<usize>>,
}

impl UnwindTables {
    /// A table that is damaged is used as far as the damage.
    pub fn new(elf: &Elf, debug: Option<&Elf>) -> Self {
        let section = |elf: &Elf, name| elf.section(name).unwrap_or_default();
        let debug_frame = section(debug.unwrap_or(elf), ".debug_frame");
        Self::of_sections(elf, section(elf, ".eh_frame"), debug_frame)
    }

    pub fn of_sections(elf: &Elf, eh_frame: Bytes, debug_frame: Bytes) -> Self {
        let mut eh_frame = EhFrame::from(reader(eh_frame));
        let mut debug_frame = DebugFrame::from(reader(debug_frame));
        let is_64 = elf.file().is_ok_and(|file| object::Object::is_64(&file));
        eh_frame.set_address_size(if is_64 { 8 } else { 4 });
        debug_frame.set_address_size(if is_64 { 8 } else { 4 });
        eh_frame.set_vendor(Vendor::AArch64);
        debug_frame.set_vendor(Vendor::AArch64);
        let start = |name| elf.extent(name).map_or(0, |extent| extent.start);
        let bases = BaseAddresses::default()
            .set_eh_frame(start(".eh_frame"))
            .set_text(start(".text"));

        let mut entries = list(&eh_frame, &bases, true);
        entries.extend(list(&debug_frame, &bases, false));
        // A linker leaves the entries of the functions that it dropped, at address 0.
        entries.retain(|entry| entry.extent.start > 0 && !entry.extent.is_empty());
        entries.sort_by_key(|entry| entry.extent.start);
        entries.dedup_by_key(|entry| entry.extent.start);
        Self {
            eh_frame,
            debug_frame,
            bases,
            entries,
            context: RefCell::default(),
        }
    }

    fn entry(&self, address: u64) -> Option<&Entry> {
        let after = self.entries.partition_point(|e| e.extent.start <= address);
        self.entries[..after]
            .last()
            .filter(|entry| address < entry.extent.end)
    }

    /// The function that holds `address`.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|entry| entry.extent.clone())
    }

    /// The farthest that code at `address` can reach without leaving its function.
    pub fn bound(&self, address: u64) -> Option<u64> {
        let next = self.entries.partition_point(|e| e.extent.start <= address);
        let own = self.entry(address).map(|entry| entry.extent.end);
        own.or(self.entries.get(next).map(|entry| entry.extent.start))
    }

    /// Where it is just before the 64-bit instruction at `address` runs.
    pub fn return_address(&self, address: u64) -> Option<ReturnAddress> {
        self.row(address).map(|row| row.0)
    }

    /// How to reach the caller, just before the 64-bit instruction at `address` runs.
    pub fn rule(&self, address: u64) -> Rule {
        self.row(address).map_or(Rule::Unknown, |row| row.1)
    }

    fn row(&self, address: u64) -> Option<(ReturnAddress, Rule)> {
        let entry = self.entry(address)?;
        match entry.is_in_eh_frame {
            true => self.row_in(&self.eh_frame, entry.offset, address),
            false => self.row_in(&self.debug_frame, entry.offset, address),
        }
    }

    fn row_in<S: UnwindSection<Reader>>(
        &self,
        section: &S,
        offset: usize,
        address: u64,
    ) -> Option<(ReturnAddress, Rule)> {
        let entry = section
            .fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)
            .ok()?;
        let mut context = self.context.borrow_mut();
        let row = entry.unwind_info_for_address(section, &self.bases, &mut context, address);
        let (row, column) = (row.ok()?, entry.cie().return_address_register());
        // gimli has one rule for "never mentioned" and "declared undefined".
        if row.register(column) == RegisterRule::Undefined
            && is_outermost(section, &self.bases, &entry)
        {
            return Some((ReturnAddress::None, Rule::Outermost));
        }
        let number = |register: gimli::Register| u8::try_from(register.0).ok();
        let saved = |register| match row.register(register) {
            RegisterRule::Undefined | RegisterRule::SameValue => number(register).map(Saved::In),
            RegisterRule::Register(other) => number(other).map(Saved::In),
            RegisterRule::Offset(offset) => offset.try_into().ok().map(Saved::At),
            _ => None,
        };
        let rule = || match *row.cfa() {
            // A signal's frame is known by its layout.
            CfaRule::RegisterAndOffset { register, offset } if !entry.is_signal_trampoline() => {
                Some(Rule::Frame {
                    base: number(register)?,
                    size: offset.try_into().ok()?,
                    return_address: saved(column)?,
                    frame_pointer: saved(AArch64::X29)?,
                })
            }
            _ => None,
        };
        let place = match saved(column) {
            Some(Saved::In(LINK_REGISTER)) => ReturnAddress::InLinkRegister,
            _ => ReturnAddress::Saved,
        };
        Some((place, rule().unwrap_or(Rule::Unknown)))
    }
}

/// Whether the function declares that it has no return address.
fn is_outermost<S: UnwindSection<Reader>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &gimli::FrameDescriptionEntry<Reader>,
) -> bool {
    let programs = [
        entry.cie().instructions(section, bases),
        entry.instructions(section, bases),
    ];
    programs.into_iter().any(|mut program| {
        let mut steps = std::iter::from_fn(|| program.next().ok()?);
        steps.any(|step| {
            step == gimli::CallFrameInstruction::Undefined {
                register: AArch64::X30,
            }
        })
    })
}

fn list<S: UnwindSection<Reader>>(
    section: &S,
    bases: &BaseAddresses,
    is_in_eh_frame: bool,
) -> Vec<Entry> {
    let (mut entries, mut found) = (section.entries(bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else {
            continue;
        };
        found.extend(partial.parse(S::cie_from_offset).map(|entry| Entry {
            extent: entry.initial_address()..entry.end_address(),
            offset: entry.offset(),
            is_in_eh_frame,
        }));
    }
    found
}
