// SPDX-License-Identifier: GPL-2.0

//! `delivery=entry`: plain samples are served at the start of the interrupt, before the GIC and the
//! generic code. For all else the hook changes nothing, and the overflow goes on as in `chained`.

use super::{callback::RELAYED, direct, dispatch::dispatch, echo::Echoes};
use crate::{
    abi::*,
    arch::{
        pmu::CYCLE_COUNTER,
        sysreg::{self, Timer},
    },
    atomic::{AtomicU64, Ordering::Relaxed},
    overflow::sampler::{Sampler, Way},
    sys::{
        cpu,
        early::{self, Early, EarlyHook, Site},
        errno,
        hook::{Hooked, Hooks},
        irq::{self, Verdict},
        perf::RawRegisters,
        pmu::Wiring,
    },
};
use kernel::prelude::*;

/// One CPU's hook.
#[repr(C)]
struct Watch {
    /// While the hook is on, the cycle counter's flag. Otherwise [`OFF`] and a `PMI_ENTRY_*` cause,
    /// which no overflows can equal, so the usual sample needs one comparison for both.
    usual: AtomicU64,
    echoes: Echoes,
}

const ON: u64 = 1 << CYCLE_COUNTER;
const OFF: u64 = 1 << 63;

impl Watch {
    #[inline(always)]
    fn turn_off(&self, cause: u32) {
        self.usual.store(OFF | u64::from(cause), Relaxed);
    }
}

static SITES: [Site<Watch, Sampler>; early::CPUS] = [const {
    Site::new(Watch {
        usual: AtomicU64::new(OFF),
        echoes: Echoes::new(),
    })
}; early::CPUS];

fn watch_of(cpu: u32) -> Option<&'static Watch> {
    SITES.get(cpu as usize).map(|site| &site.state)
}

/// A `PMI_ENTRY_*` number for `cpu`, and how many overflows its hook has served.
pub(crate) fn status(cpu: u32) -> (u32, u64) {
    watch_of(cpu).map_or((PMI_ENTRY_NONE, 0), |watch| {
        let path = match watch.usual.load(Relaxed) {
            ON if early::uses_vector() => PMI_ENTRY_VECTOR,
            ON => PMI_ENTRY_HANDLER,
            off => off as u32,
        };
        (path, watch.echoes.served())
    })
}

/// Both kinds of hook. The early ones go first, so that each of their echoes is still claimed.
pub(crate) struct Entry {
    _early: KVec<EarlyHook>,
    _behind: Hooks,
}

pub(super) fn install(wiring: &[Wiring]) -> Result<Entry> {
    // SAFETY: The handler only makes a `Hooked` of its arguments.
    let _behind = unsafe { Hooks::install(wiring, on_interrupt) }?;
    let from_user = match direct::needs_care(wiring) {
        true => from_user_carefully,
        false => from_user,
    };
    let mut _early = KVec::new();
    for wired in wiring {
        let site = SITES.get(wired.cpu() as usize).ok_or(EINVAL)?;
        // An edge stays pending at the GIC, however soon the overflow is cleared.
        if !wired.line().is_level {
            site.state.turn_off(PMI_ENTRY_EDGE);
            continue;
        }
        // SAFETY: Each function only makes an `Early<Watch, Sampler>` of its arguments, and the site is
        // this CPU's.
        match unsafe { EarlyHook::request(wired, site, from_user, from_kernel) } {
            Err(error) if error == errno::not_supported() => {
                site.state.turn_off(PMI_ENTRY_NOHZ_FULL)
            }
            hook => {
                _early.push(hook?, GFP_KERNEL)?;
                site.state.usual.store(ON, Relaxed);
            }
        }
    }
    Ok(Entry { _early, _behind })
}

