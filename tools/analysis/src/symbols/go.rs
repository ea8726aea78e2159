// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions in the table that Go's runtime needs, and that stripping therefore leaves.

use std::ffi::CStr;

use super::elf::Elf;
use super::table::Symbol;

/// Of Go 1.18 and of Go 1.20 and later, which agree in all that is read here.
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
/// The header's words, which follow its first eight bytes.
const FUNCTION_COUNT: usize = 0;
const TEXT_START: usize = 2;
const NAMES_OFFSET: usize = 3;
const FUNCTIONS_OFFSET: usize = 7;
/// How much the end of `.text` may be padded.
const PADDING: u64 = 64;
const LONGEST_NAME: usize = 4096;

pub(super) fn functions(elf: &Elf) -> Option<Vec<Symbol>> {
    let names = [".gopclntab", ".data.rel.ro.gopclntab"];
    let mut tables = names.iter().filter_map(|name| elf.section(name).ok());
    let table = tables.find(|table| !table.is_empty())?;
    let word_size = usize::from(*table.get(7)?);
    if !MAGICS.contains(&u32_at(&table, 0)?) || ![4, 8].contains(&word_size) {
        return None;
    }
    let header = |index: usize| {
        let bytes = table.get(8 + index * word_size..)?.get(..word_size)?;
        Some(
            bytes
                .iter()
                .rfold(0, |word, &byte| (word << 8) | usize::from(byte)),
        )
    };
    let names = table.get(header(NAMES_OFFSET)?..)?;
    // Pairs of a function's start and its record's offset, and then the end of the last one.
    let functions = table.get(header(FUNCTIONS_OFFSET)?..)?;
    let count = header(FUNCTION_COUNT)?;
    let start_of = |index: usize| u32_at(functions, index.checked_mul(8)?).map(u64::from);

    let (text, size) = (elf.extent(".text")?, start_of(count)?);
    let base = match header(TEXT_START)? as u64 {
        // It is left to the loader. Then it is known only if `.text` holds nothing but Go.
        0 => (size.abs_diff(text.end - text.start) <= PADDING).then_some(text.start)?,
        base => base,
    };
    let function = |index: usize| {
        let record = u32_at(functions, 8 * index + 4)? as usize;
        let name = names.get(u32_at(functions, record + 4)? as usize..)?;
        let name = CStr::from_bytes_until_nul(&name[..name.len().min(LONGEST_NAME)]).ok()?;
        let start = base.checked_add(start_of(index)?)?;
        let end = base.checked_add(start_of(index + 1)?)?;
        Some(Symbol::new(start..end, &name.to_string_lossy()))
    };
    Some((0..count).filter_map(function).collect())
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
