// SPDX-License-Identifier: MIT OR Apache-2.0

//! Says how `delivery=entry` serves each CPU, or why it does not.

use std::collections::BTreeMap;

use pmi_client::{abi, Device};

use crate::check::{Check, Verdict};

const CHAINED: &str = "samples are right, but cost what they do with delivery=chained";

/// One check for each path that some of `cpus` have. With another delivery there is none.
pub(crate) fn checks(device: &Device, cpus: &[u32]) -> Vec<Check> {
    let mut paths: BTreeMap<u32, (Vec<u32>, u64)> = BTreeMap::new();
    if device.info().delivery == abi::PMI_DELIVERY_ENTRY {
        for entry in cpus.iter().filter_map(|&cpu| device.entry(cpu).ok()) {
            let (cpus, overflows) = paths.entry(entry.path).or_default();
            cpus.push(entry.cpu);
            *overflows += entry.overflows;
        }
    }
    let check = |(path, (cpus, served)): (u32, (Vec<u32>, u64))| {
        Some(judge(path, served)?.about("entry", &cpus))
    };
    paths.into_iter().filter_map(check).collect()
}

fn judge(path: u32, served: u64) -> Option<Verdict> {
    let count = format!("{served} overflows so far, which /proc/interrupts does not count");
    let off =
        |why: &str, fix: &str| Verdict::warn(format!("the hook is off, as {why}; {CHAINED}"), fix);
    Some(match path {
        abi::PMI_ENTRY_VECTOR => Verdict::pass(format!("the vector has served {count}")),
        abi::PMI_ENTRY_HANDLER => Verdict::pass(format!(
            "the C handler has served {count}; the vector is ruled out by one of kCFI, KASAN, \
             stack erasing, software PAN, SSBD in firmware and early_irq.vector=0"
        )),
        abi::PMI_ENTRY_EDGE => off(
            "the interrupt is not level-triggered",
            "correct the pmu node's `interrupts`",
        ),
        abi::PMI_ENTRY_NOHZ_FULL => off(
            "RCU does not watch programs here",
            "take these CPUs out of nohz_full=",
        ),
        abi::PMI_ENTRY_ECHOES => off(
            "the line drops so late that interrupts came twice",
            "use delivery=chained on this machine",
        ),
        _ => return None,
    })
}
