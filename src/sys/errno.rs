// SPDX-License-Identifier: GPL-2.0

//! Errors that the `kernel` crate names only since Linux 7.3.

use super::c;
use kernel::error::Error;

/// `EALREADY`
pub(crate) fn already() -> Error {
    Error::from_errno(-(c::PMI_EALREADY as i32))
}

/// `EOPNOTSUPP`
pub(crate) fn not_supported() -> Error {
    Error::from_errno(-(c::PMI_EOPNOTSUPP as i32))
}
