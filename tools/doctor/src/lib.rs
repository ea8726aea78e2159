// SPDX-License-Identifier: MIT OR Apache-2.0

//! Describes a machine's PMUs and checks that they work.
