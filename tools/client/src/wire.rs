// SPDX-License-Identifier: MIT OR Apache-2.0

//! Converts between the ABI's structures and their bytes.

use crate::abi;

/// A structure of the device's ABI.
///
/// # Safety
///
/// The type has no padding, and every bit pattern is a value of it.
pub unsafe trait Wire: Copy {
    /// Copies a value from the start of `bytes`, which need no alignment, if they are enough.
    #[inline]
    fn read_from(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..size_of::<Self>())?;
        // SAFETY: `bytes` has the size of `Self`, and any such bytes are a `Self`.
        Some(unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }

    /// The value as the device writes it.
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: Without padding, every byte of `self` is initialised.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

macro_rules! wire {
    ($($name:ident),*) => {$(
        // SAFETY: The header builds its structures from integers alone, each naturally aligned
        // and with every hole spelled out as a field.
        unsafe impl Wire for abi::$name {}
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
wire!(pmi_header, pmi_sample, pmi_detail, pmi_lost, pmi_stream, pmi_totals);
