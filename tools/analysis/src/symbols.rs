// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tables of functions by address, and the files that they come from.

mod binary;
mod bytes;
mod cfi;
mod demangle;
pub(crate) mod dwarf;
mod dwarf_files;
mod elf;
mod go;
mod guest_programs;
mod guests;
mod kallsyms;
pub(crate) mod kcore;
pub(crate) mod kernel;
mod names;
mod plt;
mod problem;
mod recorded;
mod rules;
mod search;
mod servers;
mod sources;
mod symtab;
mod table;

pub use self::binary::functions_of;
pub(crate) use self::binary::Binary;
pub(crate) use self::bytes::{map_file, map_path};
pub(crate) use self::cfi::ReturnAddress;
pub(crate) use self::demangle::demangle;
pub(crate) use self::elf::instruction_words;
pub(crate) use self::guest_programs::{Placement, Witnesses};
pub(crate) use self::guests::GuestFile;
pub(crate) use self::names::Names;
pub(crate) use self::plt::is_stub;
pub use self::problem::Problem;
pub use self::rules::unwind_rules_of;
pub use self::sources::{DebugServers, GuestSymbols, Progress, Sources};
pub(crate) use self::table::{Binding, Table};
