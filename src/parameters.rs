// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Parses the module's parameters.

use crate::{
    abi::*,
    arch::pmu::{CPU_CYCLES, INST_RETIRED},
    stream::config::{Invalid, EXCLUDE_LEVELS, EXCLUDE_WORLDS},
};

/// How an overflow reaches the sampler.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub(crate) enum Method {
    Shared = PMI_DELIVERY_SHARED,
    Chained = PMI_DELIVERY_CHAINED,
    Perf = PMI_DELIVERY_PERF,
    Entry = PMI_DELIVERY_ENTRY,
}

impl Method {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Chained => "chained",
            Self::Perf => "perf",
            Self::Entry => "entry",
        }
    }
}

fn text(bytes: &[u8]) -> Result<&str, Invalid> {
    core::str::from_utf8(bytes.trim_ascii()).map_err(|_| Invalid)
}

/// `delivery=`. `None` means `auto`.
pub(crate) fn delivery(given: &[u8]) -> Result<Option<Method>, Invalid> {
    let given = text(given)?;
    let mut methods = [Method::Shared, Method::Chained, Method::Perf, Method::Entry].into_iter();
    match methods.find(|method| given.eq_ignore_ascii_case(method.name())) {
        None if !given.eq_ignore_ascii_case("auto") => Err(Invalid),
        method => Ok(method),
    }
}

/// `event=` and `period=`, as the request of a stream that is read without being configured.
pub(crate) fn default_request(event: &[u8], period: u64) -> Result<pmi_config, Invalid> {
    let event = text(event)?;
    let (name, modifiers) = event.split_once(':').unwrap_or((event, ""));
    let mut request = pmi_config {
        nr_events: 1,
        ..Default::default()
    };
    request.events[0] = pmi_event {
        code: code(name)?,
        flags: exclusions(modifiers)?,
        period,
    };
    Ok(request)
}

fn code(name: &str) -> Result<u32, Invalid> {
    let is_any = |names: &[&str]| names.iter().any(|known| name.eq_ignore_ascii_case(known));
    if is_any(&["cycles", "cpu-cycles", "cpu_cycles"]) {
        return Ok(CPU_CYCLES);
    }
    if is_any(&["instructions", "inst_retired"]) {
        return Ok(INST_RETIRED);
    }
    let hex = ["0x", "0X", "r", "R"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix));
    u32::from_str_radix(hex.unwrap_or(name), if hex.is_some() { 16 } else { 10 })
        .map_err(|_| Invalid)
}

/// As in perf, naming one of a pair excludes the other, and letter case matters.
fn exclusions(modifiers: &str) -> Result<u32, Invalid> {
    let mut named = 0;
    for modifier in modifiers.bytes() {
        named |= match modifier {
            b'u' => PMI_EVENT_EXCLUDE_USER,
            // A hypervisor's events count with the kernel's.
            b'k' | b'h' => PMI_EVENT_EXCLUDE_KERNEL,
            b'H' => PMI_EVENT_EXCLUDE_HOST,
            b'G' => PMI_EVENT_EXCLUDE_GUEST,
            _ => return Err(Invalid),
        };
    }
    let others = |pair: u32| if named & pair == 0 { 0 } else { pair & !named };
    Ok(others(EXCLUDE_LEVELS) | others(EXCLUDE_WORLDS))
}
