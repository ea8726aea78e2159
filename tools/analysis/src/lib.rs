// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns recordings into named, weighted profiles and exports them.
