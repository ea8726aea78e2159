// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decodes PMCR_EL0 and the ID registers.

use serde::Serialize;

/// The names of PMCR_EL0's control bits. P and C, bits 1 and 2, always read as zero.
const PMCR_BITS: [(u32, &str); 8] = [
    (0, "E"),
    (3, "D"),
    (4, "X"),
    (5, "DP"),
    (6, "LC"),
    (7, "LP"),
    (9, "FZO"),
    (32, "FZS"),
];
const PMUVER_IMPLEMENTATION_DEFINED: u64 = 0xf;
const PMUVER_V3P9: u64 = 9;

fn nibble(register: u64, lowest_bit: u32) -> u64 {
    (register >> lowest_bit) & 0xf
}

/// PMCR_EL0, the PMU's control register.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pmcr {
    /// The whole register, in hex.
    pub value: String,
    /// The field N: counters other than those for cycles and instructions alone.
    pub event_counters: u32,
    /// The control bits that are set, by Arm's names.
    pub set: Vec<&'static str>,
}

impl Pmcr {
    pub(crate) fn decode(value: u64) -> Self {
        let set = PMCR_BITS.iter().filter(|(bit, _)| value & (1 << bit) != 0);
        Self {
            value: format!("{value:#x}"),
            event_counters: (value >> 11) as u32 & 0x1f,
            set: set.map(|&(_, name)| name).collect(),
        }
    }
}

/// Which optional parts of the architecture a core has. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Features {
    /// The activity monitors.
    pub amu: Option<bool>,
    /// The register that zeroes many counters at once.
    pub pmzr: Option<bool>,
    /// The dedicated instruction counter.
    pub pmicntr: Option<bool>,
    /// The statistical profiling extension.
    pub spe: Option<bool>,
}

impl Features {
    pub(crate) fn decode(dfr0: u64, dfr1: u64, pfr0: u64) -> Self {
        Self {
            amu: Some(nibble(pfr0, 44) != 0),
            pmzr: Some((PMUVER_V3P9..PMUVER_IMPLEMENTATION_DEFINED).contains(&nibble(dfr0, 8))),
            pmicntr: Some(nibble(dfr1, 36) != 0),
            spe: Some(nibble(dfr0, 32) != 0),
        }
    }
}

/// The PMU's version, from ID_AA64DFR0_EL1.
pub(crate) fn pmu_version(dfr0: u64) -> String {
    match nibble(dfr0, 8) {
        0 => "none".into(),
        1 => "PMUv3".into(),
        4 => "PMUv3p1".into(),
        5 => "PMUv3p4".into(),
        6 => "PMUv3p5".into(),
        minor @ 7..=PMUVER_V3P9 => format!("PMUv3p{minor}"),
        PMUVER_IMPLEMENTATION_DEFINED => "implementation-defined".into(),
        other => format!("PMUv3 (PMUVer {other})"),
    }
}

/// A core's name and revision, from MIDR_EL1.
pub(crate) fn core_name(midr: u64) -> String {
    let revision = format!("r{}p{}", nibble(midr, 20), nibble(midr, 0));
    match pmi_events::Core::from_midr(midr) {
        Some(core) => format!("{} {revision}", core.name),
        None => {
            let (implementer, part) = ((midr >> 24) & 0xff, (midr >> 4) & 0xfff);
            format!("implementer {implementer:#04x} part {part:#05x} {revision}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pmcr_gives_its_counters_and_bits() {
        let pmcr = Pmcr::decode(0x1_410b_a2e1);
        assert_eq!(pmcr.event_counters, 20);
        assert_eq!(pmcr.set, ["E", "DP", "LC", "LP", "FZO", "FZS"]);
    }

    /// QEMU has none of these, so only here are they ever present.
    #[test]
    fn each_feature_comes_from_its_own_field() {
        let present = |dfr0, dfr1, pfr0| {
            let found = Features::decode(dfr0, dfr1, pfr0);
            [found.amu, found.pmzr, found.pmicntr, found.spe].map(Option::unwrap)
        };
        assert_eq!(
            present(0x800, 0, 0x2000_0000_0000),
            [true, false, false, false]
        );
        assert_eq!(present(0x900, 0, 0), [false, true, false, false]);
        assert_eq!(
            present(0xf00, 0x10_0000_0000, 0),
            [false, false, true, false]
        );
        assert_eq!(present(0x3_0000_0000, 0, 0), [false, false, false, true]);
    }

    #[test]
    fn versions_skip_the_numbers_that_arm_skipped() {
        let names = [1, 4, 5, 6, 7, 9].map(|version| pmu_version(version << 8));
        assert_eq!(
            names,
            ["PMUv3", "PMUv3p1", "PMUv3p4", "PMUv3p5", "PMUv3p7", "PMUv3p9"]
        );
    }

    #[test]
    fn an_unknown_core_keeps_its_numbers() {
        assert_eq!(core_name(0x414f_d0c1), "neoverse-n1 r4p1");
        assert_eq!(core_name(0x461f_0010), "implementer 0x46 part 0x001 r1p0");
    }
}
