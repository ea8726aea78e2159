// SPDX-License-Identifier: MIT OR Apache-2.0

//! The symbols of the kernel and its modules, as they were during the recording.

use serde::{Deserialize, Serialize};

use crate::text::hex;
use crate::BuildId;

/// The functions of the kernel's image or of one module. With `kptr_restrict=2` there are none.
///
/// An address belongs to the latest table that covers it and whose `time` is not after the
/// sample's, since a module can take the place of an unloaded one. A table without
/// functions marks code that was unloaded. A recording has only the functions near its samples.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelSymbols {
    /// The last time at which the module was known to be absent; 0 if it was there from the start.
    pub time: u64,
    /// The module's name; `None` for the kernel's image.
    pub module: Option<String>,
    /// The lowest address covered.
    #[serde(with = "hex")]
    pub start: u64,
    /// The first address past that. Each function reaches to the next, and the last to here.
    #[serde(with = "hex")]
    pub end: u64,
    /// The build-id of vmlinux or of the module.
    pub build_id: Option<BuildId>,
    /// Lines of /proc/kallsyms, in no particular order.
    #[serde(skip)]
    pub text: String,
}

impl KernelSymbols {
    /// What all the pieces of one table have alike, and no other table has.
    pub fn table(&self) -> impl Ord {
        (self.time, self.start, self.end, self.module.clone())
    }

    /// The functions, in no particular order.
    pub fn symbols(&self) -> impl Iterator<Item = KernelSymbol<'_>> {
        parse_kallsyms(&self.text)
    }
}

/// One function in kallsyms.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KernelSymbol<'a> {
    /// Where it starts.
    pub address: u64,
    /// Whether it is global, which makes it the better of two names for one address.
    pub global: bool,
    /// Its name, still mangled.
    pub name: &'a str,
    /// The module that it is in.
    pub module: Option<&'a str>,
}

impl<'a> KernelSymbol<'a> {
    /// Parses a line, unless it is for data, a mapping symbol or a hidden address.
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace();
        let (address, kind) = (fields.next()?, fields.next()?);
        if !matches!(kind, "t" | "T" | "w" | "W") {
            return None;
        }
        Some(Self {
            address: u64::from_str_radix(address, 16)
                .ok()
                .filter(|&address| address != 0)?,
            global: kind == "T",
            name: fields.next().filter(|name| !name.starts_with('$'))?,
            module: fields
                .next()
                .and_then(|name| name.strip_prefix('[')?.strip_suffix(']')),
        })
    }
}

/// The functions in the text of /proc/kallsyms or a System.map. Other lines are skipped.
pub fn parse_kallsyms(text: &str) -> impl Iterator<Item = KernelSymbol<'_>> {
    text.trim_start_matches('\u{feff}')
        .split(['\r', '\n'])
        .filter_map(KernelSymbol::parse)
}
