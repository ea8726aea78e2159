// SPDX-License-Identifier: GPL-2.0

//! The kernel's error numbers.

use crate::ffi::c_int;
use core::{convert::Infallible, num::NonZeroI32, num::TryFromIntError};

const MAX_ERRNO: c_int = 4095;

/// A negative error number, no lower than `-MAX_ERRNO`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(NonZeroI32);

pub type Result<T = (), E = Error> = core::result::Result<T, E>;

impl Error {
    /// A number that is no error becomes `EINVAL`.
    pub const fn from_errno(errno: c_int) -> Self {
        const INVALID: NonZeroI32 = NonZeroI32::new(-22).unwrap();
        match NonZeroI32::new(errno) {
            Some(number) if -MAX_ERRNO <= errno && errno < 0 => Self(number),
            _ => Self(INVALID),
        }
    }

    pub fn to_errno(self) -> c_int {
        self.0.get()
    }
}

/// These numbers are part of Linux's ABI.
pub mod code {
    macro_rules! codes {
        ($($name:ident = $number:literal,)*) => {
            $(pub const $name: super::Error = super::Error::from_errno(-$number);)*
        };
    }

    codes! {
        EPERM = 1,
        ENOENT = 2,
        ESRCH = 3,
        EINTR = 4,
        EIO = 5,
        E2BIG = 7,
        EAGAIN = 11,
        ENOMEM = 12,
        EACCES = 13,
        EFAULT = 14,
        EBUSY = 16,
        ENODEV = 19,
        EINVAL = 22,
        EMFILE = 24,
        ENOTTY = 25,
        ENOSPC = 28,
        ETIMEDOUT = 110,
        ERESTARTSYS = 512,
    }
}

impl From<TryFromIntError> for Error {
    fn from(_: TryFromIntError) -> Self {
        code::EINVAL
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

/// The result of a C function that fails with a negative number.
pub fn to_result(status: c_int) -> Result {
    match status {
        0.. => Ok(()),
        errno => Err(Error::from_errno(errno)),
    }
}

/// The result of a C function that fails with an `ERR_PTR`.
pub fn from_err_ptr<T>(pointer: *mut T) -> Result<*mut T> {
    match pointer as isize {
        errno if (-MAX_ERRNO as isize..0).contains(&errno) => {
            Err(Error::from_errno(errno as c_int))
        }
        _ => Ok(pointer),
    }
}
