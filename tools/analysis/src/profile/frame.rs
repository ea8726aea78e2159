// SPDX-License-Identifier: MIT OR Apache-2.0

//! A named function on a stack.

use std::rc::Rc;

use pmi_processes::UNKNOWN;

use crate::symbols::{demangle, Symbol};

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
    pub dso: Rc<str>,
    /// Where the function that was really called starts. This and `address` are link-time addresses.
    pub start: Option<u64>,
    pub address: Option<u64>,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
    pub is_kernel: bool,
    pub is_guest: bool,
    pub is_inlined: bool,
}

impl Frame {
    pub fn unnamed(dso: &str, address: Option<u64>) -> Self {
        Self {
            function: UNKNOWN.into(),
            dso: dso.into(),
            start: None,
            address,
            file: None,
            line: None,
            is_kernel: false,
            is_guest: false,
            is_inlined: false,
        }
    }

    pub fn name(&mut self, symbol: Option<&Symbol>) {
        if let Some(symbol) = symbol {
            self.function = demangle(&symbol.name).into();
            self.start = Some(symbol.start);
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.start.is_none() && &*self.function == UNKNOWN
    }

    pub fn is_in_function_of(&self, other: &Self) -> bool {
        self.start.is_some()
            && (self.start, &self.dso, &self.function) == (other.start, &other.dso, &other.function)
    }
}
