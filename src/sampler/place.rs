// SPDX-License-Identifier: GPL-2.0

//! Where an overflow landed: in the host, or in a guest.

use crate::{
    abi::*,
    sys::{interrupted::Interrupted, kvm},
};

pub(super) struct Place {
    pub(super) pc: u64,
    pub(super) mode: u32,
    pub(super) vmid: u16,
    /// Sample flags.
    pub(super) flags: u32,
}

impl Place {
    /// `exclusions` are the event's flags.
    pub(super) fn of(at: &Interrupted, exclusions: u32, vmid_mask: u64) -> Self {
        // An overflow in a guest makes it exit, and is then taken in KVM's run loop. An event that
        // leaves guests out must have overflowed in that loop itself.
        let may_be_guest = at.runs_vcpu() && exclusions & PMI_EVENT_EXCLUDE_GUEST == 0;
        let vcpu = may_be_guest.then(|| kvm::interrupted_vcpu(at)).flatten();
        let (pc, pstate, vmid) = match &vcpu {
            Some(vcpu) => (vcpu.pc, vcpu.pstate, (vcpu.vmid & vmid_mask) as u16),
            None => (at.registers.pc(), at.registers.pstate(), 0),
        };
        let mode = match (vcpu.is_some(), pstate.is_user()) {
            (false, true) => PMI_MODE_USER,
            (false, false) => PMI_MODE_KERNEL,
            (true, true) => PMI_MODE_GUEST_USER,
            (true, false) => PMI_MODE_GUEST_KERNEL,
        };
        // KVM never gives a guest VMID 0.
        let known = if vmid != 0 { PMI_SAMPLE_VMID } else { 0 };
        let width = if pstate.is_aarch32() {
            PMI_SAMPLE_AARCH32
        } else {
            0
        };
        Self {
            pc,
            mode,
            vmid,
            flags: known | width,
        }
    }

    pub(super) fn is_guest(&self) -> bool {
        matches!(self.mode, PMI_MODE_GUEST_USER | PMI_MODE_GUEST_KERNEL)
    }

    /// Whether an event with `exclusions` counts here.
    pub(super) fn is_counted(&self, exclusions: u32) -> bool {
        let here = match self.mode {
            PMI_MODE_USER => PMI_EVENT_EXCLUDE_HOST | PMI_EVENT_EXCLUDE_USER,
            PMI_MODE_KERNEL => PMI_EVENT_EXCLUDE_HOST | PMI_EVENT_EXCLUDE_KERNEL,
            PMI_MODE_GUEST_USER => PMI_EVENT_EXCLUDE_GUEST | PMI_EVENT_EXCLUDE_USER,
            _ => PMI_EVENT_EXCLUDE_GUEST | PMI_EVENT_EXCLUDE_KERNEL,
        };
        exclusions & here == 0
    }
}
