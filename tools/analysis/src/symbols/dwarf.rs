// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the source line of an address, and the functions that were inlined there.

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use anyhow::Result;
use gimli::{AttributeValue, DwoId, UnitHeader, UnitOffset, UnitRef, UnitSectionOffset};
use rustc_hash::FxHashMap;

use super::dwarf_files::DwarfFiles;
use super::elf::{Elf, Reader};
use super::search::Finder;

/// On an inlined call, the discriminator of the line that made it.
const DW_AT_GNU_DISCRIMINATOR: gimli::DwAt = gimli::DwAt(0x2136);

/// Ends a chain of references that a corrupt file has closed into a loop.
const MOST_REFERENCES: u8 = 8;

/// One function's view of an address.
pub(crate) struct SourceFrame {
    /// As the linker knows it.
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// The same, as a compiler's sample profile puts it.
pub(crate) struct RelativeFrame {
    pub name: String,
    /// Lines from the function's declaration.
    pub offset: u16,
    /// Tells apart the basic blocks of one line.
    pub discriminator: u32,
}

/// The address and discriminator of each row in a unit's line table.
type Discriminators = Vec<(u64, u32)>;

pub(crate) struct Dwarf {
    context: addr2line::Context<Reader>,
    sections: Arc<gimli::Dwarf<Reader>>,
    files: DwarfFiles,
    /// The part of each split unit that stayed in the program, and that has its line table.
    skeletons: OnceCell<FxHashMap<DwoId, UnitHeader<Reader>>>,
    discriminators: RefCell<FxHashMap<(Option<DwoId>, UnitSectionOffset), Discriminators>>,
}

impl Dwarf {
    /// `elf` holds the DWARF of the recorded file `program`.
    pub fn load(elf: &Elf, program: &Path, finder: Rc<Finder>) -> Result<Self> {
        let (files, sections) = DwarfFiles::open(elf, program, finder)?;
        let sections = Arc::new(sections);
        Ok(Self {
            context: addr2line::Context::from_arc_dwarf(sections.clone())?,
            sections,
            files,
            skeletons: OnceCell::new(),
            discriminators: RefCell::default(),
        })
    }

    /// Loads the split units that a search asks for.
    fn complete<L: LookupContinuation<Buf = Reader>>(
        &self,
        mut step: LookupResult<L>,
    ) -> L::Output {
        loop {
            step = match step {
                LookupResult::Output(found) => return found,
                LookupResult::Load { load, continuation } => {
                    continuation.resume(self.files.split_unit(load).map(Arc::new))
                }
            };
        }
    }

    /// Innermost first. The last is the function that was really called.
    pub fn frames(&self, address: u64) -> Result<Vec<SourceFrame>> {
        let mut found = self.complete(self.context.find_frames(address))?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            let name = frame.function.as_ref().and_then(|f| f.raw_name().ok());
            let location = frame.location.as_ref();
            frames.push(SourceFrame {
                name: name.map(String::from),
                file: location.and_then(|at| at.file).map(String::from),
                line: location.and_then(|at| at.line),
            });
        }
        Ok(frames)
    }

    /// Outermost first; `None` unless every frame has a name and a line.
    pub fn relative_frames(&self, address: u64) -> Option<Vec<RelativeFrame>> {
        let unit = self.complete(self.context.find_dwarf_and_unit(address))?;
        let mut found = self.complete(self.context.find_frames(address)).ok()?;
        let mut discriminator = self.discriminator(unit, address);
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let entry = frame.dw_die_offset?;
            let declared = declaration_line(unit, entry, MOST_REFERENCES)?;
            frames.push(RelativeFrame {
                name: frame.function?.raw_name().ok()?.into_owned(),
                // LLVM keeps the low 16 bits, also of a line above the declaration.
                offset: u64::from(frame.location?.line?).wrapping_sub(declared) as u16,
                discriminator,
            });
            let call = unit.entry(entry).ok()?;
            let value = call.attr_value(DW_AT_GNU_DISCRIMINATOR).ok()?;
            discriminator = value.and_then(|v| v.udata_value()).unwrap_or(0) as u32;
        }
        frames.reverse();
        Some(frames)
    }

    fn line_program(&self, unit: UnitRef<Reader>) -> Option<gimli::IncompleteLineProgram<Reader>> {
        let Some(id) = unit.dwo_id else {
            return unit.line_program.clone();
        };
        let skeletons = self.skeletons.get_or_init(|| {
            let mut headers = self.sections.units();
            let headers = std::iter::from_fn(|| headers.next().ok()?);
            let with_id = |header: UnitHeader<Reader>| {
                Some((self.sections.unit(header.clone()).ok()?.dwo_id?, header))
            };
            headers.filter_map(with_id).collect()
        });
        self.sections
            .unit(skeletons.get(&id)?.clone())
            .ok()?
            .line_program
    }

    fn discriminator(&self, unit: UnitRef<Reader>, address: u64) -> u32 {
        let mut units = self.discriminators.borrow_mut();
        let table = units
            .entry((unit.dwo_id, unit.header.offset()))
            .or_insert_with(|| {
                let mut table = Discriminators::new();
                if let Some(mut rows) = self.line_program(unit).map(|program| program.rows()) {
                    while let Ok(Some((_, row))) = rows.next_row() {
                        if !row.end_sequence() {
                            table.push((row.address(), row.discriminator() as u32));
                        }
                    }
                }
                table.sort_by_key(|row| row.0);
                table
            });
        let after = table.partition_point(|row| row.0 <= address);
        table[..after].last().map_or(0, |row| row.1)
    }
}

/// An inlined or out-of-line copy leaves the line to the entry that it refers to.
fn declaration_line(unit: UnitRef<Reader>, offset: UnitOffset, references: u8) -> Option<u64> {
    let entry = unit.entry(offset).ok()?;
    let attribute = |name| entry.attr_value(name).ok().flatten();
    if let Some(line) = attribute(gimli::DW_AT_decl_line) {
        return line.udata_value();
    }
    let references = references.checked_sub(1)?;
    let origin = attribute(gimli::DW_AT_abstract_origin).or(attribute(gimli::DW_AT_specification));
    let (sections, global) = match origin? {
        AttributeValue::UnitRef(offset) => return declaration_line(unit, offset, references),
        AttributeValue::DebugInfoRef(global) => (unit.dwarf, global),
        AttributeValue::DebugInfoRefSup(global) => (unit.dwarf.sup()?, global),
        _ => return None,
    };
    let mut headers = sections.units();
    loop {
        let header = headers.next().ok()??;
        if let Some(offset) = global.to_unit_offset(&header) {
            let other = sections.unit(header).ok()?;
            return declaration_line(other.unit_ref(sections), offset, references);
        }
    }
}
