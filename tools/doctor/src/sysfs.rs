// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the files of sysfs and procfs that hold one value.

use std::fs;
use std::path::Path;
use std::str::FromStr;

pub(crate) fn read<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
