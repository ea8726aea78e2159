// SPDX-License-Identifier: GPL-2.0

//! How an overflow reaches the sampler.
//!
//! The three deliveries are one mechanism. Every counter has perf's overflow callback, which is
//! all that `perf` needs. `shared` and `chained` add a handler that gets to the counter first.

pub(super) mod callback;
mod chained;
mod direct;
mod dispatch;
mod shared;

use crate::{
    parameters::Method,
    stream::config::CpuSet,
    sys::{cpu, errno, hook::Hooks, perf, pmu::Wiring, shared_line::SharedLine},
};
use kernel::prelude::*;

/// Why a delivery cannot be had, and what to do about it.
struct Unavailable(Error, &'static str);

impl<E: Into<Error>> From<E> for Unavailable {
    fn from(error: E) -> Self {
        Self(error.into(), "the kernel refused; see the error number")
    }
}

/// The delivery in force. Dropping it takes our handlers off the lines, and must come after every
/// counter is released.
pub(crate) enum Delivery {
    Shared(KVec<SharedLine>),
    Chained(#[expect(dead_code, reason = "held for its `Drop`")] Hooks),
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
            Method::Chained => match chained::install(wiring) {
                Err(error) if error == EBUSY => Err(Unavailable(
                    EBUSY,
                    "arm-pmu's handler is already replaced; use delivery=perf",
                )),
                hooks => Ok(Self::Chained(hooks?)),
            },
        }
    }

    pub(crate) fn method(&self) -> Method {
        match self {
            Self::Shared(_) => Method::Shared,
            Self::Chained(_) => Method::Chained,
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
