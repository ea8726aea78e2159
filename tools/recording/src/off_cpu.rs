// SPDX-License-Identifier: MIT OR Apache-2.0

//! How a recording says where its threads' time went, on a CPU and off it.

use serde::{Deserialize, Serialize};

/// What a thread is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// It has a CPU.
    #[default]
    Running,
    /// Records of its switches may have been lost.
    Unknown,
    /// It is blocked.
    Asleep,
    /// It could run, but has no CPU.
    Waiting,
}

impl State {
    /// In the order of a switch's counts, which is also their order in time.
    pub const ALL: [Self; 4] = [Self::Running, Self::Unknown, Self::Asleep, Self::Waiting];

    /// `running`, `unknown`, `asleep` or `waiting`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Unknown => "unknown",
            Self::Asleep => "asleep",
            Self::Waiting => "waiting",
        }
    }
}

/// Describes the context switches in a recording by `record --off-cpu`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OffCpu {
    /// The event whose samples account for threads' time. The counts of each are the nanoseconds
    /// in each of [`State::ALL`], up to the sample's time. Its PC and stack are where the thread
    /// left its CPU; a PC of 0 is unknown.
    pub event: usize,
    /// Whether wake-ups were seen. If not, a woken thread is asleep until it runs.
    pub wakeups: bool,
}
