// SPDX-License-Identifier: MIT OR Apache-2.0

//! A virtual machine of the recording.

use std::rc::Rc;

use pmi_processes::ProcessId;

/// A virtual machine, identified by its VMM's process, since VMIDs are reused, and names need not be unique.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Vm {
    /// From the VMM's command line, or else the VMM's own name.
    pub name: Rc<str>,
    /// Of the VMM.
    pub pid: Option<u32>,
    /// Those that it was seen with, which may be none.
    pub vmids: Vec<u16>,
    pub(crate) process: ProcessId,
}

impl Vm {
    /// Whether `label` is its name or its pid.
    pub(crate) fn is_called(&self, label: &str) -> bool {
        self.name.eq_ignore_ascii_case(label)
            || self.pid.is_some_and(|pid| label.parse() == Ok(pid))
    }
}
