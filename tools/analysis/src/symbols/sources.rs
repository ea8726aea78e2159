// SPDX-License-Identifier: MIT OR Apache-2.0

//! The places that the user gives for finding names.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// Where to look for names, beyond the recording and the paths in it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sources {
    /// Stands for the recorded machine's `/`.
    pub sysroot: Option<PathBuf>,
    /// Folders of programs and debug files.
    pub debug_dirs: Vec<PathBuf>,
    /// The host's kernel.
    pub vmlinux: Option<PathBuf>,
    /// What the guests ran.
    pub guests: Vec<GuestSymbols>,
}

/// A file that names a guest's addresses: an ELF file as it was linked, or text like kallsyms.
#[derive(Clone, Debug, PartialEq)]
pub struct GuestSymbols {
    /// The VM's name or its VMM's pid. Without one, every VM.
    pub vm: Option<String>,
    /// The file.
    pub path: PathBuf,
}

impl FromStr for GuestSymbols {
    type Err = Infallible;

    /// Reads `[VM=]FILE`. A file that exists may have `=` in its name.
    fn from_str(text: &str) -> Result<Self, Infallible> {
        let named = text.split_once('=').filter(|_| !Path::new(text).exists());
        Ok(Self {
            vm: named.map(|(vm, _)| vm.into()),
            path: named.map_or(text, |(_, path)| path).into(),
        })
    }
}
