// SPDX-License-Identifier: MIT OR Apache-2.0

//! Other names for events: perf's, and our presets.

/// perf's generic names, with the events that arm-pmu gives them on a generic PMUv3.
pub(crate) const ALIASES: &[(&str, u16)] = &[
    ("cycles", 0x11),
    ("cpu-cycles", 0x11),
    ("instructions", 0x08),
    ("cache-references", 0x04),
    ("cache-misses", 0x03),
    ("branches", 0x21),
    ("branch-instructions", 0x21),
    ("branch-misses", 0x10),
    ("bus-cycles", 0x1d),
    ("stalled-cycles-frontend", 0x23),
    ("idle-cycles-frontend", 0x23),
    ("stalled-cycles-backend", 0x24),
    ("idle-cycles-backend", 0x24),
    ("L1-dcache-loads", 0x04),
    ("L1-dcache-load-misses", 0x03),
    ("L1-dcache-stores", 0x41),
    ("L1-dcache-store-misses", 0x43),
    ("L1-icache-loads", 0x14),
    ("L1-icache-load-misses", 0x01),
    ("LLC-loads", 0x36),
    ("LLC-load-misses", 0x37),
    ("dTLB-loads", 0x25),
    ("dTLB-load-misses", 0x05),
    ("dTLB-stores", 0x4f),
    ("dTLB-store-misses", 0x4d),
    ("iTLB-loads", 0x26),
    ("iTLB-load-misses", 0x02),
    ("branch-loads", 0x12),
    ("branch-load-misses", 0x10),
    ("node-loads", 0x60),
    ("node-stores", 0x61),
];

/// A name for several events that answer one question. Each fits a PMU with six counters.
#[derive(Debug)]
#[non_exhaustive]
pub struct Preset {
    /// What `-e` calls it.
    pub name: &'static str,
    /// Its members' names.
    pub events: &'static [&'static str],
}

/// Every preset.
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "cpu",
        events: &["cycles", "instructions", "stall_frontend", "stall_backend"],
    },
    Preset {
        name: "cache",
        events: &[
            "l1d_cache_refill",
            "l1d_cache",
            "l1i_cache_refill",
            "l1i_cache",
            "l2d_cache_refill",
            "l2d_cache",
        ],
    },
    Preset {
        name: "branch",
        events: &[
            "br_mis_pred",
            "br_pred",
            "br_mis_pred_retired",
            "br_retired",
        ],
    },
    Preset {
        name: "tlb",
        events: &[
            "l1d_tlb_refill",
            "l1d_tlb",
            "l1i_tlb_refill",
            "l1i_tlb",
            "dtlb_walk",
            "itlb_walk",
        ],
    },
];

pub(crate) fn of(code: u16) -> impl Iterator<Item = &'static str> {
    ALIASES
        .iter()
        .filter(move |alias| alias.1 == code)
        .map(|alias| alias.0)
}

/// Whether two names differ at most in letter case, or in `-` for `_`.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.chars().map(fold).eq(b.chars().map(fold))
}

/// Whether `name` is `core`, with or without its family.
pub(crate) fn names_core(name: &str, core: &str) -> bool {
    same_name(name, core) || core.rsplit('-').take(1).any(|model| same_name(name, model))
}

pub(crate) fn fold(c: char) -> char {
    match c {
        '-' => '_',
        c => c.to_ascii_lowercase(),
    }
}
