// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decodes the device's records in place. No input makes it panic.

use std::fmt;

use crate::abi::{
    self, pmi_chain, pmi_detail, pmi_header, pmi_lost, pmi_sample, pmi_stream, pmi_totals,
};
use crate::extension::{self, Guest, StackEnd, UserCopy};
use crate::operation::{self, Operation};
use crate::Wire;

/// Why bytes are not a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// More bytes may complete the record.
    #[error("the bytes end inside a record")]
    Truncated,
    /// The size is zero, unaligned, or too small for what the record says it holds.
    #[error("a record of kind {kind} cannot have {size} bytes")]
    #[allow(missing_docs)]
    Size { kind: u8, size: u16 },
    /// A sample has none of the known modes.
    #[error("a sample has the unknown mode {0}")]
    Mode(u8),
    /// A stream's first record lacks `PMI_STREAM_MAGIC`.
    #[error("a stream record has the wrong magic number")]
    Magic,
}

/// How an overflow reaches the sampler.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// Through an action of our own on arm-pmu's interrupt lines.
    Shared,
    /// Through a handler in front of arm-pmu's.
    Chained,
    /// Through perf's overflow callback.
    Perf,
    /// Through a hook at the start of the interrupt, with `Chained` behind it.
    Entry,
}

impl Delivery {
    /// The delivery that a `PMI_DELIVERY_*` number stands for.
    pub fn from_raw(raw: u32) -> Option<Self> {
        match raw {
            abi::PMI_DELIVERY_SHARED => Some(Self::Shared),
            abi::PMI_DELIVERY_CHAINED => Some(Self::Chained),
            abi::PMI_DELIVERY_PERF => Some(Self::Perf),
            abi::PMI_DELIVERY_ENTRY => Some(Self::Entry),
            _ => None,
        }
    }

    /// Its spelling in the module's parameter.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Chained => "chained",
            Self::Perf => "perf",
            Self::Entry => "entry",
        }
    }
}

/// What a CPU was running. `as u8` gives the `PMI_MODE_*` number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    /// A program of the host.
    User,
    /// The host's kernel.
    Kernel,
    /// A program in a KVM guest.
    GuestUser,
    /// A KVM guest's kernel.
    GuestKernel,
    /// A guest, or the host's code that enters and leaves it: no counter was spare to tell.
    GuestOrEntry,
}

impl Mode {
    /// `user`, `kernel`, `guest-user`, `guest-kernel` or `guest-or-entry`.
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Kernel => "kernel",
            Self::GuestUser => "guest-user",
            Self::GuestKernel => "guest-kernel",
            Self::GuestOrEntry => "guest-or-entry",
        }
    }

    /// Whether the PC is an address in a guest.
    #[inline]
    pub fn is_guest(self) -> bool {
        !matches!(self, Self::User | Self::Kernel)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The 64-bit words of one part of a sample.
#[derive(Debug, Clone, Default)]
pub struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    /// Splits `count` words off the front of `bytes`.
    #[inline]
    fn take(bytes: &mut &'a [u8], count: usize) -> Option<Self> {
        let words;
        (words, *bytes) = bytes.split_at_checked(count * 8)?;
        Some(Self(words))
    }

    /// The words' bytes, which make a cheap key for a stack.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }
}

impl Iterator for Words<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_ne_bytes(*word))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len() / 8, Some(self.0.len() / 8))
    }
}

impl DoubleEndedIterator for Words<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<u64> {
        let (rest, word) = self.0.split_last_chunk()?;
        self.0 = rest;
        Some(u64::from_ne_bytes(*word))
    }
}

impl ExactSizeIterator for Words<'_> {}

/// The window that a sample closes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// Where it opened, in the sample's task and mode.
    pub pc: u64,
    /// The sampled events inside it, skid included.
    pub length: u32,
}

