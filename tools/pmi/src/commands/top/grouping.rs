// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a row of `pmi top` can be.

use pmi_analysis::report::Key;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Grouping {
    #[value(aliases = ["symbol", "sym"])]
    Function,
    #[value(aliases = ["pid", "comm"])]
    Process,
    Vm,
}

impl Grouping {
    pub fn keys(self) -> &'static [Key] {
        match self {
            Self::Function => &[Key::Dso, Key::Symbol],
            Self::Process => &[Key::Pid, Key::Comm],
            Self::Vm => &[Key::Vm],
        }
    }
}
