// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Parses `pcsr=`: a list of `dt` and `CPU:DEBUG[:PMU]`.

use crate::{abi::PMI_MAX_CPUS, stream::config::Invalid};

pub(crate) const FRAME_SIZE: u64 = 0x1000;
/// No arm64 core has more bits in a physical address.
const ADDRESS_BITS: u32 = 56;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Entry {
    /// The debug frames of the device tree, for the CPUs that no other entry names.
    DeviceTree,
    Cpu {
        cpu: u32,
        debug: u64,
        pmu: Option<u64>,
    },
}

pub(crate) fn parse(text: &[u8]) -> impl Iterator<Item = Result<Entry, Invalid>> + '_ {
    let items = text.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    let entry = |item| entry(core::str::from_utf8(item).ok()?);
    items
        .filter(|item| !item.is_empty())
        .map(move |item| entry(item).ok_or(Invalid))
}

fn entry(text: &str) -> Option<Entry> {
    if text.eq_ignore_ascii_case("dt") {
        return Some(Entry::DeviceTree);
    }
    let mut fields = text.split(':');
    let cpu = fields
        .next()?
        .parse()
        .ok()
        .filter(|&cpu| cpu < PMI_MAX_CPUS)?;
    let debug = address(fields.next()?)?;
    let pmu = match fields.next() {
        Some(text) => Some(address(text)?),
        None => None,
    };
    fields
        .next()
        .is_none()
        .then_some(Entry::Cpu { cpu, debug, pmu })
}

/// The `0x` is required: a guess at the base would be a guess at what to write to.
fn address(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"))?;
    let address = u64::from_str_radix(digits, 16).ok()?;
    (address != 0 && address % FRAME_SIZE == 0 && address >> ADDRESS_BITS == 0).then_some(address)
}
