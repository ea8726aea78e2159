// SPDX-License-Identifier: GPL-2.0

//! Copies the ABI's structures to and from user space.

use crate::abi::*;
use core::{marker::PhantomData, ptr, slice};
use kernel::{prelude::*, uaccess::UserSlice};

/// The largest request that a later ABI may make.
const MAX_REQUEST: usize = 4096;

/// A structure of the ABI.
///
/// # Safety
///
/// It must be made of integers alone, with no padding.
pub(crate) unsafe trait Wire: Copy + Default {
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: Without padding, every byte is initialised.
        unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    fn as_bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: As above, and any bytes make valid integers.
        unsafe { slice::from_raw_parts_mut(ptr::from_mut(self).cast(), size_of::<Self>()) }
    }
}

macro_rules! wire {
    ($($name:ty),*) => {$(
        // SAFETY: The header has only integers, and a test compiles it with `-Wpadded`.
        unsafe impl Wire for $name {}
    )*};
}

wire!(
    pmi_info,
    pmi_cpu_info,
    pmi_config,
    pmi_period,
    pmi_stats,
    pmi_refusal
);
wire!(pmi_stream, pmi_totals, pmi_amu, pmi_amu_cpu, pmi_entry);

/// The argument of an ioctl: a `T` that starts with its size, which a newer caller may exceed.
pub(crate) struct Request<T>(UserPtr, PhantomData<T>);

impl<T: Wire> Request<T> {
    /// Reads the request. Whatever follows our `T` must be zero.
    pub(crate) fn read(argument: usize) -> Result<(Self, T)> {
        let address = UserPtr::from_addr(argument);
        let mut size = [0; 4];
        UserSlice::new(address, size.len())
            .reader()
            .read_slice(&mut size)?;
        let size = u32::from_ne_bytes(size) as usize;
        if !(size_of::<T>()..=MAX_REQUEST).contains(&size) {
            return Err(EINVAL);
        }

        let mut reader = UserSlice::new(address, size).reader();
        let mut value = T::default();
        reader.read_slice(value.as_bytes_mut())?;
        while !reader.is_empty() {
            let mut rest = [0; 64];
            let length = reader.len().min(rest.len());
            reader.read_slice(&mut rest[..length])?;
            if rest != [0; 64] {
                return Err(E2BIG);
            }
        }
        Ok((Self(address, PhantomData), value))
    }

    /// Overwrites the request with `value`, and its size with ours.
    pub(crate) fn answer(&self, mut value: T) -> Result {
        if let Some(size) = value.as_bytes_mut().first_chunk_mut() {
            *size = (size_of::<T>() as u32).to_ne_bytes();
        }
        write(self.0, &value)
    }
}

pub(crate) fn write<T: Wire>(to: UserPtr, value: &T) -> Result {
    UserSlice::new(to, size_of::<T>())
        .writer()
        .write_slice(value.as_bytes())
}
