// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the source line of an address, and the functions that were inlined there.

use std::cell::RefCell;
use std::io::Read;

use anyhow::{bail, ensure, Context, Result};
use gimli::{AttributeValue, EndianReader, LittleEndian, UnitOffset, UnitRef, UnitSectionOffset};
use object::{CompressionFormat, Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::bytes::Bytes;

type Reader = EndianReader<LittleEndian, Bytes>;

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
    discriminators: RefCell<FxHashMap<UnitSectionOffset, Discriminators>>,
}

impl Dwarf {
    pub fn load(bytes: &Bytes) -> Result<Self> {
        let file = object::File::parse(&**bytes)?;
        let sections = gimli::Dwarf::load(|id| {
            section(bytes, &file, id.name()).map(|bytes| Reader::new(bytes, LittleEndian))
        })?;
        Ok(Self {
            context: addr2line::Context::from_dwarf(sections)?,
            discriminators: RefCell::default(),
        })
    }

    /// Innermost first. The last is the function that was really called.
    pub fn frames(&self, address: u64) -> Result<Vec<SourceFrame>> {
        let mut found = self.context.find_frames(address).skip_all_loads()?;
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
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut found = self.context.find_frames(address).skip_all_loads().ok()?;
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

    fn discriminator(&self, unit: UnitRef<Reader>, address: u64) -> u32 {
        let mut units = self.discriminators.borrow_mut();
        let table = units.entry(unit.header.offset()).or_insert_with(|| {
            let mut table = Discriminators::new();
            if let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) {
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
    match attribute(gimli::DW_AT_abstract_origin).or(attribute(gimli::DW_AT_specification))? {
        AttributeValue::UnitRef(offset) => declaration_line(unit, offset, references),
        AttributeValue::DebugInfoRef(global) => {
            let mut headers = unit.dwarf.units();
            loop {
                let header = headers.next().ok()??;
                if let Some(offset) = global.to_unit_offset(&header) {
                    let other = unit.dwarf.unit(header).ok()?;
                    return declaration_line(other.unit_ref(unit.dwarf), offset, references);
                }
            }
        }
        _ => None,
    }
}

fn section(bytes: &Bytes, file: &object::File, name: &str) -> Result<Bytes> {
    let Some(section) = file.section_by_name(name) else {
        return Ok(Vec::new().into());
    };
    let stored = section.compressed_data()?;
    match stored.format {
        CompressionFormat::None => {
            let (offset, size) = section.file_range().unwrap_or_default();
            bytes
                .part(offset, size)
                .with_context(|| format!("{name} is cut short"))
        }
        CompressionFormat::Zlib => {
            let mut bytes = Vec::new();
            let decoder = flate2::read::ZlibDecoder::new(stored.data);
            decoder
                .take(stored.uncompressed_size)
                .read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 == stored.uncompressed_size,
                "{name} is cut short"
            );
            Ok(bytes.into())
        }
        _ => bail!("{name} is not compressed with zlib; run objcopy --decompress-debug-sections"),
    }
}
