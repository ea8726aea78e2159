// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `pmi topdown` found, from live counters or from a file.

use pmi_counting::topdown::Analysis;

/// One cluster's drill-down.
pub struct Finding {
    pub cluster: String,
    pub cycles: Option<u64>,
    pub analysis: Analysis,
}
