// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decides whether the link register holds a caller that the frame pointers leave out.
//!
//! A chain of frame records names a function's caller only while the function has linked a record
//! of its own into it. It has not in a prologue or an epilogue, and a function that calls nothing
//! may never do so. At those moments the caller is in the link register. At all others that
//! register is stale, or repeats the chain.
//!
//! The unwind tables say whether the return address is still in the register. But they do not say
//! when the record is linked, and compilers let them lag behind by a few instructions. So the
//! instructions around the sample have the last word.

use std::ops::Range;

use crate::symbols::{instruction_words, is_stub, Binary, ReturnAddress};

/// How many bytes of code can lie between two steps of one prologue or epilogue.
const REACH: u64 = 256;
/// How many bytes into a function its prologue is looked for.
const LONGEST_SEARCH: u64 = 1 << 16;

/// What an instruction does to the function's frame record.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// `stp x29, x30, [sp, ...]`
    Save,
    /// `add x29, sp, #n`, which `mov` is a case of, or Go's `sub`
    Link,
    /// `ldp x29, x30, [sp, ...]`
    Restore,
    /// A call, a return, a jump or a trap. The next instruction can be in any state.
    Leave,
}

impl Step {
    fn of(word: u32) -> Option<Self> {
        let is = |mask: u32, value: u32| word & mask == value;
        let steps = [
            (is(0xfe40_7fff, 0xa800_7bfd), Self::Save),
            (is(0xbf80_03ff, 0x9100_03fd), Self::Link),
            (is(0xfe40_7fff, 0xa840_7bfd), Self::Restore),
            // b and bl; br, blr and ret; brk; udf
            (is(0x7c00_0000, 0x1400_0000), Self::Leave),
            (is(0xfe00_0000, 0xd600_0000), Self::Leave),
            (is(0xffe0_001f, 0xd420_0000), Self::Leave),
            (is(0xffff_0000, 0), Self::Leave),
        ];
        steps.into_iter().find(|step| step.0).map(|step| step.1)
    }
}

fn steps<'a>(binary: &'a Binary, code: &Range<u64>) -> impl DoubleEndedIterator<Item = Step> + 'a {
    instruction_words(binary.elf.code(code).unwrap_or_default()).filter_map(Step::of)
}

/// Whether the link register has the caller of the code at `address`, and the frame records lack
/// it. `None` if the file cannot tell.
pub(crate) fn caller_is_in_link_register(binary: &Binary, address: u64) -> Option<bool> {
    let function = binary.function(address).filter(|_| binary.elf.is_arm64)?;
    if binary
        .symbols
        .find(address)
        .is_some_and(|symbol| is_stub(&symbol.name))
    {
        return Some(true);
    }
    let before = function.start.max(address.saturating_sub(REACH))..address;
    let after = address..function.end.min(address.saturating_add(REACH));
    let (last, next) = (
        steps(binary, &before).next_back(),
        steps(binary, &after).next(),
    );
    match (binary.unwind.return_address(address), last, next) {
        (Some(ReturnAddress::None), ..) | (_, Some(Step::Link), _) => Some(false),
        (_, Some(Step::Save), Some(Step::Link)) | (_, Some(Step::Restore), _) => Some(true),
        (Some(ReturnAddress::InLinkRegister), ..) => Some(true),
        (Some(ReturnAddress::Saved), ..) if !hides_its_caller(binary, address) => Some(false),
        _ => None,
    }
}

/// Whether the function at `address` has put its return address aside without linking a frame
/// record, as one does that was built without frame pointers.
pub(crate) fn hides_its_caller(binary: &Binary, address: u64) -> bool {
    let Some(function) = binary
        .unwind
        .function(address)
        .filter(|_| binary.elf.is_arm64)
    else {
        return false;
    };
    let rule = |address| binary.unwind.return_address(address);
    let opening = function.start
        ..function
            .end
            .min(function.start.saturating_add(LONGEST_SEARCH));
    rule(address) == Some(ReturnAddress::Saved)
        // The cold part of a function runs in the frame that its main part made.
        && rule(function.start) == Some(ReturnAddress::InLinkRegister)
        && !steps(binary, &opening).any(|step| step == Step::Link)
}
