// SPDX-License-Identifier: GPL-2.0

//! How an overflow reaches the sampler.
//!
//! The deliveries are one mechanism. Every counter has perf's overflow callback, which is
//! all that `perf` needs. `shared` and `chained` add a handler that gets to the counter first,
//! and `entry` adds a hook that comes before even that.

pub(super) mod callback;
mod chained;
mod direct;
mod dispatch;
mod echo;
pub(super) mod entry;
mod shared;

use crate::{
    parameters::Method,
    stream::config::CpuSet,
    sys::{cpu, early, errno, hook::Hooks, perf, pmu::Wiring, shared_line::SharedLine},
};
use kernel::prelude::*;

/// Why a delivery cannot be had, and what to do about it.
struct Unavailable(Error, &'static str);

impl<E: Into<Error>> From<E> for Unavailable {
    fn from(error: E) -> Self {
        Self(error.into(), "the kernel refused; see the error number")
    }
}

/// Explains a failure to hook.
fn taken(error: Error) -> Unavailable {
    if error == EBUSY {
        return Unavailable(
            EBUSY,
            "another module has hooked the interrupt; use delivery=perf",
        );
    }
    error.into()
}

/// The delivery in force. Dropping it takes our handlers off the lines, and must come after every
/// counter is released.
pub(crate) enum Delivery {
    Shared(KVec<SharedLine>),
    Chained(#[expect(dead_code, reason = "held for its `Drop`")] Hooks),
    Entry(#[expect(dead_code, reason = "held for its `Drop`")] entry::Entry),
    Perf,
}

impl Delivery {
    /// Installs `wanted`, or else the first delivery that works.
    pub(crate) fn install(wanted: Option<Method>) -> Result<Self> {
        let wiring = survey()?;
        let Some(method) = wanted else {
            let mut methods = [Method::Shared, Method::Chained].into_iter();
            return Ok(methods
                .find_map(|m| Self::with(m, &wiring).ok())
                .unwrap_or(Self::Perf));
        };
        Self::with(method, &wiring).map_err(|Unavailable(error, why)| {
            pr_err!("delivery={}: {}\n", method.name(), why);
            error
        })
    }

    fn with(method: Method, wiring: &[Wiring]) -> Result<Self, Unavailable> {
        match method {
            Method::Perf => Ok(Self::Perf),
            _ if wiring.is_empty() => Err(Unavailable(ENODEV, "no PMU has an interrupt")),
            Method::Shared => match shared::obstacle(wiring) {
                Some(why) => Err(Unavailable(errno::not_supported(), why)),
                None => Ok(Self::Shared(shared::request(wiring)?)),
            },
            Method::Chained => Ok(Self::Chained(chained::install(wiring).map_err(taken)?)),
            Method::Entry if early::CPUS == 0 => Err(Unavailable(
                errno::not_supported(),
                "this kernel lacks CONFIG_ARM64_EARLY_IRQ, from qemu/patches; use delivery=chained",
            )),
            Method::Entry => Ok(Self::Entry(entry::install(wiring).map_err(taken)?)),
        }
    }

    pub(crate) fn method(&self) -> Method {
        match self {
            Self::Shared(_) => Method::Shared,
            Self::Chained(_) => Method::Chained,
            Self::Entry(_) => Method::Entry,
            Self::Perf => Method::Perf,
        }
    }

    pub(crate) fn routes(&self) -> Routes {
        Routes {
            method: self.method(),
            shared: match self {
                Self::Shared(lines) => lines.iter().map(SharedLine::cpu).collect(),
                _ => CpuSet::default(),
            },
        }
    }
}

/// What serves each CPU's line.
pub(crate) struct Routes {
    method: Method,
    shared: CpuSet,
}

impl Routes {
    /// arm-pmu must not be told to leave our counters alone where `pmi_handler` is missing.
    pub(crate) fn of(&self, cpu: u32) -> Method {
        match self.method {
            Method::Shared if !self.shared.contains(cpu) => Method::Perf,
            method => method,
        }
    }

    /// Whether every CPU is served in the same way.
    pub(crate) fn are_alike(&self) -> bool {
        cpu::present().all(|cpu| self.of(cpu) == self.method)
    }
}

/// Finds each CPU's PMU and line. A CPU that gets them later is served by the callback.
fn survey() -> Result<KVec<Wiring>> {
    let mut wiring = KVec::new();
    let mut any_pmu = false;
    for cpu in cpu::present() {
        let Some(pmu) = perf::find_pmu(cpu)? else {
            continue;
        };
        any_pmu = true;
        if let Some(wired) = pmu.wiring(cpu) {
            wiring.push(wired, GFP_KERNEL)?;
        }
    }
    if !any_pmu {
        pr_warn!("no PMU: the CPU has no PMUv3, or the firmware does not describe it\n");
    } else if wiring.is_empty() {
        pr_warn!("the PMU has no interrupt in the firmware's tables: it can count, not sample\n");
    }
    Ok(wiring)
}
