// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the values of the sampling flags, in our spellings and in perf's.

use pmi_capture::source::highest_rate;
use pmi_client::abi;

/// Reads `4096`, `0x1000`, `4_096`, or `4k` where `k` stands for `kilo`.
fn parse_number(text: &str, kilo: u64) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    if let Some(hex) = text.strip_prefix("0x") {
        return u64::from_str_radix(hex, 16).ok();
    }
    let power = ['k', 'm', 'g']
        .iter()
        .position(|&unit| text.ends_with(unit));
    let digits = &text[..text.len() - usize::from(power.is_some())];
    digits
        .trim_end()
        .parse::<u64>()
        .ok()?
        .checked_mul(kilo.pow(power.map_or(0, |n| n as u32 + 1)))
}

pub(super) fn up_to(limit: u32) -> impl Fn(&str) -> Result<u32, String> + Clone {
    move |text| {
        let number = parse_number(text, 1000).filter(|n| (1..=limit.into()).contains(n));
        number
            .map(|n| n as u32)
            .ok_or(format!("give a whole number from 1 to {limit}"))
    }
}

pub(super) fn parse_percent(text: &str) -> Result<u32, String> {
    up_to(100)(text.trim().trim_end_matches('%'))
}

pub(super) fn parse_ring_size(text: &str) -> Result<u32, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text
        .strip_suffix("ib")
        .or(text.strip_suffix('b'))
        .unwrap_or(&text);
    let page = rustix::param::page_size() as u64;
    let sizes = page..=abi::PMI_MAX_RING_SIZE.into();
    let size = parse_number(number, 1024).filter(|n| n.is_power_of_two() && sizes.contains(n));
    size.map(|n| n as u32)
        .ok_or(format!("give a power of two from {}K to 256M", page >> 10))
}

/// A rate in hertz, or `max` for the highest that the kernel allows perf events.
pub(super) fn parse_rate(text: &str) -> Result<u32, String> {
    match highest_rate().filter(|_| text.trim().eq_ignore_ascii_case("max")) {
        Some(highest) => Ok(highest.min(abi::PMI_MAX_FREQUENCY)),
        None => up_to(abi::PMI_MAX_FREQUENCY)(text),
    }
}

/// perf's size of a ring: pages, or bytes with a unit. It is rounded up to a power of two.
pub(super) fn parse_pages(text: &str) -> Result<u32, String> {
    let (text, page) = (
        text.trim().to_ascii_lowercase(),
        rustix::param::page_size() as u64,
    );
    let unit = if text.ends_with(['b', 'k', 'm', 'g']) {
        1
    } else {
        page
    };
    let number = parse_number(text.trim_end_matches('b'), 1024).filter(|&number| number > 0);
    let size = number.and_then(|number| {
        number
            .checked_mul(unit)?
            .max(page)
            .checked_next_power_of_two()
    });
    let size = size.filter(|&size| size <= abi::PMI_MAX_RING_SIZE.into());
    size.map(|size| size as u32)
        .ok_or("give a number of pages, or a size up to 256M".into())
}

/// How stacks are found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CallGraph {
    /// By frame pointers, to any depth that was given.
    Records(Option<u32>),
    /// By unwind tables, with the bytes that perf events are to copy, if they were given.
    Tables(Option<u32>),
}

pub(super) fn parse_call_graph(text: &str) -> Result<CallGraph, String> {
    let (method, number) = text
        .split_once(',')
        .map_or((text, None), |(method, number)| (method, Some(number)));
    let number = |most| number.map(up_to(most)).transpose();
    match &*method.trim().to_ascii_lowercase() {
        "fp" => number(abi::PMI_MAX_CHAIN_DEPTH).map(CallGraph::Records),
        "dwarf" => number(u16::MAX.into()).map(CallGraph::Tables),
        _ => Err("use fp for frame pointers, or dwarf for unwind tables".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_several_spellings() {
        for text in ["100000", "0x186A0", "100_000", "100k", " 100K "] {
            assert_eq!(up_to(100_000)(text), Ok(100_000), "{text}");
        }
        for text in [
            "",
            "0",
            "-1",
            "100001",
            "1.5",
            "k",
            "é",
            "18446744073709551615k",
        ] {
            assert!(up_to(100_000)(text).is_err(), "{text}");
        }
        assert_eq!(parse_percent("5%"), Ok(5));
    }

    #[test]
    fn ring_sizes_are_binary() {
        for text in ["1048576", "0x100000", "1024k", "1M", "1MB", "1 MiB"] {
            assert_eq!(parse_ring_size(text), Ok(1 << 20), "{text}");
        }
        for text in ["1000000", "512", "512M", "4G"] {
            assert!(parse_ring_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn perfs_ring_sizes_are_pages_or_bytes_and_round_up() {
        let page = rustix::param::page_size() as u32;
        assert_eq!(
            ["8", "5", "1b"].map(parse_pages),
            [8, 8, 1].map(|n| Ok(n * page))
        );
        assert_eq!(["3M", "4096K"].map(parse_pages), [Ok(4 << 20), Ok(4 << 20)]);
        assert!(["0", "1G", "many"]
            .iter()
            .all(|text| parse_pages(text).is_err()));
    }
}
