// SPDX-License-Identifier: GPL-2.0

//! The registers and the memory of the guest that an overflow interrupted. Nothing here waits.

use super::{c, field::Field, interrupted::Interrupted, kvm};
use crate::{
    abi::{PMI_GUEST_BUSY, PMI_GUEST_ODD, PMI_GUEST_SHUT},
    arch::{frames::Start, pstate::Pstate, sysreg::mrs},
    guest::{
        space::{Physical, Space, System},
        tables::{Tables, Width},
    },
};
use core::marker::PhantomData;
use kernel::page::PAGE_SIZE;

type Register = Field<c::kvm_vcpu, u64>;

const PC: Register = Field::new(c::PMI_VCPU_PC);
const PSTATE: Register = Field::new(c::PMI_VCPU_PSTATE);
const FP: Register = Field::new(c::PMI_VCPU_FP);
const LR: Register = Field::new(c::PMI_VCPU_LR);
const SCTLR: Register = Field::new(c::PMI_VCPU_SCTLR);
const TCR: Register = Field::new(c::PMI_VCPU_TCR);
const TTBR0: Register = Field::new(c::PMI_VCPU_TTBR0);
const TTBR1: Register = Field::new(c::PMI_VCPU_TTBR1);
const VBAR: Register = Field::new(c::PMI_VCPU_VBAR);
const CONTEXTIDR: Register = Field::new(c::PMI_VCPU_CONTEXTIDR);

/// A vCPU at its last exit.
///
/// # Invariants
///
/// For `'a`, the interrupted task has `raw` loaded on this CPU, and is in KVM's run loop.
pub(crate) struct Vcpu<'a> {
    raw: *mut c::kvm_vcpu,
    task: PhantomData<&'a ()>,
}

impl<'a> Vcpu<'a> {
    /// The vCPU whose exit let the interrupt in, if there is one.
    pub(crate) fn interrupted(at: &Interrupted<'a>) -> Option<Self> {
        kvm::running_vcpu(at).map(|raw| Self {
            raw,
            task: PhantomData,
        })
    }

    fn get(&self, register: &Register) -> u64 {
        // SAFETY: A loaded vCPU is live. Only its task writes its registers, and cannot run now.
        unsafe { register.get(self.raw) }
    }

    pub(crate) fn start(&self) -> Start {
        Start {
            pc: self.get(&PC),
            pstate: Pstate(self.get(&PSTATE)),
            frame_pointer: self.get(&FP),
            link: self.get(&LR),
        }
    }

    /// With KVM's generation in the high bits; zero if it has none.
    pub(crate) fn vmid(&self) -> u64 {
        // SAFETY: A loaded vCPU pins its MMU.
        unsafe { c::pmi_vcpu_vmid(self.raw) }
    }

    /// All zero where the host cannot know them.
    pub(crate) fn system_registers(&self) -> System {
        // SAFETY: The vCPU is live.
        let facts = unsafe { c::pmi_vcpu_facts(self.raw) };
        if facts.pkvm || facts.nested {
            return System::default();
        }
        if !facts.vhe {
            return System {
                sctlr: self.get(&SCTLR),
                tcr: self.get(&TCR),
                ttbr0: self.get(&TTBR0),
                ttbr1: self.get(&TTBR1),
                vbar: self.get(&VBAR),
                contextidr: self.get(&CONTEXTIDR),
            };
        }
        // SAFETY: A kernel with VHE runs at EL2, where these `*_EL12` names exist. It leaves a
        // loaded vCPU's values in them, and the copies in memory are stale.
        unsafe {
            System {
                sctlr: mrs!("S3_5_C1_C0_0"),
                tcr: mrs!("S3_5_C2_C0_2"),
                ttbr0: mrs!("S3_5_C2_C0_0"),
                ttbr1: mrs!("S3_5_C2_C0_1"),
                vbar: mrs!("S3_5_C12_C0_0"),
                contextidr: mrs!("S3_5_C13_C0_1"),
            }
        }
    }

    /// Lends `read` the guest's memory, or returns the `PMI_GUEST_*` number of what prevents it.
    #[inline(always)]
    pub(crate) fn with_memory(
        &self,
        system: System,
        read: impl FnOnce(&mut Space<'_, Pinned>),
    ) -> Result<(), u32> {
        // SAFETY: The vCPU is live.
        let facts = unsafe { c::pmi_vcpu_facts(self.raw) };
        if facts.pkvm || !facts.can_pin {
            return Err(PMI_GUEST_SHUT);
        }
        if facts.nested || system.is_big_endian() || self.start().pstate.is_aarch32() {
            return Err(PMI_GUEST_ODD);
        }
        // SAFETY: The vCPU is live.
        let found = unsafe { c::pmi_pin_guest(self.raw) };
        if !found.pinned {
            return Err(PMI_GUEST_BUSY);
        }
        let memory = Pinned(self.raw);
        let stage_2 = Tables {
            root: found.root,
            input_bits: found.input_bits,
            page_bits: PAGE_SIZE.ilog2(),
            levels: 4i32.wrapping_sub(found.start_level) as u32,
            width: match PAGE_SIZE {
                0x10000 => Width::Lpa,
                _ if found.lpa2 => Width::Lpa2,
                _ => Width::Narrow,
            },
        };
        // SAFETY: These are the tables that KVM showed under the lock, which `memory` holds. KVM
        // frees a table only under the write lock, or after an RCU grace period, which cannot end
        // during an interrupt.
        read(&mut unsafe { Space::new(&memory, stage_2, system) });
        Ok(())
    }
}

/// The host's memory, while a VM can lose none of it.
///
/// # Invariants
///
/// It holds the read side of the MMU lock of this vCPU's VM.
pub(crate) struct Pinned(*mut c::kvm_vcpu);

impl Physical for Pinned {
    #[inline(always)]
    fn is_ram(&self, address: u64) -> bool {
        // SAFETY: It only searches the kernel's list of memory, and takes no lock.
        unsafe { c::pmi_is_ram(address) }
    }

    #[inline(always)]
    unsafe fn word(&self, address: u64) -> Option<u64> {
        // SAFETY: The caller gives an address in RAM, where a load has no effect. The shim catches
        // the fault if the kernel has taken the page out of its linear map.
        let loaded = unsafe { c::pmi_peek_physical(address) };
        loaded.read.then_some(loaded.word)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: We hold the lock, and the vCPU outlives the call that made this.
        unsafe { c::pmi_unpin_guest(self.0) }
    }
}