/// One sample.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The CPU that was sampled.
    pub cpu: u32,
    /// An index into the configured events.
    pub event: usize,
    /// What the CPU was running.
    pub mode: Mode,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// The interrupted instruction.
    pub pc: u64,
    /// The process, which for a guest is its VMM. `None` outside the opener's namespace.
    pub pid: Option<u32>,
    /// The thread.
    pub tid: Option<u32>,
    /// The weight: events since the last sample's overflow.
    pub period: u32,
    /// The low half of this CPU's overflow count, from 1.
    pub sequence: u32,
    /// The low half of the cgroup v2 id.
    pub cgroup: Option<u32>,
    /// The guest's hardware VMID.
    pub vmid: Option<u16>,
    /// Events between the overflow and the handler. Saturates.
    pub skid: u16,
    /// The window that this sample closes.
    pub window: Option<Window>,
    /// The companions' counts: inside the window, or else since the last sample.
    pub counts: Words<'a>,
    /// The kernel's return addresses, innermost first, without `pc`.
    pub kernel_stack: Words<'a>,
    /// The user's. For a sample in the kernel, the first is where the task entered it.
    pub user_stack: Words<'a>,
    /// The kernel's link register, with `Config::chains`.
    pub kernel_link: Option<u64>,
    /// The user's, also for a sample in the kernel.
    pub user_link: Option<u64>,
    /// Why the stack ends, with `Config::chains`.
    pub stack_end: Option<StackEnd>,
    flags: u8,
    /// The whole record, and where its extensions begin.
    bytes: &'a [u8],
    extensions_at: u16,
}

impl<'a> Sample<'a> {
    /// Whether the governor had widened the period.
    #[inline]
    pub fn throttled(&self) -> bool {
        has(self.flags, abi::PMI_SAMPLE_THROTTLED)
    }

    /// Whether the period was stretched to let the code advance.
    #[inline]
    pub fn gap(&self) -> bool {
        has(self.flags, abi::PMI_SAMPLE_GAP)
    }

    /// Whether `pc` is in 32-bit code.
    #[inline]
    pub fn aarch32(&self) -> bool {
        has(self.flags, abi::PMI_SAMPLE_AARCH32)
    }

    /// Whether the stack was deeper than the configured depth.
    #[inline]
    pub fn truncated(&self) -> bool {
        has(self.flags, abi::PMI_SAMPLE_TRUNCATED)
    }

    /// The whole record.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The part of the record that lies before its extensions.
    pub fn before_extensions(&self) -> &'a [u8] {
        &self.bytes[..self.extensions_at.into()]
    }

    #[inline]
    fn extension(&self, tag: u32) -> Option<&'a [u8]> {
        extension::find(&self.bytes[self.extensions_at.into()..], tag)
    }

    /// The program's registers and stack, with `Config::user_stacks`.
    pub fn user_copy(&self) -> Option<UserCopy<'a>> {
        UserCopy::decode(self.extension(abi::PMI_EXTENSION_USER_STACK)?)
    }

    /// What SPE saw of it, in a recording from that source.
    #[inline]
    pub fn operation(&self) -> Option<Operation> {
        Operation::decode(self.extension(operation::TAG.into())?)
    }

    /// What a guest was running, with `Config::guests`.
    #[inline]
    pub fn guest(&self) -> Option<Guest> {
        let bytes = self
            .mode
            .is_guest()
            .then(|| self.extension(abi::PMI_EXTENSION_GUEST));
        Guest::decode(bytes??)
    }

    #[inline]
    fn decode(bytes: &'a [u8], too_small: DecodeError) -> Result<Self, DecodeError> {
        let raw = pmi_sample::read_from(bytes).ok_or(too_small)?;
        let flags = raw.header.flags;
        let mut rest = &bytes[size_of::<pmi_sample>()..];
        let mut detail = pmi_detail::default();
        if has(flags, abi::PMI_SAMPLE_DETAIL) {
            detail = pmi_detail::read_from(rest).ok_or(too_small)?;
            rest = &rest[size_of::<pmi_detail>()..];
        }
        let mut words = |count: u8| Words::take(&mut rest, count.into()).ok_or(too_small);
        let known = |id| (id != abi::PMI_UNKNOWN_PID).then_some(id);
        let mut sample = Self {
            cpu: raw.header.cpu.into(),
            event: raw.header.event.into(),
            mode: match raw.header.mode.into() {
                abi::PMI_MODE_USER => Mode::User,
                abi::PMI_MODE_KERNEL => Mode::Kernel,
                abi::PMI_MODE_GUEST_USER => Mode::GuestUser,
                abi::PMI_MODE_GUEST_KERNEL => Mode::GuestKernel,
                abi::PMI_MODE_GUEST_OR_ENTRY => Mode::GuestOrEntry,
                _ => return Err(DecodeError::Mode(raw.header.mode)),
            },
            time: raw.time,
            pc: raw.pc,
            pid: known(raw.pid),
            tid: known(raw.tid),
            period: raw.period,
            sequence: raw.sequence,
            cgroup: (raw.cgroup != 0).then_some(raw.cgroup),
            vmid: has(flags, abi::PMI_SAMPLE_VMID).then_some(raw.vmid),
            skid: raw.skid,
            window: has(flags, abi::PMI_SAMPLE_WINDOW | abi::PMI_SAMPLE_DETAIL).then_some(Window {
                pc: detail.window_pc,
                length: detail.window_length,
            }),
            counts: words(detail.nr_counts)?,
            kernel_stack: words(detail.nr_kernel)?,
            user_stack: words(detail.nr_user)?,
            kernel_link: None,
            user_link: None,
            stack_end: None,
            flags,
            bytes,
            extensions_at: raw.header.size,
        };
        if has(flags, abi::PMI_SAMPLE_EXTENDED) {
            sample.extensions_at -= rest.len() as u16;
            sample.extend(rest).ok_or(too_small)?;
        }
        Ok(sample)
    }

    /// Takes in the extensions that fill `rest`. `None` means that one has a wrong size.
    fn extend(&mut self, mut rest: &'a [u8]) -> Option<()> {
        while !rest.is_empty() {
            let (header, bytes) = extension::take(&mut rest)?;
            if u32::from(header.tag) == abi::PMI_EXTENSION_CHAIN {
                let chain = pmi_chain::read_from(bytes)?;
                let frames = &mut &bytes[size_of::<pmi_chain>()..];
                self.kernel_stack = Words::take(frames, chain.nr_kernel.into())?;
                self.user_stack = Words::take(frames, chain.nr_user.into())?;
                self.kernel_link = Some(chain.kernel_link).filter(|&link| link != 0);
                self.user_link = Some(chain.user_link).filter(|&link| link != 0);
                self.stack_end = StackEnd::from_raw(header.value);
            }
        }
        Some(())
    }
}

