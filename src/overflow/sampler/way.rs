// SPDX-License-Identifier: GPL-2.0

//! The names of the short ways through the sampler.

/// On the plain path, it is a constant wherever it is used.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Way {
    /// The sample needs only the interrupted registers and task. It calls nothing.
    Lean,
    /// The same, after a search of all the counters, which makes it cost what a rich one does.
    Searched,
    /// As [`Way::Lean`], from the early hook.
    Early,
    /// The same again, where the kernel has seen that it interrupted a 64-bit program, and only if
    /// perf has left the counter alone since its last overflow.
    EarlyUser,
    /// It may also have a chain, jitter, a cgroup to be in, and ids in a namespace.
    Rich,
}
