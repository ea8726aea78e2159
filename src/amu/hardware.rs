// SPDX-License-Identifier: GPL-2.0

//! Reads every CPU's activity monitors at one moment.

use super::registers::{self, Register, Registers};
use crate::{
    abi::pmi_amu_cpu,
    arch::sysreg::{self, mrs},
    sys::{cpu, errno, parameters, time},
};
use kernel::prelude::*;

/// Whether the module was loaded with `amu=1`.
pub(crate) fn is_allowed() -> bool {
    parameters::given().amu
}

/// This CPU's registers.
///
/// # Invariants
///
/// We stay on the CPU, the user has allowed AMU accesses, and only [`registers::read`] is given this,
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
        // SAFETY: `registers::read` asks only for registers that this CPU has. Reading one changes nothing.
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
pub(super) fn read_all() -> Result<KVVec<Option<pmi_amu_cpu>>> {
    if !is_allowed() {
        return Err(errno::not_supported());
    }
    cpu::interrupt_all(|here| {
        // INVARIANT: Interrupts are masked, and the parameter was checked above.
        let reading = registers::read(&ThisCpu(()));
        pmi_amu_cpu {
            cpu: here.cpu(),
            time: time::monotonic_ns(),
            ..reading
        }
    })
}
