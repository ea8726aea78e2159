// SPDX-License-Identifier: GPL-2.0

//! Reads every CPU's activity monitors at one moment.

use super::{c, cpu};
use crate::{
    abi::pmi_amu_cpu,
    arch::{
        amu::{self, Register, Registers},
        sysreg::{self, mrs},
    },
};
use kernel::prelude::*;

/// Whether the module was loaded with `amu=1`.
pub(crate) fn is_allowed() -> bool {
    // SAFETY: The parameter is read-only, so the loader wrote it last, before `init`.
    unsafe { c::pmi_param_amu }
}

/// This CPU's registers.
///
/// # Invariants
///
/// We stay on the CPU, the user has allowed AMU accesses, and only [`amu::read`] is given this,
/// which asks for no register that the CPU lacks.
struct ThisCpu(());

/// Reads register `$n` of an array that fills one `CRm` after another, eight to each.
macro_rules! numbered {
    ($n:expr, $($crm:literal)+) => {
        match ($n / 8, $n % 8) {
            $((row, column) if row == $crm % 2 => numbered!(@row column, $crm, 0 1 2 3 4 5 6 7),)+
            _ => 0,
        }
    };
    (@row $column:ident, $crm:literal, $($op2:literal)+) => {
        match $column {
            $($op2 => mrs!("S3_3_C13_C", $crm, "_", $op2),)+
            _ => 0,
        }
    };
}

impl Registers for ThisCpu {
    fn id_aa64pfr0(&self) -> u64 {
        sysreg::identity().pfr0
    }

    fn midr(&self) -> u64 {
        sysreg::identity().midr
    }

    fn read(&self, register: Register) -> u64 {
        // SAFETY: By the invariants, the register exists. Reading one changes nothing.
        unsafe {
            match register {
                Register::Amcr => mrs!("S3_3_C13_C2_0"),
                Register::Amcfgr => mrs!("S3_3_C13_C2_1"),
                Register::Amcgcr => mrs!("S3_3_C13_C2_2"),
                Register::Amcntenset0 => mrs!("S3_3_C13_C2_5"),
                Register::Amcg1idr => mrs!("S3_3_C13_C2_6"),
                Register::Amcntenset1 => mrs!("S3_3_C13_C3_1"),
                Register::Amevcntr0(n) => numbered!(@row n, 4, 0 1 2 3),
                Register::Amevtyper0(n) => numbered!(@row n, 6, 0 1 2 3),
                Register::Amevcntr1(n) => numbered!(n, 12 13),
                Register::Amevtyper1(n) => numbered!(n, 14 15),
            }
        }
    }
}

/// An entry for each possible CPU, which is filled if that CPU is online. One broadcast reaches
/// them all, so the readings differ only by how soon each takes the interrupt.
pub(crate) fn read_all() -> Result<KVVec<Option<pmi_amu_cpu>>> {
    /// # Safety
    ///
    /// `entries` must have one entry for each possible CPU, which nobody else uses meanwhile.
    unsafe extern "C" fn read_here(entries: *mut c_void) {
        let cpu = cpu::this();
        // INVARIANT: Interrupts are masked, and `read_all` has checked the parameter.
        let reading = amu::read(&ThisCpu(()));
        let time = super::monotonic_ns();
        let reading = Some(pmi_amu_cpu {
            cpu,
            time,
            ..reading
        });
        // SAFETY: By the caller's promise, and no other CPU has our number.
        unsafe { *entries.cast::<Option<pmi_amu_cpu>>().add(cpu as usize) = reading };
    }

    if !is_allowed() {
        return Err(super::errno::not_supported());
    }
    let mut entries = KVVec::<Option<pmi_amu_cpu>>::from_elem(
        None,
        kernel::cpu::nr_cpu_ids() as usize,
        GFP_KERNEL,
    )?;
    // SAFETY: There is an entry for each possible CPU, and the call waits for all of them.
    unsafe { c::pmi_on_each_cpu(Some(read_here), entries.as_mut_ptr().cast()) };
    Ok(entries)
}
