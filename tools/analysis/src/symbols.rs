// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tables of functions by address, and the files that they come from.

mod bytes;
mod demangle;
pub(crate) mod dwarf;
pub(crate) mod elf;
mod guests;
mod kallsyms;
pub(crate) mod kernel;
mod names;
mod problem;
mod search;
mod sources;
mod table;

pub(crate) use self::bytes::Bytes;
pub(crate) use self::demangle::demangle;
pub(crate) use self::names::Names;
pub use self::problem::Problem;
pub use self::sources::{GuestSymbols, Sources};
pub(crate) use self::table::{Binding, Symbol, Table};