/// The hook for programs, where no hypervisor and no branch record buffer can need anything of us.
///
/// # Safety
///
/// For the kernel to call, as an `EarlyHook` with a `Site<Watch, Sampler>`.
#[export_name = "pmi_early_user"]
#[link_section = ".noinstr.text"]
unsafe extern "C" fn from_user(registers: RawRegisters, site: *mut c_void) -> bool {
    // SAFETY: These are the kernel's arguments, and the token ends with this call.
    handle::<false>(unsafe { Early::new(registers, site) }, Way::EarlyUser)
}

/// The hook for programs on all other machines.
///
/// # Safety
///
/// As for [`from_user`].
#[export_name = "pmi_early_careful"]
#[link_section = ".noinstr.text"]
unsafe extern "C" fn from_user_carefully(registers: RawRegisters, site: *mut c_void) -> bool {
    // SAFETY: These are the kernel's arguments, and the token ends with this call.
    handle::<true>(unsafe { Early::new(registers, site) }, Way::EarlyUser)
}

/// The hook for the kernel's own code.
///
/// # Safety
///
/// As for [`from_user`].
#[export_name = "pmi_early_kernel"]
#[link_section = ".noinstr.text"]
unsafe extern "C" fn from_kernel(registers: RawRegisters, site: *mut c_void) -> bool {
    // SAFETY: These are the kernel's arguments, and the token ends with this call.
    handle::<true>(unsafe { Early::new(registers, site) }, Way::Early)
}

#[inline(always)]
fn handle<const CAREFUL: bool>(mut early: Early<'_, Watch, Sampler>, way: Way) -> bool {
    if early::CPUS == 0 {
        return false;
    }
    let (watch, overflows) = (early.state(), early.overflows());
    if overflows == watch.usual.load(Relaxed) && serve::<CAREFUL>(&mut early, CYCLE_COUNTER, way) {
        return true;
    }
    if overflows != 0 {
        return handle_rest(early, overflows);
    }
    let (pc, ticks) = (early.interrupted().registers.pc(), Timer::Virtual.ticks());
    if !(watch.echoes).note_other(pc, ticks, sysreg::ticks_per_second()) {
        watch.turn_off(PMI_ENTRY_ECHOES);
    }
    false
}

/// Apart from [`handle`], so that the usual sample pays for none of this one's registers.
#[inline(never)]
#[link_section = ".noinstr.text"]
extern "C" fn handle_rest(mut early: Early<'_, Watch, Sampler>, overflows: u64) -> bool {
    let is_on = early.state().usual.load(Relaxed) == ON;
    is_on
        && overflows & overflows.wrapping_sub(1) == 0
        && serve::<true>(&mut early, overflows.trailing_zeros(), Way::Early)
}

#[inline(always)]
fn serve<const CAREFUL: bool>(
    early: &mut Early<'_, Watch, Sampler>,
    counter: u32,
    way: Way,
) -> bool {
    if CAREFUL && early.has_branch_users() {
        return false;
    }
    let echoes = &early.state().echoes;
    let ours = match way {
        Way::EarlyUser => early.same_event(),
        _ => early.event(counter, &RELAYED),
    };
    let Some(mut ours) = ours else {
        return false;
    };
    let (pc, ticks) = (ours.at.registers.pc(), Timer::Virtual.ticks());
    if direct::serve_plain(&mut ours, way, ticks).is_none() {
        return false;
    }
    if CAREFUL {
        ours.event.reenable();
    }
    echoes.note_overflow(pc, ticks);
    true
}

/// Stands in for arm-pmu's handler, behind the hook.
///
/// # Safety
///
/// For the kernel to call, as the handler of a hooked line.
#[export_name = "pmi_entry_handler"]
unsafe extern "C" fn on_interrupt(irq: c_int, cookie: *mut c_void) -> Verdict {
    // SAFETY: These are the kernel's arguments, and the token ends with this call.
    let mut hooked = unsafe { Hooked::new(irq, cookie) };
    let rich = |handler| direct::serve_usual::<true>(handler, Way::Rich);
    let is_echo = || watch_of(cpu::this()).is_some_and(|watch| watch.echoes.claim());
    irq::verdict(hooked.handler().and_then(rich).is_some() || dispatch(hooked) || is_echo())
}
