// SPDX-License-Identifier: GPL-2.0

//! What an overflow interrupted. Everything here is safe in an NMI, and nothing faults.

use super::{c, cpu, field::Field};
use crate::arch::{pstate::Pstate, sysreg};
use core::ops::Range;

const FP: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_FP);
const X0: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_X0);
const SP: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_SP);
const PC: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_PC);
const PSTATE: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_PSTATE);

const FLAGS: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_FLAGS);
const TID: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_TID);
pub(super) const PID: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_PID);
const STACK: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_STACK);
const MM: Field<c::task_struct, usize> = Field::new(c::PMI_TASK_MM);
const SLEEPS: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_SLEEPS);
const PREEMPTIONS: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_PREEMPTIONS);

const STACK_SIZE: u64 = c::PMI_STACK_SIZE as u64;

/// The registers that an exception saved.
///
/// # Invariants
///
/// They are on a stack of this CPU, above the running handler.
#[derive(Clone, Copy)]
pub(crate) struct Registers(*mut c::pt_regs);

impl Registers {
    #[inline(always)]
    fn get(self, field: &Field<c::pt_regs, u64>) -> u64 {
        // SAFETY: By the invariant they are live, and their owner cannot run meanwhile.
        unsafe { field.get(self.0) }
    }

    #[inline(always)]
    pub(crate) fn pc(self) -> u64 {
        self.get(&PC)
    }

    #[inline(always)]
    pub(crate) fn pstate(self) -> Pstate {
        Pstate(self.get(&PSTATE))
    }

    pub(crate) fn frame_pointer(self) -> u64 {
        self.get(&FP)
    }

    /// General register `number`. The last one is the zero register.
    pub(crate) fn x(self, number: u32) -> u64 {
        if number >= 31 {
            return 0;
        }
        // SAFETY: As in `get`, and the array has 31 registers.
        unsafe { X0.of(self.0).add(number as usize).read() }
    }
}

/// Equal in two samples only if the task was on the CPU all the time between them.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Tenure(u32, u64);

/// The task and the registers under the running overflow handler.
pub(crate) struct Interrupted {
    task: *mut c::task_struct,
    pub(crate) registers: Registers,
}

impl Interrupted {
    /// # Safety
    ///
    /// The caller must be an interrupt handler, and drop the result before it returns.
    #[inline(always)]
    pub(crate) unsafe fn now() -> Self {
        // SAFETY: We run on this CPU, and the entry code has pointed its variable at the registers.
        let registers = unsafe { cpu::per_cpu(&raw mut c::__irq_regs, cpu::this()).read() };
        // SAFETY: The caller's promise, and these are the handler's registers.
        unsafe { Self::with(registers) }
    }

    /// # Safety
    ///
    /// As for [`Self::now`], and `registers` must be those that the interrupt saved.
    #[inline(always)]
    pub(crate) unsafe fn with(registers: *mut c::pt_regs) -> Self {
        Self {
            task: sysreg::current_task().cast(),
            registers: Registers(registers),
        }
    }

    #[inline(always)]
    pub(super) fn task(&self) -> *mut c::task_struct {
        self.task
    }

    #[inline(always)]
    pub(super) fn get<T: Copy>(&self, field: &Field<c::task_struct, T>) -> T {
        // SAFETY: The current task is live.
        unsafe { field.get_once(self.task) }
    }

    /// The process and thread ids in the initial namespace.
    #[inline(always)]
    pub(crate) fn ids(&self) -> (u32, u32) {
        // SAFETY: The current task is live, and its ids change only in its own `exec`.
        unsafe { (PID.get(self.task), TID.get(self.task)) }
    }

    pub(crate) fn tenure(&self) -> Tenure {
        let switches = self.get(&SLEEPS).wrapping_add(self.get(&PREEMPTIONS));
        Tenure(self.get(&TID), switches)
    }

    /// Whether the task is between entering a guest and accounting for the exit.
    #[inline(always)]
    pub(crate) fn runs_vcpu(&self) -> bool {
        self.get(&FLAGS) & c::PF_VCPU != 0
    }

    /// The registers with which the task left user space, if it has one.
    pub(crate) fn user_registers(&self) -> Option<Registers> {
        if self.registers.pstate().is_user() {
            return Some(self.registers);
        }
        let workers = c::PF_KTHREAD | c::PF_USER_WORKER;
        if self.get(&FLAGS) & workers != 0 || self.get(&MM) == 0 {
            return None;
        }
        // INVARIANT: This is `task_pt_regs`: they are at the top of the task's stack.
        let top = self.task_stack().end;
        Some(Registers(
            top.wrapping_sub(c::PMI_REGS_SIZE.into()) as *mut _
        ))
    }

    fn task_stack(&self) -> Range<u64> {
        let base = self.get(&STACK);
        base..base.wrapping_add(STACK_SIZE)
    }

    /// The kernel stack that was in use, which may be the interrupt stack, then the task's.
    pub(crate) fn kernel_stacks(&self) -> [Range<u64>; 2] {
        let sp = self.registers.get(&SP);
        [
            sp..(sp | (STACK_SIZE - 1)).wrapping_add(1),
            self.task_stack(),
        ]
    }

    /// The PC and frame pointer of the exception whose entry code made the frame record `record`.
    pub(crate) fn exception_at(&self, record: u64) -> Option<(u64, u64)> {
        let registers = record.wrapping_sub(c::PMI_REGS_FRAME_AT.into()) as *mut c::pt_regs;
        let peek = |field: &Field<_, u64>| self.peek_kernel(field.of(registers) as u64);
        Some((peek(&PC)?, peek(&FP)?))
    }

    /// Two words of the task's memory, if they are resident.
    #[inline]
    pub(crate) fn peek_user(&self, address: u64) -> Option<[u64; 2]> {
        let mut pair = [0; 2];
        // SAFETY: The shim checks `address`, catches faults, and writes two words.
        unsafe { c::pmi_peek_user(address, pair.as_mut_ptr()) }.then_some(pair)
    }

    /// A word of the kernel's memory, if it is mapped. `address` must not be a device's.
    #[inline]
    pub(crate) fn peek_kernel(&self, address: u64) -> Option<u64> {
        let mut word = 0;
        // SAFETY: The shim catches faults, and writes one word.
        unsafe { c::pmi_peek_kernel(address, &mut word) }.then_some(word)
    }
}
