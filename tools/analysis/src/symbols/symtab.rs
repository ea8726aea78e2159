// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions in an ELF file's symbol tables.

use std::io::Read;
use std::rc::Rc;

use anyhow::{ensure, Context, Result};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind};

use super::elf::Elf;
use super::table::{is_marker, Binding, Symbol};

/// The most that MiniDebugInfo may unpack to.
const LARGEST_MINI_DEBUG_INFO: u64 = 256 << 20;

/// Those of `.symtab` and `.dynsym`. One without a size reaches to the end of its section.
pub(super) fn functions(elf: &Elf) -> Vec<Symbol> {
    let Ok(file) = elf.file() else {
        return Vec::new();
    };
    // The local symbols of each source file follow a symbol with that file's name.
    let mut source: Option<Rc<str>> = None;
    let mut functions = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        if symbol.kind() == SymbolKind::File {
            source = symbol
                .name()
                .ok()
                .filter(|name| !name.is_empty())
                .map(Rc::from);
        } else if let Some(mut function) = function(&file, &symbol) {
            function.source = source.clone().filter(|_| symbol.is_local());
            functions.push(function);
        }
    }
    functions
}

fn function(file: &object::File, symbol: &object::Symbol) -> Option<Symbol> {
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    // In a separate debug file, the code's section is empty but keeps its flags.
    let executable = matches!(section.flags(), SectionFlags::Elf { sh_flags }
        if sh_flags & u64::from(object::elf::SHF_EXECINSTR) != 0);
    let name = String::from_utf8_lossy(symbol.name_bytes().ok()?);
    let code = matches!(
        symbol.kind(),
        SymbolKind::Text | SymbolKind::Label | SymbolKind::Unknown
    );
    if !executable || !code || is_marker(&name) {
        return None;
    }
    let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
    let start = symbol.address() & !thumb_bit;
    let end = match symbol.size() {
        0 => section.address().checked_add(section.size())?,
        size => start.checked_add(size)?,
    };
    Some(Symbol {
        binding: match (symbol.is_weak(), symbol.is_local()) {
            (true, _) => Binding::Weak,
            (_, true) => Binding::Local,
            _ => Binding::Global,
        },
        sized: symbol.size() != 0,
        ..Symbol::new(start..end, &name)
    })
}

/// The file of symbols that some distributions pack into a stripped program's `.gnu_debugdata`.
pub(super) fn mini_debug_info(elf: &Elf) -> Result<Option<Elf>> {
    let packed = elf.section(".gnu_debugdata")?;
    if packed.is_empty() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    let mut xz = lzma_rust2::XzReader::new(&*packed, false).take(LARGEST_MINI_DEBUG_INFO);
    xz.read_to_end(&mut bytes)
        .context("cannot unpack .gnu_debugdata")?;
    ensure!(
        xz.limit() > 0,
        ".gnu_debugdata would unpack to more than {} MiB",
        LARGEST_MINI_DEBUG_INFO >> 20
    );
    Elf::new(bytes.into(), None)
        .map(Some)
        .context(".gnu_debugdata")
}
