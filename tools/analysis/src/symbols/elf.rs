// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the functions, code and debugging information of an ELF file.

use std::cell::OnceCell;
use std::ops::Range;

use anyhow::{Context, Result};
use object::{
    Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable,
    RelocationTarget, SectionKind, SymbolKind,
};
use pmi_recording::BuildId;
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::dwarf::Dwarf;
use super::kallsyms::is_marker;
use super::table::{Binding, Symbol, Table};

struct Segment {
    offsets: Range<u64>,
    address: u64,
}

pub(crate) struct Binary {
    pub build_id: Option<BuildId>,
    /// The name and checksum of its separate debug file.
    pub debug_link: Option<(Vec<u8>, u32)>,
    pub symbols: Table,
    pub is_arm64: bool,
    pub has_dwarf: bool,
    bytes: Bytes,
    debug_bytes: Option<Bytes>,
    segments: Vec<Segment>,
    dwarf: OnceCell<Result<Dwarf>>,
}

impl Binary {
    pub fn open(bytes: Bytes) -> Result<Self> {
        let file = object::File::parse(&*bytes).context("not a whole ELF file")?;
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment {
                offsets: offset..offset.saturating_add(size).min(bytes.len() as u64),
                address: segment.address(),
            }
        });
        let mut symbols = functions(&file);
        symbols.extend(plt_stubs(&file).unwrap_or_default());
        let link = file.gnu_debuglink().ok().flatten();
        Ok(Self {
            build_id: file.build_id().ok().flatten().map(|id| BuildId(id.into())),
            debug_link: link.map(|(name, checksum)| (name.to_vec(), checksum)),
            symbols: Table::new(symbols),
            is_arm64: file.architecture() == Architecture::Aarch64,
            has_dwarf: file.has_debug_symbols(),
            segments: segments.collect(),
            bytes: bytes.clone(),
            debug_bytes: None,
            dwarf: OnceCell::new(),
        })
    }

    /// Takes names and lines from a separate debug file.
    pub fn adopt(&mut self, debug: Self) {
        self.symbols = Table::new([self.symbols.all(), debug.symbols.all()].concat());
        self.has_dwarf = debug.has_dwarf;
        self.debug_bytes = Some(debug.bytes);
    }

    /// The link-time address of the byte at `offset` in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|s| s.offsets.contains(&offset))?;
        segment.address.checked_add(offset - segment.offsets.start)
    }

    /// Whether the file has bytes for all of the link-time `addresses`.
    pub fn holds(&self, addresses: &Range<u64>) -> bool {
        self.segments.iter().any(|segment| {
            let size = segment.offsets.end.saturating_sub(segment.offsets.start);
            segment.address <= addresses.start && addresses.end - segment.address <= size
        })
    }

    /// The file's bytes at link-time `addresses`.
    pub fn code(&self, addresses: Range<u64>) -> Result<Vec<u8>> {
        let file = object::File::parse(&*self.bytes)?;
        let size = addresses.end - addresses.start;
        let found = file
            .segments()
            .find_map(|segment| segment.data_range(addresses.start, size).ok().flatten());
        Ok(found.context("the file holds no code there")?.to_vec())
    }

    /// Parsed on first use, because most reports need no lines.
    pub fn dwarf(&self) -> Option<&Result<Dwarf>> {
        let load = || Dwarf::load(self.debug_bytes.as_ref().unwrap_or(&self.bytes));
        self.has_dwarf.then(|| self.dwarf.get_or_init(load))
    }
}

fn functions(file: &object::File) -> Vec<Symbol> {
    let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
    let function = |symbol: object::Symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        // In a separate debug file, the code's section is empty but keeps its flags.
        let executable = matches!(section.flags(), object::SectionFlags::Elf { sh_flags }
            if sh_flags & u64::from(object::elf::SHF_EXECINSTR) != 0);
        let name = String::from_utf8_lossy(symbol.name_bytes().ok()?);
        let code = matches!(
            symbol.kind(),
            SymbolKind::Text | SymbolKind::Label | SymbolKind::Unknown
        );
        if !executable || !code || is_marker(&name) {
            return None;
        }
        let start = symbol.address() & !thumb_bit;
        let end = match symbol.size() {
            0 => section.address().checked_add(section.size())?,
            size => start.checked_add(size)?,
        };
        let binding = match (symbol.is_weak(), symbol.is_local()) {
            (true, _) => Binding::Weak,
            (_, true) => Binding::Local,
            _ => Binding::Global,
        };
        Some(Symbol {
            start,
            end,
            name: name.into(),
            binding,
            sized: symbol.size() != 0,
        })
    };
    let symbols = file.symbols().chain(file.dynamic_symbols());
    symbols.filter_map(function).collect()
}

/// Names each stub after the slot that it loads. Their sizes vary with the linker and with BTI.
fn plt_stubs(file: &object::File) -> Option<Vec<Symbol>> {
    const BTI_C: u32 = 0xd503_245f;
    let plt = file.section_by_name(".plt")?;
    if file.architecture() != Architecture::Aarch64 || plt.kind() != SectionKind::Text {
        return None;
    }
    let imports = file.dynamic_symbol_table()?;
    let slots: FxHashMap<u64, &str> = file
        .dynamic_relocations()?
        .filter_map(|(slot, relocation)| match relocation.target() {
            RelocationTarget::Symbol(index) => {
                Some((slot, imports.symbol_by_index(index).ok()?.name().ok()?))
            }
            _ => None,
        })
        .collect();

    let end = plt.address().checked_add(plt.size())?;
    let words: Vec<u32> = instruction_words(plt.data().ok()?).collect();
    let stubs = words.windows(2).enumerate().filter_map(|(index, pair)| {
        // adrp x16, page; ldr x17, [x16, #offset]
        let (adrp, ldr) = (pair[0], pair[1]);
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let address = plt.address() + 4 * index as u64;
        let pages = (((adrp << 8) as i32 >> 13) << 2) | ((adrp >> 29) & 3) as i32;
        let page = (address & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        let name = slots.get(&page.wrapping_add(u64::from((ldr >> 10) & 0xfff) * 8))?;
        let landing_pad = index > 0 && words[index - 1] == BTI_C;
        Some(Symbol {
            start: address - 4 * u64::from(landing_pad),
            end,
            name: format!("{name}@plt").into(),
            binding: Binding::Local,
            sized: false,
        })
    });
    Some(stubs.collect())
}

pub(crate) fn instruction_words(code: &[u8]) -> impl Iterator<Item = u32> + '_ {
    code.chunks_exact(4)
        .map(|word| u32::from_le_bytes([word[0], word[1], word[2], word[3]]))
}
