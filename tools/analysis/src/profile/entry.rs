// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a profile is made of: stacks of addresses, and who ran them.

use pmi_processes::{MappingId, NameId, ProcessId};
use pmi_recording::State;

use super::operations::Operations;
use crate::symbols::kernel::KernelId;

/// A sample's mode, or that of guest work that no sample saw.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Mode {
    User,
    Kernel,
    GuestUser,
    GuestKernel,
    GuestOrEntry,
    Guest,
}

impl Mode {
    pub fn name(self) -> &'static str {
        use pmi_recording::Mode as Sampled;
        match self {
            Self::User => Sampled::User.name(),
            Self::Kernel => Sampled::Kernel.name(),
            Self::GuestUser => Sampled::GuestUser.name(),
            Self::GuestKernel => Sampled::GuestKernel.name(),
            Self::GuestOrEntry => Sampled::GuestOrEntry.name(),
            Self::Guest => "guest",
        }
    }

    pub fn is_guest(self) -> bool {
        !matches!(self, Self::User | Self::Kernel)
    }
}

impl From<pmi_recording::Mode> for Mode {
    fn from(mode: pmi_recording::Mode) -> Self {
        match mode {
            pmi_recording::Mode::User => Self::User,
            pmi_recording::Mode::Kernel => Self::Kernel,
            pmi_recording::Mode::GuestUser => Self::GuestUser,
            pmi_recording::Mode::GuestKernel => Self::GuestKernel,
            pmi_recording::Mode::GuestOrEntry => Self::GuestOrEntry,
        }
    }
}

/// A kernel or a process in a guest.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct SpaceId(pub u32);

/// What a guest was running.
#[derive(Clone, Copy)]
pub(crate) struct GuestTask {
    /// The process whose page tables were loaded.
    pub space: SpaceId,
    pub thread: Option<u32>,
    /// Whether the stack reaches that process's own code.
    pub has_user_code: bool,
}

/// The code that an address belongs to.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Place {
    Mapped(MappingId),
    Unmapped,
    Kernel(Option<KernelId>),
    Guest(SpaceId),
    /// The host's code around a guest, where interrupts are masked and so no sample lands.
    WorldSwitch,
    /// A guest that was counted, but never sampled.
    UnsampledGuest,
    /// A guest or the host's code around it, which only a spare counter tells apart.
    GuestOrEntry,
    /// Stands for the callers that a stack lacks because it was cut.
    Truncated,
    /// Wherever a thread left its CPU, if that was not seen.
    NoStack,
    /// Wherever a thread ran for the time that its samples do not cover.
    NotSampled,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Location {
    pub place: Place,
    pub address: u64,
}

/// Who ran a sample, and where: everything about it but its stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    pub event: u8,
    pub mode: Mode,
    pub state: State,
    pub cpu: u16,
    pub process: ProcessId,
    pub tid: u32,
    pub comm: NameId,
    pub cgroup: Option<u32>,
    pub vmid: Option<u16>,
}

/// The link register of code that was interrupted, which may or may not be its caller.
pub(crate) struct Link {
    /// The index of that code in the stack.
    pub callee: usize,
    /// The call that the register points past.
    pub call: Location,
}

pub(crate) struct Window {
    pub opened_at: Location,
    /// Summed over the entry's samples: the sampled event, and then each companion.
    pub counts: Vec<u64>,
}

/// The samples that differ only in their times and counts.
pub(crate) struct Entry {
    pub context: Context,
    /// Innermost first, and never empty. Callers are at their call, not after it.
    pub stack: Box<[Location]>,
    /// [`Profile::stack`](super::Profile::stack) adds those that are callers.
    pub links: Box<[Link]>,
    pub samples: u64,
    /// The sum of their periods.
    pub sampled: u64,
    /// The same, after the split between host and guests has been corrected.
    pub weight: u64,
    pub window: Option<Box<Window>>,
    pub guest: Option<GuestTask>,
    /// From SPE, as is the data address.
    pub operations: Option<Box<Operations>>,
    pub data: Option<u64>,
    /// How much of `sampled` the guest-only counter counted.
    pub in_guests: u64,
    /// If it counted any: who had the CPU at the sample before.
    pub predecessor: Option<ProcessId>,
}

/// One sample of the timeline.
pub(crate) struct Tick {
    pub time: u64,
    pub entry: u32,
    pub period: u64,
}

impl Entry {
    pub fn new(context: Context, stack: Box<[Location]>) -> Self {
        Self {
            context,
            stack,
            links: Box::default(),
            samples: 0,
            sampled: 0,
            weight: 0,
            window: None,
            guest: None,
            operations: None,
            data: None,
            in_guests: 0,
            predecessor: None,
        }
    }
}
