// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kinds of code that a sample can be in, and the event flags that exclude each.

use crate::abi::*;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub(crate) enum Mode {
    User = PMI_MODE_USER,
    Kernel = PMI_MODE_KERNEL,
    GuestUser = PMI_MODE_GUEST_USER,
    GuestKernel = PMI_MODE_GUEST_KERNEL,
    /// A guest, or the host's code that enters and leaves it.
    GuestOrEntry = PMI_MODE_GUEST_OR_ENTRY,
}

impl Mode {
    pub(crate) fn new(is_guest: bool, is_user: bool) -> Self {
        match (is_guest, is_user) {
            (false, true) => Self::User,
            (false, false) => Self::Kernel,
            (true, true) => Self::GuestUser,
            (true, false) => Self::GuestKernel,
        }
    }

    /// Whether the sample's PC is a guest's.
    pub(crate) fn is_guest(self) -> bool {
        !matches!(self, Self::User | Self::Kernel)
    }

    /// Whether `event` counts in this mode.
    pub(crate) fn is_counted_by(self, event: &pmi_event) -> bool {
        let exclusions = match self {
            Self::User => PMI_EVENT_EXCLUDE_HOST | PMI_EVENT_EXCLUDE_USER,
            Self::Kernel => PMI_EVENT_EXCLUDE_HOST | PMI_EVENT_EXCLUDE_KERNEL,
            Self::GuestUser => PMI_EVENT_EXCLUDE_GUEST | PMI_EVENT_EXCLUDE_USER,
            Self::GuestKernel => PMI_EVENT_EXCLUDE_GUEST | PMI_EVENT_EXCLUDE_KERNEL,
            Self::GuestOrEntry => PMI_EVENT_EXCLUDE_GUEST,
        };
        event.flags & exclusions == 0
    }
}
