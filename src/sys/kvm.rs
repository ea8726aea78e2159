// SPDX-License-Identifier: GPL-2.0

//! How this kernel runs guests, and whether an overflow interrupted one.

use super::{c, interrupted::Interrupted};
use crate::arch::sysreg::Timer;

/// How this kernel can run guests.
#[derive(Clone, Copy)]
pub(crate) struct Hypervisor {
    pub(crate) el2: bool,
    pub(crate) vhe: bool,
    pub(crate) pkvm: bool,
    pub(crate) can_run_guests: bool,
    /// False only where we know that no hypervisor above us traps the PMU's registers.
    pub(crate) may_be_guest: bool,
    /// Zero where the host cannot know a VMID.
    pub(crate) vmid_bits: u32,
}

pub(crate) fn hypervisor() -> Hypervisor {
    // SAFETY: The CPU features are final before any module loads.
    let found = unsafe { c::pmi_hypervisor() };
    let can_run_guests = cfg!(CONFIG_KVM) && found.el2;
    let known = can_run_guests && !found.pkvm;
    Hypervisor {
        el2: found.el2,
        vhe: found.vhe,
        pkvm: found.pkvm,
        can_run_guests,
        may_be_guest: !found.vhe || found.under_kvm,
        vmid_bits: if known { found.vmid_bits } else { 0 },
    }
}

/// The address of the interrupted task's preempt notifier. A thread has one while its vCPU is
/// loaded, and otherwise this is zero.
#[cfg(CONFIG_KVM)]
#[inline(always)]
fn notifier(at: &Interrupted<'_>) -> u64 {
    use super::field::Field;

    const NOTIFIER: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_NOTIFIER);
    at.get(&NOTIFIER)
}

#[cfg(not(CONFIG_KVM))]
fn notifier(_: &Interrupted<'_>) -> u64 {
    0
}

/// Whether the interrupted task may be running a guest, or working for one.
#[inline(always)]
pub(crate) fn has_vcpu_loaded(at: &Interrupted<'_>) -> bool {
    notifier(at) != 0
}

/// A count that runs with the host's clock just now.
///
/// Without VHE, a loaded vCPU's offset also shifts the host's virtual count. The physical one is
/// not for every case, as a hypervisor above us may trap it.
pub(crate) fn host_timer(at: &Interrupted<'_>) -> Timer {
    if has_vcpu_loaded(at) {
        Timer::Physical
    } else {
        Timer::Virtual
    }
}

/// The vCPU that the interrupted task has loaded on this CPU, if that task is in KVM's run loop.
#[cfg(CONFIG_KVM)]
pub(super) fn running_vcpu(at: &Interrupted<'_>) -> Option<*mut c::kvm_vcpu> {
    use super::{cpu, field::Field, interrupted::peek_kernel};

    const THREAD_PID: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_THREAD_PID);
    const CPU: Field<c::kvm_vcpu, u32> = Field::new(c::PMI_VCPU_CPU);

    // SAFETY: It only reads the preemption count.
    if !at.runs_vcpu() || !unsafe { c::pmi_interrupted_a_task() } {
        return None;
    }

    // `kvm_get_running_vcpu` is not exported, but a loaded vCPU embeds its thread's preempt
    // notifier. Somebody else's notifier would not have this thread's pid beside it.
    let vcpu = notifier(at).checked_sub(c::PMI_VCPU_NOTIFIER_AT.into())?;
    // SAFETY: The address is a few pages at most from the notifier, which is in ordinary memory.
    // A device's registers are mapped apart from that, behind guard pages.
    let pid = unsafe { peek_kernel(vcpu.wrapping_add(c::PMI_VCPU_PID_AT.into())) }?;
    if pid != at.get(&THREAD_PID) {
        return None;
    }
    let vcpu = vcpu as *mut c::kvm_vcpu;
    // SAFETY: This is the vCPU that the interrupted task has loaded, which keeps it alive.
    (unsafe { CPU.get_once(vcpu) } == cpu::this()).then_some(vcpu)
}

#[cfg(not(CONFIG_KVM))]
pub(super) fn running_vcpu(_: &Interrupted<'_>) -> Option<*mut c::kvm_vcpu> {
    None
}
