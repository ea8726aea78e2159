// SPDX-License-Identifier: MIT OR Apache-2.0

//! The extensions that follow a sample when its stream asks for them.

use zerocopy::IntoBytes;

use crate::abi::{self, pmi_chain, pmi_extension, pmi_guest, pmi_user_stack};
use crate::Wire;

#[path = "../../../src/guest/digest.rs"]
mod digest;

/// Splits the first extension off `rest`, and gives its header and all of its bytes.
#[inline]
pub(crate) fn take<'a>(rest: &mut &'a [u8]) -> Option<(pmi_extension, &'a [u8])> {
    let header = pmi_extension::read_from(rest).filter(|e| e.size > 0 && e.size % 8 == 0)?;
    let bytes;
    (bytes, *rest) = rest.split_at_checked(header.size.into())?;
    Some((header, bytes))
}

#[inline]
pub(crate) fn find(mut extensions: &[u8], tag: u32) -> Option<&[u8]> {
    let mut all = std::iter::from_fn(|| take(&mut extensions));
    Some(all.find(|found| u32::from(found.0.tag) == tag)?.1)
}

/// Why the walk of a stack ended. `as u8` gives the `PMI_END_*` number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StackEnd {
    /// At the outermost frame.
    Root,
    /// At the configured depth.
    Depth,
    /// At memory that was not resident, or was not copied.
    Unreadable,
    /// At something that was no frame, or in 32-bit code.
    BadFrame,
}

impl StackEnd {
    #[inline]
    pub(crate) fn from_raw(raw: u8) -> Option<Self> {
        match raw.into() {
            abi::PMI_END_ROOT => Some(Self::Root),
            abi::PMI_END_DEPTH => Some(Self::Depth),
            abi::PMI_END_UNREADABLE => Some(Self::Unreadable),
            abi::PMI_END_BAD_FRAME => Some(Self::BadFrame),
            _ => None,
        }
    }
}

/// A stack, for a program that writes samples in the device's format. The fields are as in
/// [`Sample`](crate::Sample).
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Chain<'a> {
    pub kernel: &'a [u64],
    pub user: &'a [u64],
    pub kernel_link: Option<u64>,
    pub user_link: Option<u64>,
    pub end: Option<StackEnd>,
}

impl Chain<'_> {
    /// Appends it as an extension. It has at most `PMI_MAX_CHAIN_DEPTH` frames.
    pub fn append_to(&self, output: &mut Vec<u8>) {
        let frames = [self.kernel, self.user].map(IntoBytes::as_bytes);
        let chain = pmi_chain {
            extension: pmi_extension {
                size: (size_of::<pmi_chain>() + frames[0].len() + frames[1].len()) as u16,
                tag: abi::PMI_EXTENSION_CHAIN as u8,
                value: self.end.map_or(u8::MAX, |end| end as u8),
            },
            nr_kernel: self.kernel.len() as u16,
            nr_user: self.user.len() as u16,
            kernel_link: self.kernel_link.unwrap_or(0),
            user_link: self.user_link.unwrap_or(0),
        };
        for part in [Wire::as_bytes(&chain), frames[0], frames[1]] {
            output.extend_from_slice(part);
        }
    }
}

/// A program's registers and stack, with `Config::user_stacks`.
#[derive(Debug, Clone, Copy)]
pub struct UserCopy<'a> {
    /// x0 to x30, sp and the PC.
    pub registers: [u64; 33],
    /// Its memory from sp up.
    pub memory: &'a [u8],
}

impl<'a> UserCopy<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (front, memory) = bytes.split_at_checked(size_of::<pmi_user_stack>())?;
        let registers = Wire::read_from(&front[std::mem::offset_of!(pmi_user_stack, x)..])?;
        Some(Self { registers, memory })
    }

    /// Appends it as an extension, with as many whole words of its memory as the device would copy.
    pub fn append_to(&self, output: &mut Vec<u8>) {
        let length = (self.memory.len() & !7).min(abi::PMI_MAX_STACK_COPY as usize);
        let header = pmi_extension {
            size: (size_of::<pmi_user_stack>() + length) as u16,
            tag: abi::PMI_EXTENSION_USER_STACK as u8,
            value: 0,
        };
        let (header, registers) = (Wire::as_bytes(&header), Wire::as_bytes(&self.registers));
        for part in [header, &[0; 4], registers, &self.memory[..length]] {
            output.extend_from_slice(part);
        }
    }
}

/// Why a guest's memory was not read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Obstacle {
    /// KVM was changing the guest's memory just then.
    Busy,
    /// The host has protected KVM or PREEMPT_RT, or is older than Linux 5.18.
    Shut,
    /// The code is 32-bit or big-endian, or the guest has EL2.
    Odd,
}

/// What a guest was running, with `Config::guests`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Guest {
    /// The root of the user's page tables, and their ASID. Together they stand for a process.
    pub address_space: (u64, u32),
    /// `CONTEXTIDR_EL1`, where Linux may keep the thread's id.
    pub context: Option<u32>,
    /// `VBAR_EL1`, which shows where the kernel lies.
    pub vectors: Option<u64>,
    /// The [`Guest::digest`] of the block of code at the user's PC.
    pub code: Option<u32>,
    /// Why the sample has neither that nor a stack.
    pub obstacle: Option<Obstacle>,
}

impl Guest {
    /// The size and alignment of a block of code.
    pub const BLOCK_SIZE: u64 = digest::BLOCK_SIZE;

    /// The digest of the block with which `code` starts, if it is that long.
    pub fn digest(code: &[u8]) -> Option<u32> {
        Wire::read_from(code).map(digest::of_block)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let raw = pmi_guest::read_from(bytes)?;
        Some(Self {
            address_space: (raw.root, raw.asid),
            context: (raw.context != 0).then_some(raw.context),
            vectors: (raw.vectors != 0).then_some(raw.vectors),
            code: (raw.code != 0).then_some(raw.code),
            obstacle: match raw.extension.value.into() {
                abi::PMI_GUEST_READ => None,
                abi::PMI_GUEST_BUSY => Some(Obstacle::Busy),
                abi::PMI_GUEST_SHUT => Some(Obstacle::Shut),
                _ => Some(Obstacle::Odd),
            },
        })
    }
}
