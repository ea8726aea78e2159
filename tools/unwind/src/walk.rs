// SPDX-License-Identifier: MIT OR Apache-2.0

//! Steps from frame to frame. The stack and the rules may be garbage, so every step can fail.

use pmi_client::StackEnd;

use crate::rule::{Rule, Saved, FRAME_POINTER, LINK_REGISTER, STACK_POINTER};

/// Offsets in the frame that the kernel pushes for a signal: of x0, of sp and the PC, which follow
/// x30, and of the first record after them.
const SIGNAL_REGISTERS_AT: u64 = 312;
const SIGNAL_RECORDS_AT: u64 = 592;
const FPSIMD_MAGIC: u32 = 0x4650_8001;
/// The largest frame that code without a rule is taken to have.
const LARGEST_UNKNOWN_FRAME: u64 = 1 << 16;

/// x0 to x30, sp and the PC.
type Registers = [u64; 33];
const PC: usize = 32;

/// A program at the moment of a sample.
#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    /// x0 to x30, sp and the PC.
    pub registers: &'a Registers,
    /// Its memory from sp up.
    pub memory: &'a [u8],
    /// The bits of an address, without those of a signature.
    pub address_mask: u64,
}

/// What a walk found besides the return addresses.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Unwound {
    /// Why it ended.
    pub end: StackEnd,
    /// The link register, if no rule said whether it holds the first caller.
    pub link: Option<u64>,
}

#[derive(Clone, Copy)]
struct Frame {
    /// Of the call, or of the instruction that was interrupted.
    address: u64,
    sp: u64,
    fp: u64,
    /// Where all of its registers are, if it was interrupted.
    interrupted: Option<Source>,
    /// After a step by a frame record, `sp` is only a lower bound.
    is_sp_exact: bool,
}

#[derive(Clone, Copy)]
enum Source {
    Sample,
    Signal(u64),
}

impl Stack<'_> {
    #[inline]
    fn word(&self, address: u64) -> Result<u64, StackEnd> {
        let offset = address.wrapping_sub(self.registers[STACK_POINTER as usize]);
        let bytes = self.memory.get(offset as usize..);
        let bytes = bytes.and_then(<[u8]>::first_chunk);
        Ok(u64::from_le_bytes(*bytes.ok_or(StackEnd::Unreadable)?))
    }

    fn saved_register(&self, source: Source, number: usize) -> Result<u64, StackEnd> {
        match source {
            Source::Sample => Ok(self.registers[number]),
            Source::Signal(sp) => {
                self.word(sp.wrapping_add(SIGNAL_REGISTERS_AT + 8 * number as u64))
            }
        }
    }

    fn interrupted(&self, source: Source) -> Result<Frame, StackEnd> {
        Ok(Frame {
            address: self.saved_register(source, PC)?,
            sp: self.saved_register(source, STACK_POINTER.into())?,
            fp: self.saved_register(source, FRAME_POINTER.into())?,
            interrupted: Some(source),
            is_sp_exact: true,
        })
    }

    #[inline]
    fn register(&self, frame: &Frame, number: u8) -> Result<u64, StackEnd> {
        match (number, frame.interrupted) {
            (STACK_POINTER, _) => Ok(frame.sp),
            (FRAME_POINTER, _) => Ok(frame.fp),
            (..=LINK_REGISTER, Some(source)) => self.saved_register(source, number.into()),
            _ => Err(StackEnd::BadFrame),
        }
    }

    #[inline]
    fn caller(&self, return_address: u64, sp: u64, fp: u64, is_sp_exact: bool) -> Frame {
        Frame {
            address: (return_address & self.address_mask).wrapping_sub(4),
            sp,
            fp,
            interrupted: None,
            is_sp_exact,
        }
    }

    #[inline]
    fn step(&self, frame: &Frame, rule: Rule) -> Result<Frame, StackEnd> {
        let Rule::Frame {
            base,
            size,
            return_address,
            frame_pointer,
        } = rule
        else {
            return match rule {
                Rule::Outermost => Err(StackEnd::Root),
                _ if self.is_signal_frame(frame) => self.interrupted(Source::Signal(frame.sp)),
                _ => self.step_by_record(frame),
            };
        };
        let mut sp = self.register(frame, base)?.wrapping_add_signed(size.into());
        if let (STACK_POINTER, false, Saved::At(record)) = (base, frame.is_sp_exact, frame_pointer)
        {
            // Its own record tells how much more than a record the code below it had pushed.
            let by_record = frame.fp.wrapping_add_signed(-i64::from(record));
            if by_record.wrapping_sub(sp) < LARGEST_UNKNOWN_FRAME {
                sp = by_record;
            }
        }
        // Only a function that was interrupted can be without a frame.
        if sp < frame.sp || (sp == frame.sp && frame.interrupted.is_none()) {
            return Err(StackEnd::BadFrame);
        }
        let value = |saved| match saved {
            Saved::In(number) => self.register(frame, number),
            Saved::At(offset) => self.word(sp.wrapping_add_signed(offset.into())),
        };
        Ok(self.caller(value(return_address)?, sp, value(frame_pointer)?, true))
    }

    fn step_by_record(&self, frame: &Frame) -> Result<Frame, StackEnd> {
        let record = frame.fp;
        if record == 0 {
            return Err(StackEnd::Root);
        }
        if record < frame.sp || record % 8 != 0 {
            return Err(StackEnd::BadFrame);
        }
        match [self.word(record)?, self.word(record.wrapping_add(8))?] {
            [0, 0] => Err(StackEnd::Root),
            [fp, address] => Ok(self.caller(address, record.wrapping_add(16), fp, false)),
        }
    }

    /// Whether `frame` is the stub that returns from a signal handler. The kernel gives it a frame
    /// record that repeats two of the registers that it saved.
    fn is_signal_frame(&self, frame: &Frame) -> bool {
        let magic = self.word(frame.sp.wrapping_add(SIGNAL_RECORDS_AT));
        let repeats = |number: u8, offset| {
            let saved = self.saved_register(Source::Signal(frame.sp), number.into());
            saved.is_ok() && saved == self.word(frame.fp.wrapping_add(offset))
        };
        magic.is_ok_and(|word| word as u32 == FPSIMD_MAGIC)
            && repeats(FRAME_POINTER, 0)
            && repeats(LINK_REGISTER, 8)
    }
}

/// Appends at most `limit` return addresses to `addresses`, innermost first. Code that a signal
/// interrupted is given as if its next instruction were a call.
///
/// `rule` gives `None` for an address that is no code.
pub fn unwind(
    stack: &Stack,
    mut rule: impl FnMut(u64) -> Option<Rule>,
    limit: usize,
    addresses: &mut Vec<u64>,
) -> Unwound {
    let first = rule(stack.registers[PC]).unwrap_or(Rule::Unknown);
    let mut walk = || {
        let (mut frame, mut current) = (stack.interrupted(Source::Sample)?, first);
        for _ in 0..limit {
            frame = stack.step(&frame, current)?;
            current = rule(frame.address).ok_or(StackEnd::BadFrame)?;
            addresses.push(frame.address.wrapping_add(4));
        }
        stack.step(&frame, current)
    };
    let link = stack.registers[LINK_REGISTER as usize] & stack.address_mask;
    Unwound {
        end: walk().err().unwrap_or(StackEnd::Depth),
        link: (first == Rule::Unknown).then_some(link),
    }
}
