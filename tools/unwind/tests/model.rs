// SPDX-License-Identifier: MIT OR Apache-2.0

//! Builds stacks call by call, as each kind of function would, and unwinds them.

use std::collections::HashMap;

use pmi_client::StackEnd;
use pmi_unwind::{unwind, Rule, Saved, Stack, Unwound, FRAME_POINTER, STACK_POINTER};

const TOP: u64 = 0x7f_0010_0000;
const MASK: u64 = (1 << 39) - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// As gcc makes one: the record at the bottom, and a rule by the stack pointer.
    Linked,
    /// With `alloca`, and a rule by the frame pointer.
    Growing,
    /// Uses x29 for its own data.
    Frameless,
    /// Has a record at the bottom of its frame, and no rule.
    Generated,
    /// The kernel's frame for a signal, which has no rule either.
    Signal,
}

struct Program {
    registers: [u64; 33],
    memory: HashMap<u64, u64>,
    rules: HashMap<u64, Rule>,
    /// Outermost first.
    expected: Vec<u64>,
}

impl Program {
    fn new() -> Self {
        let mut registers = [0; 33];
        (registers[31], registers[32]) = (TOP, 0x1000);
        Self {
            registers,
            memory: HashMap::new(),
            rules: HashMap::from([(0x1000, Rule::Outermost)]),
            expected: Vec::new(),
        }
    }

    fn enter(&mut self, kind: Kind, random: &mut fastrand::Rng) {
        let [.., fp, link, above, pc] = self.registers;
        let size = 16 * random.i32(1..20) + if kind == Kind::Signal { 4688 } else { 0 };
        let sp = above - size as u64;
        let signed = (pc + 4) | (random.u64(0..1 << 16) << 39);
        let rule = |base| Rule::Frame {
            base,
            size,
            return_address: Saved::At(8 - size),
            frame_pointer: Saved::At(-size),
        };
        let (rule, new_fp, new_sp) = match kind {
            Kind::Linked => (rule(STACK_POINTER), sp, sp),
            Kind::Growing => (rule(FRAME_POINTER), sp, sp - 16 * random.u64(1..9)),
            Kind::Frameless => (rule(STACK_POINTER), random.u64(0..3), sp),
            Kind::Generated => (Rule::Unknown, sp, sp),
            Kind::Signal => (Rule::Unknown, above - 16, sp),
        };
        if kind == Kind::Signal {
            self.memory
                .extend((sp + 312..).step_by(8).zip(self.registers));
            let rest = [(sp + 592, 0x4650_8001), (new_fp, fp), (new_fp + 8, link)];
            self.memory.extend(rest);
        } else {
            self.memory.extend([(sp, fp), (sp + 8, signed)]);
        }
        self.expected.push(pc + 4);
        self.rules.insert(pc + 0x100, rule);
        self.registers[29..].copy_from_slice(&[new_fp, random.u64(..), new_sp, pc + 0x100]);
    }

    fn unwind(&self, bytes: usize, limit: usize) -> (Vec<u64>, Unwound) {
        let words = (self.registers[31]..TOP).step_by(8);
        let word = |address| self.memory.get(&address).copied().unwrap_or(0x5555);
        let memory: Vec<u8> = words.flat_map(|at| word(at).to_le_bytes()).collect();
        let stack = Stack {
            registers: &self.registers,
            memory: &memory[..bytes.min(memory.len())],
            address_mask: MASK,
        };
        let mut addresses = Vec::new();
        let rule = |address| self.rules.get(&address).copied();
        let unwound = unwind(&stack, rule, limit, &mut addresses);
        (addresses, unwound)
    }
}

fn random_program(random: &mut fastrand::Rng) -> Program {
    use Kind::*;
    let (mut program, mut last) = (Program::new(), Linked);
    for _ in 0..random.usize(1..30) {
        let kind = random
            .choice([Linked, Growing, Frameless, Generated, Signal])
            .unwrap();
        // Above a frame of unknown size, only a frame record shows the way.
        if kind != Generated || !matches!(last, Frameless | Signal) {
            program.enter(kind, random);
            last = kind;
        }
    }
    program
}

#[test]
fn any_mixture_of_functions_gives_its_true_callers() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let program = random_program(&mut random);
        let (mut addresses, unwound) = program.unwind(usize::MAX, 256);
        addresses.reverse();
        assert_eq!((addresses, unwound.end), (program.expected, StackEnd::Root));
    }
}

#[test]
fn a_stack_that_is_cut_says_why() {
    let (mut program, mut random) = (Program::new(), fastrand::Rng::with_seed(2));
    (0..5).for_each(|_| program.enter(Kind::Frameless, &mut random));
    let end = |program: &Program, bytes, limit| {
        let (addresses, unwound) = program.unwind(bytes, limit);
        (addresses.len(), unwound.end)
    };
    assert_eq!(end(&program, usize::MAX, 5), (5, StackEnd::Root));
    assert_eq!(end(&program, usize::MAX, 4), (4, StackEnd::Depth));
    assert_eq!(end(&program, 16, 5), (1, StackEnd::Unreadable));
    program.rules.remove(&0x1200);
    assert_eq!(end(&program, usize::MAX, 5), (2, StackEnd::BadFrame));
}

#[test]
fn the_link_register_is_kept_only_where_no_rule_speaks() {
    for (kind, is_kept) in [(Kind::Linked, false), (Kind::Generated, true)] {
        let mut program = Program::new();
        program.enter(kind, &mut fastrand::Rng::with_seed(3));
        let link = is_kept.then_some(program.registers[30] & MASK);
        assert_eq!(program.unwind(usize::MAX, 9).1.link, link);
    }
}

#[test]
fn garbage_ends_the_walk_within_its_limit() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..5000 {
        let sp = random.choice([0, TOP, u64::MAX - 64]).unwrap();
        let mut near = || sp.wrapping_add(8 * random.u64(0..128));
        let mut registers = [(); 33].map(|()| near());
        registers[31] = sp;
        let memory: Vec<u8> = (0..128).flat_map(|_| near().to_le_bytes()).collect();
        let rule = |_| {
            let number = random.choice([i32::MIN, -16, -8, 0, 16, i32::MAX]).unwrap();
            let saved = [Saved::At(number), Saved::In(random.u8(28..34))];
            let frame = Rule::Frame {
                base: random.u8(28..34),
                size: 16 * random.i32(-1..4),
                return_address: random.choice(saved)?,
                frame_pointer: random.choice(saved)?,
            };
            random.choice([frame, frame, Rule::Unknown])
        };
        let stack = Stack {
            registers: &registers,
            memory: &memory,
            address_mask: u64::MAX,
        };
        let mut addresses = Vec::new();
        unwind(&stack, rule, 4, &mut addresses);
        assert!(addresses.len() <= 4);
    }
}
