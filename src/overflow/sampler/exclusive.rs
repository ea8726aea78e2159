// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gets a program through code that a very short period would stall.
//!
//! An interrupt clears the exclusive monitor. If one always lands between `ldxr` and `stxr`, the
//! store always fails and the loop never ends. So such a sequence gets one longer period.

/// Longer periods let any sequence through by themselves.
pub(crate) const SHORT_PERIOD: u32 = 64;
/// Instructions that we look at, beyond the period. Real sequences have fewer than ten.
const REACH: u32 = 16;
const LONGEST_STEP: u32 = 4096;
/// In code that we cannot read, one period in this many is long.
const BLIND_INTERVAL: u32 = 256;
/// A page fault repeats an instruction too, so allow that much before calling it a stall.
const STALL: u32 = 3;

/// The interrupted A64 program.
pub(crate) trait Code {
    fn instruction(&self, address: u64) -> Option<u32>;
    fn register(&self, number: u32) -> u64;
}

#[derive(PartialEq)]
enum Kind {
    LoadExclusive,
    StoreExclusive,
    /// Control never reaches the next instruction from here.
    Leaves,
    Other,
}

fn decode(instruction: u32) -> Kind {
    let bit = |n: u32| instruction.wrapping_shr(n) & 1 != 0;
    // Bit 21 makes it a pair, or with bit 31 clear, CASP.
    if instruction & 0x3f80_0000 == 0x0800_0000 && (!bit(21) || bit(31)) {
        return if bit(22) {
            Kind::LoadExclusive
        } else {
            Kind::StoreExclusive
        };
    }
    // B and BL; then BR, BLR and RET.
    if instruction & 0x7c00_0000 == 0x1400_0000 || instruction & 0xfe00_0000 == 0xd600_0000 {
        return Kind::Leaves;
    }
    Kind::Other
}

/// What lies ahead, by distance in instructions.
enum Ahead {
    Nothing,
    Unreadable,
    /// A whole sequence.
    Sequence {
        load: u32,
        store: u32,
    },
    /// The store of a sequence that we have already broken.
    Store(u32),
}

fn offset(pc: u64, distance: u32) -> u64 {
    pc.wrapping_add(u64::from(distance) << 2)
}

fn look_ahead(pc: u64, reach: u32, code: &impl Code) -> Ahead {
    let mut load = None;
    for distance in 0..reach {
        match (code.instruction(offset(pc, distance)).map(decode), load) {
            (None, _) if distance == 0 => return Ahead::Unreadable,
            (None | Some(Kind::Leaves), _) => break,
            (Some(Kind::LoadExclusive), None) => load = Some(distance),
            (Some(Kind::StoreExclusive), None) => return Ahead::Store(distance),
            (Some(Kind::StoreExclusive), Some(load)) => {
                return Ahead::Sequence {
                    load,
                    store: distance,
                }
            }
            _ => {}
        }
    }
    Ahead::Nothing
}

pub(crate) struct Stepper {
    /// Whether each instruction is at least one event, so that a distance is a period.
    dense: bool,
    /// The store that we last made fail, and the period that we then gave it.
    broken: Option<(u64, u32)>,
    /// A digest of the last PC and registers, and how often in a row it has come again.
    state: u64,
    repeats: u32,
    blind: u32,
}

impl Stepper {
    pub(crate) fn new(dense: bool) -> Self {
        Self {
            dense,
            broken: None,
            state: 0,
            repeats: 0,
            blind: 0,
        }
    }

    /// `period`, or a longer one if the code at `pc` needs it.
    pub(crate) fn stretch(&mut self, period: u32, pc: u64, code: &impl Code) -> u32 {
        self.broken
            .take_if(|&mut (store, _)| has_passed(store, pc, code));
        let needed = match look_ahead(pc, period.saturating_add(REACH), code) {
            Ahead::Unreadable => self.stretch_blindly(period),
            Ahead::Sequence { load, store } if self.dense && load < period => {
                store.saturating_add(1)
            }
            Ahead::Store(distance) => self.retry(offset(pc, distance)),
            _ => 0,
        };
        period.max(needed).max(self.unstall(pc, code))
    }

    /// For a guest or 32-bit code: now and then, a period that any sequence fits in.
    pub(crate) fn stretch_blindly(&mut self, period: u32) -> u32 {
        self.blind = self.blind.wrapping_add(1);
        if self.blind % BLIND_INTERVAL == 0 {
            period.max(2 * SHORT_PERIOD)
        } else {
            period
        }
    }

    /// Room to fail and go round again. Only trying shows how many events that takes.
    fn retry(&mut self, store: u64) -> u32 {
        let step = match self.broken {
            Some((last, step)) if last == store => (step << 1).min(LONGEST_STEP),
            _ if self.dense => REACH,
            _ => 1,
        };
        self.broken = Some((store, step));
        step
    }

    /// On hardware, a few cycles may end before any instruction retires.
    fn unstall(&mut self, pc: u64, code: &impl Code) -> u32 {
        let state = (0..31).fold(pc, |sum, n| sum.rotate_left(7) ^ code.register(n));
        self.repeats = if state == self.state {
            self.repeats.saturating_add(1)
        } else {
            0
        };
        self.state = state;
        let doublings = self.repeats.checked_sub(STALL);
        doublings.map_or(0, |n| 2u32.wrapping_shl(n.min(LONGEST_STEP.ilog2() - 1)))
    }
}

/// Whether the program at `pc` has left the loop round `store`, or has just got through it.
fn has_passed(store: u64, pc: u64, code: &impl Code) -> bool {
    let succeeded = |instruction: u32| code.register(instruction >> 16 & 31) as u32 == 0;
    pc.abs_diff(store) > u64::from(REACH) << 2
        || (pc == offset(store, 1) && code.instruction(store).is_some_and(succeeded))
}
