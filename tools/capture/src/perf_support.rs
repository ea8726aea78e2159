// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the running kernel's perf events can do. Each is asked once, by trying it.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::LazyLock;

use pmi_client::perf::{self, sys, Event};
use rustix::event::{poll, PollFd, PollFlags, Timespec};

/// Newer than the bindings.
const PERF_FORMAT_LOST: u64 = 1 << 4;

/// An event that counts nothing and is not started. Any user may open it on themselves.
pub(crate) fn idle_event() -> sys::perf_event_attr {
    let mut attributes = perf::attributes(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
    attributes.set_exclude_kernel(1);
    attributes.set_disabled(1);
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes
}

fn accepts(feature: impl FnOnce(&mut sys::perf_event_attr)) -> bool {
    let mut attributes = idle_event();
    feature(&mut attributes);
    Event::open(&attributes, Some(0), None, None).is_ok()
}

/// The `read_format` that gives an event's lost records, or 0 before Linux 6.0. A loss is then
/// known only once a later record has found room.
pub(crate) static LOST_FORMAT: LazyLock<u64> = LazyLock::new(|| {
    let is_known = accepts(|attributes| attributes.read_format = PERF_FORMAT_LOST);
    if is_known {
        PERF_FORMAT_LOST
    } else {
        0
    }
});

/// Whether mappings can come with their build-ids, as from Linux 5.12.
pub(crate) static GIVES_BUILD_IDS: LazyLock<bool> =
    LazyLock::new(|| accepts(|attributes| attributes.set_build_id(1)));

/// Whether samples can have their cgroup, which takes CONFIG_CGROUP_PERF.
pub(crate) static GIVES_CGROUPS: LazyLock<bool> =
    LazyLock::new(|| accepts(|attributes| attributes.sample_type = sys::PERF_SAMPLE_CGROUP.into()));

/// The bits of a user's address, without those in which pointer authentication signs it. Our own
/// stack lies near the top of the addresses that programs get.
pub(crate) static ADDRESS_MASK: LazyLock<u64> = LazyLock::new(|| {
    let on_stack = 0u8;
    u64::MAX >> (&raw const on_stack as u64).leading_zeros()
});

/// Calls `map` with `size`, or with the largest half of it that the user may lock, down to `least`.
pub(crate) fn within_lock_limit<T>(
    mut size: usize,
    least: usize,
    map: impl Fn(usize) -> io::Result<T>,
) -> io::Result<(T, usize)> {
    loop {
        match map(size) {
            Err(error) if error.raw_os_error() == Some(libc::EPERM) && size > least => size /= 2,
            mapped => return Ok((mapped?, size)),
        }
    }
}

/// Whether an event's thread, and all that it started, have exited.
pub(crate) fn has_hung_up(event: BorrowedFd) -> bool {
    let mut fds = [PollFd::from_borrowed_fd(event, PollFlags::empty())];
    // A failure leaves no events, and we ask again at the next drain.
    let _ = poll(&mut fds, Some(&Timespec::default()));
    fds[0].revents().contains(PollFlags::HUP)
}
