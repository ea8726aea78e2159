// SPDX-License-Identifier: GPL-2.0

//! The activity monitors: answers `PMI_IOC_AMU`.

mod hardware;
mod registers;

pub(crate) use hardware::is_allowed;

use crate::{
    abi::{pmi_amu, pmi_amu_cpu},
    arch::sysreg,
    sys::user::Wire,
};
use kernel::{prelude::*, uaccess::UserSlice};

pub(crate) fn read(request: pmi_amu) -> Result<pmi_amu> {
    const ENTRY: usize = size_of::<pmi_amu_cpu>();
    let possible = kernel::cpu::nr_cpu_ids();
    if request.cpu_size as usize != ENTRY || request.nr_cpus < possible {
        return Err(EINVAL);
    }
    let address = UserPtr::from_addr(request.cpus as usize);
    let mut writer = UserSlice::new(address, possible as usize * ENTRY).writer();
    let mut nr_cpus = 0;
    for entry in hardware::read_all()?.iter().flatten() {
        writer.write_slice(entry.as_bytes())?;
        nr_cpus += 1;
    }
    Ok(pmi_amu {
        nr_cpus,
        timer_frequency: sysreg::ticks_per_second() as u32,
        ..request
    })
}
