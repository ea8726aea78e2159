// SPDX-License-Identifier: GPL-2.0

//! Where an overflow landed: in the host, or in a guest.

use super::{
    period::Overflow,
    twin::{self, Owner},
};
use crate::{
    abi::*,
    arch::pstate::Pstate,
    stream::{config::MAX_EVENTS, mode::Mode, plan::Plan},
    sys::{guest::Vcpu, interrupted::Interrupted, perf::Loaded},
};

pub(super) struct Place {
    pub(super) pc: u64,
    pub(super) mode: Mode,
    pub(super) vmid: u16,
    /// Sample flags.
    pub(super) flags: u32,
}

impl Place {
    pub(super) fn of(
        at: &Interrupted<'_>,
        plan: &Plan,
        index: usize,
        event: &mut Loaded<'_>,
        overflow: &Overflow,
    ) -> Self {
        let pstate = at.registers.pstate();
        let host = || {
            Self::new(
                at.registers.pc(),
                pstate,
                Mode::new(false, pstate.is_user()),
                0,
            )
        };
        // An overflow in a guest makes it exit, and is then taken in KVM's run loop. An event that
        // leaves guests out must have overflowed in that loop itself.
        let exclusions = plan.config.events[index % MAX_EVENTS].flags;
        let may_be_guest = at.runs_vcpu() && exclusions & PMI_EVENT_EXCLUDE_GUEST == 0;
        let Some(vcpu) = may_be_guest.then(|| Vcpu::interrupted(at)).flatten() else {
            return host();
        };
        let start = vcpu.start();
        let mode = match twin::owner(&plan.config, index, event, overflow.fresh) {
            Owner::Guest => Mode::new(true, start.pstate.is_user()),
            Owner::Unknown => Mode::GuestOrEntry,
            Owner::Host => return host(),
        };
        let vmid = (vcpu.vmid() & plan.vmid_mask) as u16;
        Self::new(start.pc, start.pstate, mode, vmid)
    }

    fn new(pc: u64, pstate: Pstate, mode: Mode, vmid: u16) -> Self {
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
}
