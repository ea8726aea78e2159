// SPDX-License-Identifier: MIT OR Apache-2.0

//! Samples and counts arm64 PMU events, through /dev/pmi_samples and perf.
