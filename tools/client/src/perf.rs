// SPDX-License-Identifier: MIT OR Apache-2.0

//! A thin, safe layer over `perf_event_open`.

use std::fs::File;
use std::io::{self, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::OnceLock;

pub use perf_event_open_sys::bindings as sys;
use perf_event_open_sys::ioctls;
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};
use zerocopy::IntoBytes;

use crate::mapping::Mapping;

/// Attributes with their size, type and config set, and all else zero.
pub fn attributes(pmu_type: u32, config: u64) -> sys::perf_event_attr {
    let size = size_of::<sys::perf_event_attr>() as u32;
    sys::perf_event_attr {
        type_: pmu_type,
        size,
        config,
        ..Default::default()
    }
}

/// The limit on open files before [`raise_file_limit`], which is the one that a command gets.
pub(crate) fn original_file_limit() -> Rlimit {
    static ORIGINAL: OnceLock<Rlimit> = OnceLock::new();
    *ORIGINAL.get_or_init(|| getrlimit(Resource::Nofile))
}

/// Lifts the limit on open files, as an event for each thread soon passes it: to the kernel's own
/// limit with `CAP_SYS_RESOURCE`, and else to the hard one.
pub fn raise_file_limit() {
    original_file_limit();
    let kernels = std::fs::read_to_string("/proc/sys/fs/nr_open").unwrap_or_default();
    let set = |limit| {
        let (current, maximum) = (limit, limit);
        setrlimit(Resource::Nofile, Rlimit { current, maximum })
    };
    // If both fail, opening an event says that there are too many.
    let _ = set(kernels.trim().parse().ok()).or_else(|_| set(getrlimit(Resource::Nofile).maximum));
}

/// An open perf event.
#[derive(Debug)]
pub struct Event(File);

impl Event {
    /// Opens an event on the thread `tid` (0 is the caller, `None` every task) and on `cpu`
    /// (`None` is any), in the group of `leader`.
    pub fn open(
        attributes: &sys::perf_event_attr,
        tid: Option<u32>,
        cpu: Option<u32>,
        leader: Option<&Event>,
    ) -> io::Result<Self> {
        Self::open_raw(attributes, number(tid), number(cpu), leader, 0)
    }

    /// Opens an event on `cpu` for the tasks of a cgroup, whose folder is open as `cgroup`.
    pub fn open_in_cgroup(
        attributes: &sys::perf_event_attr,
        cgroup: BorrowedFd,
        cpu: u32,
        leader: Option<&Event>,
    ) -> io::Result<Self> {
        let flags = sys::PERF_FLAG_PID_CGROUP;
        Self::open_raw(
            attributes,
            cgroup.as_raw_fd(),
            number(Some(cpu)),
            leader,
            flags,
        )
    }

    fn open_raw(
        attributes: &sys::perf_event_attr,
        target: i32,
        cpu: i32,
        leader: Option<&Event>,
        flags: u32,
    ) -> io::Result<Self> {
        let size = size_of::<sys::perf_event_attr>() as u32;
        let mut attributes = sys::perf_event_attr {
            size,
            ..*attributes
        };
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let flags = (flags | sys::PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: `attributes` is writable, and as large as it says.
        let fd = check(unsafe {
            perf_event_open_sys::perf_event_open(&mut attributes, target, cpu, leader, flags)
        })?;
        // SAFETY: The descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(fd) }))
    }

    /// A second descriptor for the same event.
    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Starts the event. A leader takes its group with it.
    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: The request takes an integer, and touches no memory of ours.
        check(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// Stops the event. A leader takes its group with it.
    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: The request takes an integer, and touches no memory of ours.
        check(unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// Fills `words` as the event's `read_format` lays them out, and returns how many there are.
    /// A pinned event that lost its counter gives none.
    pub fn read(&self, words: &mut [u64]) -> io::Result<usize> {
        Ok((&self.0).read(words.as_mut_bytes())? / size_of::<u64>())
    }

    /// The number that its samples, and those of its inherited copies, carry.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: The request writes one 64-bit word, to `id`.
        check(unsafe { ioctls::ID(self.0.as_raw_fd(), &mut id) }).map(|_| id)
    }

    /// Sends the event's records to `buffer`, which must have the same CPU and clock.
    pub fn write_to(&self, buffer: &Buffer) -> io::Result<()> {
        let target = buffer.event.0.as_raw_fd();
        // SAFETY: The request takes a descriptor, and touches no memory of ours.
        check(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), target) }).map(drop)
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A thread or a CPU as the system call takes it. One that is too large must not become "any".
fn number(id: Option<u32>) -> i32 {
    id.map_or(-1, |id| id.try_into().unwrap_or(i32::MAX))
}

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

/// An event with its mapped ring.
#[derive(Debug)]
pub struct Buffer {
    event: Event,
    mapping: Mapping,
}

impl Buffer {
    /// Maps a ring of `size` bytes, a power of two, or of one page if that is more.
    pub fn new(event: Event, size: usize) -> io::Result<Self> {
        let page = rustix::param::page_size();
        let mapping = Mapping::new(event.as_fd(), 0, page + size.max(page), true)?;
        Ok(Self { event, mapping })
    }

