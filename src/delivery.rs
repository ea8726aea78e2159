// SPDX-License-Identifier: GPL-2.0

//! How an overflow reaches the sampler.
//!
//! The three deliveries are one mechanism. Every counter has perf's overflow callback, which is
//! all that `perf` needs. `shared` and `chained` add a handler that gets to the counter first.

mod chained;
mod direct;
mod perf;
mod port;
mod shared;

pub(crate) use port::Port;

use crate::{
    config::CpuSet,
    parameters::Method,
    sys::{self, cpu, irq::Line, pmu::Pmu},
};
use kernel::prelude::*;

/// One CPU that can take overflow interrupts.
struct Wiring {
    cpu: u32,
    pmu: Pmu,
    line: Line,
}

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
    Shared(shared::Handlers),
    Chained(#[expect(dead_code, reason = "held for its `Drop`")] chained::Hooks),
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
            Method::Shared => shared::Handlers::request(wiring).map(Self::Shared),
            Method::Chained => chained::Hooks::install(wiring).map(Self::Chained),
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
                Self::Shared(handlers) => handlers.cpus(),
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
}

/// Finds each CPU's PMU and line. A CPU that gets them later is served by the callback.
fn survey() -> Result<KVec<Wiring>> {
    let mut wiring = KVec::new();
    let mut any_pmu = false;
    for cpu in cpu::present() {
        let Some(pmu) = sys::perf::find_pmu(cpu)? else {
            continue;
        };
        any_pmu = true;
        if let Some(line) = pmu.line(cpu) {
            wiring.push(Wiring { cpu, pmu, line }, GFP_KERNEL)?;
        }
    }
    if !any_pmu {
        pr_warn!("no PMU: the CPU has no PMUv3, or the firmware does not describe it\n");
    } else if wiring.is_empty() {
        pr_warn!("the PMU has no interrupt in the firmware's tables: it can count, not sample\n");
    }
    Ok(wiring)
}
