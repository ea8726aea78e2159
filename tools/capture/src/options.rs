// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whom a session follows, and what it keeps besides samples.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use pmi_recording::{Bytes, Function};
use pmi_unwind::Rules;

/// Whose samples a session takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// Every task.
    Everything,
    /// A held command, from its exec on, with its children.
    Command(u32),
    /// Running processes, with their threads and future children.
    Processes(Vec<u32>),
}

impl From<&pmi_client::Config> for Target {
    fn from(config: &pmi_client::Config) -> Self {
        match config.pids[..] {
            [] => Self::Everything,
            [pid] if config.on_exec => Self::Command(pid),
            _ => Self::Processes(config.pids.clone()),
        }
    }
}

/// Which sampled files are copied whole. The vDSO always is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SaveBinaries {
    /// No other.
    None,
    /// Those that their path does not lead to: containers' files and deleted ones.
    #[default]
    Foreign,
    /// All.
    All,
}

/// Lists the functions of an open ELF file, which a process knows by that path.
pub type ListFunctions = fn(&File, &Path) -> Vec<Function>;

/// Reads the unwind rules of an ELF file.
pub type ReadRules = fn(Bytes) -> Option<Rules>;

/// What a session does besides sampling. The default suits a live view.
#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Which sampled files go to the sink.
    pub save_binaries: SaveBinaries,
    /// Give the sink the sampled functions of the other files.
    pub list_functions: Option<ListFunctions>,
    /// For sources that copy the user's stack. Without it, those are walked by frame pointers.
    pub read_rules: Option<ReadRules>,
    /// Give the sink only the sampled parts of the kernel's symbols, piece by piece.
    pub trim_kernel_symbols: bool,
    /// Keep no sample from this long after the start.
    pub delay: Duration,
    /// For a rotation, the number of its first file.
    pub first_part: Option<u32>,
}
