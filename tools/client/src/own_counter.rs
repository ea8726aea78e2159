// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a counter of the calling thread from its register, without a system call.

use std::io;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::atomic::{compiler_fence, Ordering};

use crate::mapping::Mapping;
use crate::perf::sys::perf_event_mmap_page as Page;
use crate::perf::Event;

/// The `config1` that asks arm-pmu to let us read the counter. It does so only while the sysctl
/// `kernel.perf_user_access` is 1.
pub const REQUEST_DIRECT_ACCESS: u64 = 1 << 1;

/// An event of the calling thread, with the page in which perf says where its counter is.
#[derive(Debug)]
pub struct OwnCounter {
    event: Event,
    page: Mapping,
    /// On another thread, the register would hold another's count, or trap.
    this_thread: PhantomData<*const ()>,
}

impl OwnCounter {
    /// Maps the page of an event that counts the calling thread, and is not yet enabled.
    pub fn new(event: Event) -> io::Result<Self> {
        Ok(Self {
            page: Mapping::new(event.as_fd(), 0, rustix::param::page_size(), true)?,
            event,
            this_thread: PhantomData,
        })
    }

    /// The event.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// The count, and whether it came from the register. If it did not, it is the count from when
    /// the event last left its counter or took one.
    #[inline]
    pub fn peek(&self) -> (u64, bool) {
        let load = |offset| {
            // Only an interrupt on this CPU changes the page, so the compiler's order is enough.
            compiler_fence(Ordering::SeqCst);
            self.page.word(offset).load(Ordering::Relaxed)
        };
        loop {
            // The sequence number is the low half, and the counter's index plus one the high.
            let header = load(offset_of!(Page, lock));
            let base = load(offset_of!(Page, offset));
            let unused = 64u32.wrapping_sub(load(offset_of!(Page, pmc_width)) as u16 as u32);
            let register = ((header >> 32) as u32)
                .checked_sub(1)
                .and_then(read_register);
            let signed = |value: u64| (value.wrapping_shl(unused) as i64).wrapping_shr(unused);
            if load(offset_of!(Page, lock)) == header {
                let count = base.wrapping_add_signed(register.map_or(0, signed));
                return (count, register.is_some());
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
#[inline]
fn read_register(index: u32) -> Option<u64> {
    macro_rules! mrs {
        ($($name:tt)+) => {{
            let value: u64;
            // SAFETY: The read changes nothing, and perf gives an index only for a register that
            // it lets this thread read. The barrier keeps it behind the code being measured.
            unsafe {
                std::arch::asm!("isb", concat!("mrs {}, ", $($name)+), out(reg) value, options(nostack));
            }
            Some(value)
        }};
    }
    macro_rules! counters {
        ($($n:literal)+) => {
            match index {
                $($n => mrs!("pmevcntr", $n, "_el0"),)+
                31 => mrs!("pmccntr_el0"),
                32 => mrs!("s3_3_c9_c4_0"), // PMICNTR_EL0
                _ => None,
            }
        };
    }
    counters!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
}

#[cfg(not(target_arch = "aarch64"))]
fn read_register(_index: u32) -> Option<u64> {
    None
}
