// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes and reads pmi.data.
