// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading the AMU, against a model that fails where the hardware would fault. QEMU has no AMU.

use crate::amu::registers::{read, Register, Registers};

#[derive(Clone, Debug, Default)]
struct Model {
    version: u64,
    midr: u64,
    amcr: u64,
    /// How many auxiliary counters AMCGCR announces, and which of them exist from v1p1.
    auxiliary: u32,
    implemented: u64,
    enabled: [u64; 2],
    /// The counters of group 0 that must not be believed.
    erratum: u32,
}

impl Model {
    fn has(&self, n: u32) -> bool {
        n < self.auxiliary && (self.version < 2 || self.implemented >> n & 1 != 0)
    }
}

impl Registers for Model {
    fn id_aa64pfr0(&self) -> u64 {
        0xffff_0fff_ffff_ffff | self.version << 44
    }

    fn midr(&self) -> u64 {
        self.midr
    }

    fn read(&self, register: Register) -> u64 {
        use Register::*;
        assert!(self.version != 0, "{register:?} is undefined in {self:?}");
        match register {
            Amcr => self.amcr,
            Amcfgr => u64::from(self.auxiliary > 0) << 28 | 0x3f00 | u64::from(3 + self.auxiliary),
            Amcgcr => u64::from(self.auxiliary) << 8 | 4,
            // The upper half says which counters have a virtual offset.
            Amcg1idr if self.version >= 2 => 0xffff_0000 | self.implemented,
            Amcntenset0 => self.enabled[0],
            Amcntenset1 if self.auxiliary > 0 => self.enabled[1],
            Amevtyper0(n @ 0..4) => [0x11, 0x4004, 0x08, 0x4005][n as usize],
            Amevcntr0(n @ 0..4) if self.erratum >> n & 1 == 0 => (1 << 40) + u64::from(n),
            Amevtyper1(n) if self.has(n) => 0x300 + u64::from(n),
            Amevcntr1(n) if self.has(n) && self.amcr >> 17 & 1 != 0 => 0,
            Amevcntr1(n) if self.has(n) => (2 << 40) + u64::from(n),
            _ => panic!("{register:?} is forbidden in {self:?}"),
        }
    }
}

#[test]
fn a_cpu_without_an_amu_is_not_touched() {
    assert_eq!(read(&Model::default()), Default::default());
}

#[test]
fn every_counter_that_exists_is_read_and_no_other() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let version = random.u64(1..=3);
        let hidden = version >= 2 && random.bool();
        let model = Model {
            version,
            amcr: u64::from(hidden) << 17,
            auxiliary: random.u32(0..=16),
            implemented: random.u64(..0x10000),
            enabled: [random.u64(..16), random.u64(..0x10000)],
            ..Default::default()
        };
        let amu = read(&model);
        assert_eq!((amu.version.into(), amu.amcr), (version, model.amcr));
        assert_eq!(amu.events[..4], [0x11, 0x4004, 0x08, 0x4005]);
        assert_eq!(amu.counts[..4], [0, 1, 2, 3].map(|n| (1 << 40) + n));
        assert_eq!(
            (amu.present & 0xf, u64::from(amu.enabled & 0xf)),
            (0xf, model.enabled[0])
        );
        for n in 0..16 {
            let (slot, exists) = (4 + n as usize, model.has(n));
            let only = |shown: bool, value: u64| if shown { value + u64::from(n) } else { 0 };
            assert_eq!(amu.present >> slot & 1 != 0, exists);
            assert_eq!(
                amu.enabled >> slot & 1 != 0,
                exists && model.enabled[1] >> n & 1 != 0
            );
            assert_eq!(u64::from(amu.events[slot]), only(exists, 0x300));
            assert_eq!(amu.counts[slot], only(exists && !hidden, 2 << 40));
        }
    }
}

#[test]
fn counters_with_an_erratum_are_marked_and_not_read() {
    for (midr, erratum) in [
        (0x411f_d461, 0b10), // Cortex-A510 r1p1
        (0x411f_d462, 0b00),
        (0x410f_d463, 0b10),
        (0x411f_d4d3, 0b01), // Cortex-A715 r1p3
        (0x410f_d811, 0b11), // Cortex-A720 r0p1
        (0x410f_d812, 0b10),
        (0x410f_d813, 0b00),
        (0x410f_d872, 0b10), // Cortex-A725 r0p2
        (0x410f_d891, 0b10), // Cortex-A720AE r0p1
        (0x411f_d8b3, 0b10), // C1-Pro r1p3
        (0x410f_d8e1, 0b10), // Neoverse N3 r0p1
        (0x410f_d8e2, 0b00),
        (0x510f_d460, 0b00), // another maker's part of the same number
    ] {
        let model = Model {
            version: 1,
            midr,
            erratum,
            ..Default::default()
        };
        assert_eq!(read(&model).broken, erratum, "{midr:#x}");
    }
}
