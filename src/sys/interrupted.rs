// SPDX-License-Identifier: GPL-2.0

//! What an overflow interrupted. Everything here is safe in an NMI, and nothing faults.

use super::{c, cpu, field::Field};
use crate::arch::{frames::Start, pstate::Pstate, sysreg};
use core::{marker::PhantomData, mem::MaybeUninit, ops::Range};

const FP: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_FP);
const X0: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_X0);
const SP: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_SP);
const PC: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_PC);
const PSTATE: Field<c::pt_regs, u64> = Field::new(c::PMI_REGS_PSTATE);

const FLAGS: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_FLAGS);
const TID: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_TID);
const PID: Field<c::task_struct, u32> = Field::new(c::PMI_TASK_PID);
const STACK: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_STACK);
const MM: Field<c::task_struct, *mut c::mm_struct> = Field::new(c::PMI_TASK_MM);
const THREAD_POINTER: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_THREAD_POINTER);
const SLEEPS: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_SLEEPS);
const PREEMPTIONS: Field<c::task_struct, u64> = Field::new(c::PMI_TASK_PREEMPTIONS);

const START_STACK: Field<c::mm_struct, u64> = Field::new(c::PMI_MM_START_STACK);

const STACK_SIZE: u64 = c::PMI_STACK_SIZE as u64;

/// The registers that an exception saved.
///
/// # Invariants
///
/// For `'a` they are on a stack of this CPU, above the running handler.
#[derive(Clone, Copy)]
pub(crate) struct Registers<'a>(*mut c::pt_regs, PhantomData<&'a ()>);

impl Registers<'_> {
    #[inline(always)]
    fn get(self, field: &Field<c::pt_regs, u64>) -> u64 {
        // SAFETY: They lie above the handler, and their owner cannot run until that returns.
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

    pub(crate) fn stack_pointer(self) -> u64 {
        self.get(&SP)
    }

    #[inline(always)]
    pub(crate) fn start(self) -> Start {
        Start {
            pc: self.pc(),
            pstate: self.pstate(),
            frame_pointer: self.get(&FP),
            link: self.x(30),
        }
    }

    /// x0 to x30, then the stack pointer and the PC.
    pub(crate) fn general(self) -> [u64; 33] {
        const _: () = assert!(c::PMI_REGS_SP == c::PMI_REGS_X0 + (31 * 8 << 8));
        const _: () = assert!(c::PMI_REGS_PC == c::PMI_REGS_X0 + (32 * 8 << 8));
        // SAFETY: As in `get`, and they lie in that order, as asserted.
        unsafe { X0.of(self.0).cast::<[u64; 33]>().read() }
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
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Tenure(u32, u64);

/// The task and the registers under the running overflow handler.
pub(crate) struct Interrupted<'a> {
    task: *mut c::task_struct,
    pub(crate) registers: Registers<'a>,
}

impl<'a> Interrupted<'a> {
    /// The registers of the interrupt that this CPU serves. Outside one they are null.
    #[inline(always)]
    pub(super) fn current_registers() -> *mut c::pt_regs {
        // SAFETY: The CPU that we run on is possible, and its variable is never freed.
        unsafe { cpu::per_cpu(&raw mut c::__irq_regs, cpu::this()).read() }
    }

    /// # Safety
    ///
    /// `registers` must be those of the interrupt that we serve, and that must last for `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(registers: *mut c::pt_regs) -> Self {
        Self {
            task: sysreg::current_task().cast(),
            registers: Registers(registers, PhantomData),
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

    #[inline(always)]
    pub(crate) fn is_idle(&self) -> bool {
        self.ids().1 == 0
    }

    pub(crate) fn tenure(&self) -> Tenure {
        let switches = self.get(&SLEEPS).wrapping_add(self.get(&PREEMPTIONS));
        Tenure(self.get(&TID), switches)
    }

    /// Whether the task is between entering a guest and accounting for the exit.
    #[inline(always)]
    pub(crate) fn runs_vcpu(&self) -> bool {
        self.get(&FLAGS) & c::PMI_PF_VCPU != 0
    }

    /// The registers with which the task left user space, if it has one.
    pub(crate) fn user_registers(&self) -> Option<Registers<'a>> {
        if self.registers.pstate().is_user() {
            return Some(self.registers);
        }
        if self.get(&FLAGS) & c::PMI_PF_ANY_WORKER != 0 || self.get(&MM).is_null() {
            return None;
        }
        // INVARIANT: This is `task_pt_regs`: they are at the top of the task's stack.
        let top = self.task_stack().end;
        let registers = top.wrapping_sub(c::PMI_REGS_SIZE.into());
        Some(Registers(registers as *mut _, PhantomData))
    }

    fn task_stack(&self) -> Range<u64> {
        let base = self.get(&STACK);
        base..base.wrapping_add(STACK_SIZE)
    }

    /// The stacks on which the interrupted kernel code has its frames.
    pub(crate) fn kernel_stacks(&self) -> KernelStacks<'a> {
        let (sp, task) = (self.registers.get(&SP), self.task_stack());
        let in_use = if self.registers.pstate().is_user() {
            0..0
        } else {
            // This may be the interrupt stack. Each stack is aligned to its size.
            sp..(sp | (STACK_SIZE - 1)).wrapping_add(1)
        };
        KernelStacks([in_use, task], PhantomData)
    }

    /// Lends the task's memory to `read`.
    #[inline(always)]
    pub(crate) fn with_user_memory<T>(&self, read: impl FnOnce(&UserMemory) -> T) -> T {
        // SAFETY: It has no precondition.
        let size = unsafe { c::pmi_user_begin() };
        let result = read(&UserMemory(size.saturating_sub(15)));
        if size != 0 {
            // SAFETY: It pairs with the call above.
            unsafe { c::pmi_user_end() };
        }
        result
    }

    /// Fills `words` from the task's memory, and says whether all of it was resident.
    pub(crate) fn copy_from_user(&self, address: u64, words: &mut [u64]) -> bool {
        // SAFETY: The shim checks `address`, catches faults, and writes no more than `words` has.
        unsafe { c::pmi_copy_from_user(words.as_mut_ptr(), address, size_of_val(words)) }
    }

    /// Addresses that lie above every frame of a stack: the main thread's arguments, and the
    /// thread pointer, which C libraries put at the top of any other thread's.
    pub(crate) fn user_stack_tops(&self) -> [u64; 2] {
        let mm = self.get(&MM);
        // SAFETY: A task holds a reference to its `mm`, and only the task itself changes which.
        let arguments = (!mm.is_null()).then(|| unsafe { START_STACK.get_once(mm) });
        [arguments.unwrap_or(0), self.get(&THREAD_POINTER)]
    }
}

