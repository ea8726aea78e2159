// SPDX-License-Identifier: MIT OR Apache-2.0

//! A named function on a stack.

use std::rc::Rc;

use pmi_processes::UNKNOWN;

use crate::symbols::{demangle, Table};

/// How much to find out about an address. Anything past its function needs DWARF, which is slow.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Detail {
    Functions,
    /// The function, and the innermost source line.
    Lines,
    /// A frame for each inlined function too.
    Inlined,
}

/// One function on a stack.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub function: Rc<str>,
    /// What tells it from other functions of its name: a static function's source file, or for
    /// unnamed code its own file and start.
    pub origin: Option<Rc<str>>,
    pub dso: Rc<str>,
    /// Where the function that was really called starts. This and `address` are link-time addresses.
    pub start: Option<u64>,
    pub address: Option<u64>,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
    pub is_kernel: bool,
    pub is_guest: bool,
    pub is_inlined: bool,
    pub is_jit: bool,
}

impl Frame {
    pub fn unnamed(dso: &str, address: Option<u64>) -> Self {
        Self {
            function: UNKNOWN.into(),
            origin: None,
            dso: dso.into(),
            start: None,
            address,
            file: None,
            line: None,
            is_kernel: false,
            is_guest: false,
            is_inlined: false,
            is_jit: false,
        }
    }

    /// Takes the name of the function at `address`, if `table` has one.
    pub fn name(&mut self, table: &Table, address: u64) {
        if let Some(symbol) = table.find(address) {
            self.function = demangle(&symbol.name).into();
            self.origin = table.origin(symbol);
            self.start = Some(symbol.start);
        }
    }

    /// Sets the origin of a frame that has found no name.
    pub fn place_if_unknown(&mut self) {
        if self.is_unknown() && &*self.dso != UNKNOWN {
            let file = file_name(&self.dso).trim_matches(['[', ']']);
            self.origin = Some(match self.start {
                Some(start) => format!("{file}+{start:#x}").into(),
                None => file.into(),
            });
        }
    }

    /// Its name, or for unnamed code its origin in brackets.
    pub fn label(&self) -> Rc<str> {
        match &self.origin {
            Some(origin) if self.is_unknown() => format!("[{origin}]").into(),
            _ => self.function.clone(),
        }
    }

    pub fn is_unknown(&self) -> bool {
        &*self.function == UNKNOWN
    }

    pub fn is_in_function_of(&self, other: &Self) -> bool {
        self.start.is_some()
            && (self.start, &self.dso, &self.function) == (other.start, &other.dso, &other.function)
    }
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    match path.starts_with('[') {
        true => path,
        false => path.rsplit('/').next().unwrap_or(path),
    }
}
