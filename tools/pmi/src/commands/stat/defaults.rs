// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `pmi stat` counts without -e, and with each -d.

use anyhow::Result;
use pmi_counting::Machine;
use pmi_events::{Catalog, Spec};

/// It fits six counters.
const BASIC: &str = "cycles instructions l1d_cache l1d_cache_refill br_pred br_mis_pred";
const DETAILS: [&str; 3] = [
    "l2d_cache l2d_cache_refill ll_cache_rd ll_cache_miss_rd stall_frontend stall_backend",
    "l1i_cache l1i_cache_refill l1d_tlb l1d_tlb_refill l1i_tlb l1i_tlb_refill",
    "dtlb_walk itlb_walk stall_backend_mem",
];

fn parse(lists: &[&str], modes: &str, catalog: &Catalog, machine: &Machine) -> Result<Vec<Spec>> {
    let names = lists.iter().flat_map(|list| list.split(' '));
    let mut specs = names
        .map(|name| catalog.parse_one(&format!("{name}{modes}")))
        .collect::<Result<Vec<_>, _>>()?;
    specs.retain(|spec| machine.can_count(spec));
    Ok(specs)
}

/// The default events that `machine` has. The time of a whole CPU says nothing, so with
/// `is_wide` there is no task-clock.
pub fn basic(
    modes: &str,
    is_wide: bool,
    catalog: &Catalog,
    machine: &Machine,
) -> Result<Vec<Spec>> {
    let mut lists = vec![BASIC];
    lists.extend((!is_wide).then_some("task-clock"));
    // These happen in the kernel.
    lists.extend(
        modes
            .is_empty()
            .then_some("context-switches cpu-migrations"),
    );
    lists.push("page-faults");
    parse(&lists, modes, catalog, machine)
}

/// The events of the first `level` degrees of detail that `machine` has.
pub fn details(level: u8, modes: &str, catalog: &Catalog, machine: &Machine) -> Result<Vec<Spec>> {
    parse(
        &DETAILS[..DETAILS.len().min(level.into())],
        modes,
        catalog,
        machine,
    )
}
