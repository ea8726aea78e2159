// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns event counts into metrics, alarms and advice.
