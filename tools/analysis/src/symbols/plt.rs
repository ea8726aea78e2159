// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names the stubs through which a program calls other files, and its own indirect functions.

use object::elf::R_AARCH64_IRELATIVE;
use object::read::elf::{ElfFile64, Rela, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use object::{SectionKind, SymbolIndex};
use rustc_hash::FxHashMap;

use super::elf::{instruction_words, Elf};
use super::table::{Binding, Symbol, Table};

const SUFFIX: &str = "@plt";
const BTI_C: u32 = 0xd503_245f;
const BR_X17: u32 = 0xd61f_0220;
/// In instructions. A stub's size varies with the linker, BTI and pointer authentication.
const LONGEST_STUB: usize = 6;

pub(crate) fn is_stub(name: &str) -> bool {
    name.ends_with(SUFFIX)
}

/// Names each stub after the slot that it loads. `functions` names the resolvers of ifuncs.
pub(super) fn stubs(elf: &Elf, functions: &Table) -> Vec<Symbol> {
    let file = ElfFile64::<LE>::parse(&*elf.bytes);
    let Some(file) = file.ok().filter(|_| elf.is_arm64) else {
        return Vec::new();
    };
    let slots = slots(&file, functions);
    let mut stubs = Vec::new();
    let sections = [".plt", ".iplt"].map(|name| file.section_by_name(name));
    for section in sections
        .iter()
        .flatten()
        .filter(|s| s.kind() == SectionKind::Text)
    {
        let words: Vec<u32> = instruction_words(section.data().unwrap_or_default()).collect();
        let address_of = |index: usize| section.address().wrapping_add(4 * index as u64);
        stubs.extend((0..words.len()).filter_map(|index| {
            let name = slots.get(&loaded_slot(&words[index..], address_of(index))?)?;
            let mut rest = words[index..].iter().take(LONGEST_STUB);
            let last = index + rest.position(|&word| word == BR_X17)?;
            let first = index - usize::from(words[..index].ends_with(&[BTI_C]));
            let extent = address_of(first)..address_of(last + 1);
            Some(Symbol {
                binding: Binding::Local,
                ..Symbol::new(extent, &format!("{name}{SUFFIX}"))
            })
        }));
    }
    stubs
}

/// The address that `adrp x16, page; ldr x17, [x16, #offset]` reads, if `code` starts so.
fn loaded_slot(code: &[u32], address: u64) -> Option<u64> {
    let &[adrp, ldr] = code.first_chunk()?;
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = (((adrp << 8) as i32 >> 13) << 2) | ((adrp >> 29) & 3) as i32;
    let page = (address & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    Some(page.wrapping_add(u64::from((ldr >> 10) & 0xfff) * 8))
}

/// What the loader puts into each slot.
fn slots(file: &ElfFile64<LE>, functions: &Table) -> FxHashMap<u64, String> {
    let sections = [".rela.plt", ".rela.iplt", ".rela.dyn"].map(|name| file.section_by_name(name));
    let tables = sections
        .iter()
        .flatten()
        .filter_map(|section| section.elf_section_header().rela(LE, file.data()).ok()?);
    let imports = file.dynamic_symbol_table();
    let slots = tables.flat_map(|table| table.0).filter_map(|slot| {
        let name = if slot.r_type(LE, false) == R_AARCH64_IRELATIVE {
            // The slot has no symbol, but an ifunc's own symbol is at its resolver.
            let resolver = Rela::r_addend(slot, LE) as u64;
            let named = functions.find(resolver).filter(|f| f.start == resolver);
            named.map_or(format!("ifunc_{resolver:#x}"), |f| f.name.to_string())
        } else {
            let index = SymbolIndex(slot.r_sym(LE, false) as usize);
            let symbol = imports.as_ref()?.symbol_by_index(index).ok()?;
            symbol
                .name()
                .ok()
                .filter(|name| !name.is_empty())?
                .to_owned()
        };
        Some((slot.r_offset(LE), name))
    });
    slots.collect()
}
