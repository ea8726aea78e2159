// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides who serves an overflow interrupt: we, arm-pmu, or both.

/// Whose counters had overflowed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Served {
    pub(crate) ours: bool,
    pub(crate) others: bool,
}

/// One interrupt on a line that has a handler of ours.
pub(crate) trait Interrupt {
    /// Whether anybody records branches on this CPU just now.
    fn has_branch_users(&mut self) -> bool;
    /// Serves every overflowed counter that is ours.
    fn serve_ours(&mut self) -> Served;
    /// Leaves the overflows that remain to arm-pmu, and returns whether there were any.
    fn relay(self) -> bool;
}

/// Returns whether the interrupt was for anybody.
#[inline(always)]
pub(crate) fn dispatch(mut interrupt: impl Interrupt) -> bool {
    // Any overflow pauses the branch record buffer, and only arm-pmu's handler resumes it.
    if interrupt.has_branch_users() {
        return interrupt.relay();
    }
    let Served { ours, others } = interrupt.serve_ours();
    if ours && !others {
        return true;
    }
    interrupt.relay() || ours
}
