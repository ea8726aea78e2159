// SPDX-License-Identifier: MIT OR Apache-2.0

//! The environment that we were started with, for the command that we launch.

use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStringExt;

/// Each variable as `NAME=VALUE`.
///
/// In a program with file capabilities, the C library hides LD_LIBRARY_PATH, TMPDIR and others.
/// The command has no capabilities and must see them, so they are taken from where the kernel put
/// them.
pub(super) fn variables() -> Vec<CString> {
    let current = || {
        let join = |(name, value)| {
            [name, "=".into(), value]
                .into_iter()
                .collect::<std::ffi::OsString>()
        };
        let variables = std::env::vars_os().map(join);
        variables
            .flat_map(|variable| CString::new(variable.into_vec()))
            .collect()
    };
    let Some(block) = original() else {
        return current();
    };
    let variables = block
        .split(|&byte| byte == 0)
        .filter(|bytes| !bytes.is_empty());
    variables.flat_map(CString::new).collect()
}

/// The kernel's copy, if the exec gave us capabilities but left us the same user.
fn original() -> Option<Vec<u8>> {
    use rustix::process::{getegid, geteuid, getgid, getuid};
    // SAFETY: It takes an integer, and only reads the auxiliary vector.
    let is_secure = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    if !is_secure || getuid() != geteuid() || getgid() != getegid() {
        return None;
    }
    // Such a process may not open its own /proc/self/environ. Fields 50 and 51 are its bounds.
    let status = fs::read("/proc/self/stat").ok()?;
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    let mut fields = std::str::from_utf8(after_name)
        .ok()?
        .split_whitespace()
        .skip(50 - 3);
    let mut address = || {
        fields
            .next()?
            .parse::<usize>()
            .ok()
            .filter(|&address| address != 0)
    };
    let (start, end) = (address()?, address()?);
    let length = end.checked_sub(start)?;
    // SAFETY: The range is at the top of our stack, which stays mapped. Changing a variable makes
    // a new string elsewhere, so nothing writes here after the program's start.
    let block = unsafe { std::slice::from_raw_parts(start as *const u8, length) };
    Some(block.into())
}
