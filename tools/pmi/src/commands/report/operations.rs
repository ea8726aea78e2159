// SPDX-License-Identifier: MIT OR Apache-2.0

//! The columns and the JSON for what SPE saw, in reports and annotations.

use pmi_analysis::Operations;
use serde_json::{json, Value as Json};

use crate::ui::table::grouped;

pub const TITLES: [&str; 5] = ["L1 miss", "LLC miss", "TLB miss", "Mispred", "Latency"];

pub fn cells(operations: &Operations) -> [String; 5] {
    let latency = operations.latency();
    [
        grouped(operations.l1_misses),
        grouped(operations.llc_misses),
        grouped(operations.tlb_misses),
        grouped(operations.mispredictions),
        latency.map_or("no data".into(), |cycles| format!("{cycles:.0}")),
    ]
}

pub fn fields(operations: &Operations) -> Json {
    json!({
        "loads": operations.loads,
        "stores": operations.stores,
        "branches": operations.branches,
        "l1_misses": operations.l1_misses,
        "llc_misses": operations.llc_misses,
        "tlb_misses": operations.tlb_misses,
        "mispredictions": operations.mispredictions,
        "latency": operations.latency(),
    })
}
