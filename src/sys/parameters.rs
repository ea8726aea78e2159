// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, as the loader left them.

use super::c;
use kernel::prelude::*;

pub(crate) struct Given {
    pub(crate) delivery: &'static [u8],
    pub(crate) event: &'static [u8],
    pub(crate) period: u64,
    pub(crate) amu: bool,
    pub(crate) pcsr: &'static [u8],
}

pub(crate) fn given() -> Given {
    // SAFETY: The parameters are read-only, so the loader wrote them last, before `init`. A
    // `charp` is never null, ends in NUL, and is freed only after the module has exited.
    unsafe {
        Given {
            delivery: CStr::from_char_ptr(c::pmi_param_delivery).to_bytes(),
            event: CStr::from_char_ptr(c::pmi_param_event).to_bytes(),
            period: c::pmi_param_period as u64,
            amu: c::pmi_param_amu,
            pcsr: CStr::from_char_ptr(c::pmi_param_pcsr).to_bytes(),
        }
    }
}
