// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names, numbers and descriptions of PMU events.