    /// The event whose ring this is.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Moves the waiting records to the end of `bytes`, which joins one that wraps.
    pub fn drain_into(&mut self, bytes: &mut Vec<u8>) {
        let head = self
            .mapping
            .word(offset_of!(sys::perf_event_mmap_page, data_head));
        let tail = self
            .mapping
            .word(offset_of!(sys::perf_event_mmap_page, data_tail));
        let (head, base) = (head.load(Acquire), rustix::param::page_size());
        // SAFETY: `head` was loaded with acquire, and the tail moves only after the copy. The
        // mapping is writable, so perf does not overwrite what is unread.
        for part in unsafe { self.mapping.between(base, tail.load(Relaxed), head) } {
            bytes.extend_from_slice(part);
        }
        tail.store(head, Release);
    }
}

impl AsFd for Buffer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

/// An event with its ring, and the second ring that its PMU fills.
#[derive(Debug)]
pub struct AuxBuffer {
    /// Unmapped first, as the kernel wants it.
    aux: Mapping,
    /// The first ring.
    pub records: Buffer,
}

impl AuxBuffer {
    /// Both sizes are powers of two, and at least a page.
    pub fn new(event: Event, records_size: usize, aux_size: usize) -> io::Result<Self> {
        let records = Buffer::new(event, records_size)?;
        let offset = (rustix::param::page_size() + records_size) as u64;
        let word = |offset| records.mapping.word(offset);
        word(offset_of!(sys::perf_event_mmap_page, aux_offset)).store(offset, Relaxed);
        word(offset_of!(sys::perf_event_mmap_page, aux_size)).store(aux_size as u64, Relaxed);
        let aux = Mapping::new(records.as_fd(), offset, aux_size, true)?;
        Ok(Self { aux, records })
    }

    /// The end of what the PMU has finished.
    pub fn aux_head(&self) -> u64 {
        let head = offset_of!(sys::perf_event_mmap_page, aux_head);
        self.records.mapping.word(head).load(Acquire)
    }

    /// Moves the PMU's data before `end` to `bytes`, and returns where it began. The kernel may
    /// announce an end just before it shows it as the head, and this then stops at the head.
    pub fn drain_aux_into(&mut self, end: u64, bytes: &mut Vec<u8>) -> u64 {
        let head = self.aux_head();
        let tail = offset_of!(sys::perf_event_mmap_page, aux_tail);
        let tail = self.records.mapping.word(tail);
        let start = tail.load(Relaxed);
        let end = end.min(head).max(start);
        // SAFETY: `end` is not past the head, which was loaded with acquire. The tail moves only
        // after the copy, and the mapping is writable, so the PMU does not overwrite what is unread.
        for part in unsafe { self.aux.between(0, start, end) } {
            bytes.extend_from_slice(part);
        }
        tail.store(end, Release);
        start
    }
}
