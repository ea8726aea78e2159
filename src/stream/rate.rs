// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How often samples are wanted, and the jitter that varies it.

use crate::abi::PMI_MAX_PERIOD;

pub(crate) const NS_PER_SECOND: u64 = 1_000_000_000;

/// What the user asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rate {
    Period(u32),
    Hertz(u32),
}

impl Rate {
    /// The period for an event that comes `per_second` times a second.
    pub(crate) fn period_at(self, per_second: u64) -> u32 {
        match self {
            Self::Period(period) => period,
            Self::Hertz(hertz) => bounded(per_second.checked_div(hertz.into()).unwrap_or(1)),
        }
    }
}

/// The nearest period that a counter can have.
pub(crate) fn bounded(period: u64) -> u32 {
    period.clamp(1, PMI_MAX_PERIOD.into()) as u32
}

/// Varies periods by up to a quarter, so that they cannot lock onto a loop.
pub(crate) struct Jitter(u32);

impl Jitter {
    /// Without a seed, periods stay as they are.
    pub(crate) fn new(seed: Option<u32>) -> Self {
        Self(seed.map_or(0, |seed| seed.wrapping_mul(0x9e37_79b9) | 1))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    pub(crate) fn vary(&mut self, period: u32) -> u32 {
        if !self.is_on() {
            return period;
        }
        // Marsaglia's xorshift. It only has to be unlike any loop.
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        let (period, quarter) = (u64::from(period), u64::from(period / 4));
        let offset = u64::from(self.0).wrapping_mul(quarter << 1 | 1) >> 32;
        bounded(period.wrapping_sub(quarter).wrapping_add(offset))
    }

    /// As [`Self::vary`], for a period that is joined on its way. Like the one that a random moment
    /// falls in, each has a chance in proportion to its length. That takes the longer of two draws
    /// one time in four.
    pub(crate) fn vary_first(&mut self, period: u32) -> u32 {
        let one = self.vary(period);
        match self.0 % 4 {
            0 => one.max(self.vary(period)),
            _ => one,
        }
    }
}