#[inline]
fn has(flags: u8, wanted: u32) -> bool {
    u32::from(flags) & wanted == wanted
}

/// One record of a stream.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Record<'a> {
    /// The configuration, with which `read` starts.
    Stream(Box<pmi_stream>),
    /// A sample.
    Sample(Sample<'a>),
    /// Samples that did not fit into a CPU's ring.
    Lost(pmi_lost),
    /// The final statistics, with which `read` ends.
    Totals(abi::pmi_stats),
}

/// The records in some bytes, less padding and unknown kinds. It ends after the first error.
#[derive(Debug, Clone)]
pub struct Records<'a> {
    rest: &'a [u8],
    failed: bool,
}

impl<'a> Records<'a> {
    /// `bytes` start at a record, and need no alignment.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            failed: false,
        }
    }

    /// The bytes not yet decoded. After an error, they start at the offending record.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    fn step(&mut self) -> Result<Option<Record<'a>>, DecodeError> {
        let pmi_header { kind, size, .. } =
            pmi_header::read_from(self.rest).ok_or(DecodeError::Truncated)?;
        let bad_size = DecodeError::Size { kind, size };
        if size == 0 || size % 8 != 0 {
            return Err(bad_size);
        }
        let (bytes, rest) = self
            .rest
            .split_at_checked(size.into())
            .ok_or(DecodeError::Truncated)?;
        let record = match kind.into() {
            abi::PMI_RECORD_SAMPLE => Some(Record::Sample(Sample::decode(bytes, bad_size)?)),
            abi::PMI_RECORD_LOST => Some(Record::Lost(pmi_lost::read_from(bytes).ok_or(bad_size)?)),
            abi::PMI_RECORD_TOTALS => Some(Record::Totals(
                pmi_totals::read_from(bytes).ok_or(bad_size)?.stats,
            )),
            abi::PMI_RECORD_STREAM => {
                let stream = pmi_stream::read_from(bytes).ok_or(bad_size)?;
                if stream.magic != abi::PMI_STREAM_MAGIC {
                    return Err(DecodeError::Magic);
                }
                Some(Record::Stream(Box::new(stream)))
            }
            _ => None,
        };
        self.rest = rest;
        Ok(record)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, DecodeError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() && !self.failed {
            match self.step() {
                Ok(None) => {}
                Ok(Some(record)) => return Some(Ok(record)),
                Err(error) => {
                    self.failed = true;
                    return Some(Err(error));
                }
            }
        }
        None
    }
}