/// The interrupted task's memory.
///
/// # Invariants
///
/// While this exists, 16 bytes at any address below its number are open to `pmi_peek_user`.
pub(crate) struct UserMemory(u64);

impl UserMemory {
    /// Two words, if they are resident. A stack on the heap may have a tag in its addresses.
    #[inline(always)]
    pub(crate) fn peek(&self, address: u64) -> Option<[u64; 2]> {
        let (address, mut pair) = (address << 8 >> 8, MaybeUninit::<[u64; 2]>::uninit());
        // SAFETY: The address is open. The shim catches faults, and writes both words if it has none.
        unsafe {
            (address < self.0 && c::pmi_peek_user(address, pair.as_mut_ptr().cast()))
                .then_some(())?;
            Some(pair.assume_init())
        }
    }
}

/// Reads the kernel's stacks and nothing else, so a wild pointer cannot reach a device's registers.
pub(crate) struct KernelStacks<'a>([Range<u64>; 2], PhantomData<&'a *mut ()>);

impl KernelStacks<'_> {
    #[inline]
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        let is_on_stack = address % 8 == 0 && self.0.iter().any(|stack| stack.contains(&address));
        // SAFETY: A stack is ordinary memory.
        is_on_stack.then(|| unsafe { peek_kernel(address) })?
    }

    /// The PC and frame pointer of the exception whose entry code left the empty frame `record`.
    pub(crate) fn exception_at(&self, record: u64) -> Option<(u64, u64)> {
        /// The word after such a record, for an exception from the kernel. Zero means that this
        /// kernel leaves an ordinary record for those, so an empty one is always the last.
        const FROM_KERNEL: u64 = c::PMI_EXCEPTION_FRAME as u64;

        let kind = self.word(record.wrapping_add(16));
        kind.filter(|&kind| kind != 0 && kind == FROM_KERNEL)?;
        let registers = record.wrapping_sub(c::PMI_REGS_FRAME_AT.into()) as *mut c::pt_regs;
        let word = |field: &Field<_, u64>| self.word(field.of(registers) as u64);
        Some((word(&PC)?, word(&FP)?))
    }
}

/// A word of the kernel's memory, if it is mapped.
///
/// # Safety
///
/// `address` must not be that of a device's register.
#[inline]
pub(super) unsafe fn peek_kernel(address: u64) -> Option<u64> {
    let mut word = 0;
    // SAFETY: The shim catches faults and writes one word, and reading memory has no other effect.
    unsafe { c::pmi_peek_kernel(address, &mut word) }.then_some(word)
}
