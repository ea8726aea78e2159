// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads one CPU's activity monitors, touching only the registers that this CPU has.
//!
//! Any other AMU register is undefined, and reading it would be an oops. Nothing here writes:
//! the counters belong to the firmware.

use crate::abi::{pmi_amu_cpu, PMI_AMU_GROUP0_COUNTERS, PMI_AMU_GROUP1_COUNTERS};

/// An AMU register. Counters are numbered within their group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Register {
    Amcr,
    Amcfgr,
    Amcgcr,
    Amcg1idr,
    Amcntenset0,
    Amcntenset1,
    Amevcntr0(u32),
    Amevcntr1(u32),
    Amevtyper0(u32),
    Amevtyper1(u32),
}

/// The system registers of the CPU that we are on, and stay on.
pub(crate) trait Registers {
    fn id_aa64pfr0(&self) -> u64;
    fn midr(&self) -> u64;
    fn read(&self, register: Register) -> u64;
}

const V1P1: u32 = 2;
const CORE_CYCLES: u32 = 1 << 0;
const CONSTANT_CYCLES: u32 = 1 << 1;

/// Arm's cores with a counter that counts wrongly: part, last affected `0xRP` revision, counter.
const ERRATA: [(u32, u32, u32); 8] = [
    (0xd46, 0x11, CONSTANT_CYCLES), // Cortex-A510
    (0xd4d, 0x13, CORE_CYCLES),     // Cortex-A715
    (0xd81, 0x01, CORE_CYCLES),     // Cortex-A720
    (0xd81, 0x02, CONSTANT_CYCLES), // Cortex-A720
    (0xd87, 0x02, CONSTANT_CYCLES), // Cortex-A725
    (0xd89, 0x01, CONSTANT_CYCLES), // Cortex-A720AE
    (0xd8b, 0x13, CONSTANT_CYCLES), // C1-Pro
    (0xd8e, 0x01, CONSTANT_CYCLES), // Neoverse N3
];

const fn field(value: u64, shift: u32, width: u32) -> u32 {
    ((value >> shift) & ((1 << width) - 1)) as u32
}

fn broken_counters(midr: u64) -> u32 {
    let revision = (field(midr, 20, 4) << 4) | field(midr, 0, 4);
    let is_arm = field(midr, 24, 8) == 0x41;
    ERRATA
        .iter()
        .filter(|&&(part, last, _)| is_arm && part == field(midr, 4, 12) && revision <= last)
        .fold(0, |all, &(_, _, counter)| all | counter)
}

/// A mask of the first `count` counters, in a group that has room for `most`.
fn first(count: u32, most: u32) -> u32 {
    (1 << count.min(most)) - 1
}

/// Reads everything but `cpu` and `time`. Without an AMU, the result is all zero.
pub(crate) fn read(registers: &impl Registers) -> pmi_amu_cpu {
    let mut amu = pmi_amu_cpu {
        version: field(registers.id_aa64pfr0(), 44, 4),
        ..Default::default()
    };
    if amu.version == 0 {
        return amu;
    }
    amu.amcr = registers.read(Register::Amcr);
    amu.amcfgr = registers.read(Register::Amcfgr);
    amu.amcgcr = registers.read(Register::Amcgcr);

    let group0 = first(field(amu.amcgcr, 0, 8), PMI_AMU_GROUP0_COUNTERS);
    let mut group1 = first(field(amu.amcgcr, 8, 8), PMI_AMU_GROUP1_COUNTERS);
    if field(amu.amcfgr, 28, 4) == 0 {
        group1 = 0;
    }
    if amu.version >= V1P1 && group1 != 0 {
        group1 &= field(registers.read(Register::Amcg1idr), 0, 16);
    }
    amu.present = group0 | (group1 << PMI_AMU_GROUP0_COUNTERS);
    amu.broken = group0 & broken_counters(registers.midr());
    amu.enabled = group0 & field(registers.read(Register::Amcntenset0), 0, 16);
    if group1 != 0 {
        let enabled = group1 & field(registers.read(Register::Amcntenset1), 0, 16);
        amu.enabled |= enabled << PMI_AMU_GROUP0_COUNTERS;
    }

    // The counts come last and back to back, so that they and the caller's clock are of one moment.
    let present = amu.present;
    for (index, event) in (0u32..).zip(&mut amu.events) {
        if present & (1 << index) != 0 {
            let register = numbered(index, Register::Amevtyper0, Register::Amevtyper1);
            *event = registers.read(register) as u16;
        }
    }
    let readable = present & !amu.broken;
    for (index, count) in (0u32..).zip(&mut amu.counts) {
        if readable & (1 << index) != 0 {
            *count = registers.read(numbered(index, Register::Amevcntr0, Register::Amevcntr1));
        }
    }
    amu
}

/// The register for entry `index` of the arrays, where group 1 follows group 0.
fn numbered(index: u32, group0: fn(u32) -> Register, group1: fn(u32) -> Register) -> Register {
    match index.checked_sub(PMI_AMU_GROUP0_COUNTERS) {
        None => group0(index),
        Some(index) => group1(index),
    }
}
