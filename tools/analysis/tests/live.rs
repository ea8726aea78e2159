// SPDX-License-Identifier: MIT OR Apache-2.0

//! A profile that is fed and cleared for ever, as by `pmi top`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pmi_analysis::{Profile, Sources};
use pmi_recording::{Comm, CommandLine, Exit, Fork, Metadata, Mmap, Sideband, Sink};

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: both functions pass their arguments on to `System`, which keeps the trait's contract.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.fetch_add(layout.size(), Relaxed);
        // SAFETY: `System` asks of `layout` what our caller has promised.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        ALLOCATED.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `pointer` came from `alloc` above, and so from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A process that shares no name, argument or file with any other.
fn short_life(pid: u32) -> [Sideband; 5] {
    let (time, tid) = (u64::from(pid) * 10_000_000, pid);
    let name = format!("/job{pid}");
    let name = || name.as_str().into();
    [
        Sideband::Fork(Fork {
            time,
            pid,
            tid,
            parent_pid: 1,
            parent_tid: 1,
        }),
        Sideband::Comm(Comm {
            time,
            pid,
            tid,
            name: name(),
            exec: true,
        }),
        Sideband::CommandLine(CommandLine {
            time,
            pid,
            arguments: vec![name()],
        }),
        Sideband::Mmap(Mmap {
            time,
            pid,
            length: 4096,
            path: name(),
            ..Mmap::default()
        }),
        Sideband::Exit(Exit { time, pid, tid }),
    ]
}

#[test]
fn memory_stays_flat_over_short_processes() {
    let mut profile = Profile::new(&Metadata::default(), Sources::default()).unwrap();
    let mut peak_over = |pids: std::ops::Range<u32>| {
        let mut peak = 0;
        for pid in pids {
            for record in short_life(pid) {
                profile.sideband(&record).unwrap();
            }
            if pid % 50 == 0 {
                profile.clear();
            }
            peak = peak.max(ALLOCATED.load(Relaxed));
        }
        peak
    };
    let (early, late) = (peak_over(2..2_000), peak_over(2_000..20_000));
    assert!(late < early + early / 10, "{early} bytes, and then {late}");
}
