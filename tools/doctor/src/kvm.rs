// SPDX-License-Identifier: MIT OR Apache-2.0

//! Learns how KVM runs here, which decides what a sample can say about a guest.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use pmi_client::{abi, Device};
use serde::Serialize;

use crate::boot_log::{BootLog, KvmMode};

const KVM_CHECK_EXTENSION: u32 = 0xae03;
const KVM_CAP_ARM_PMU_V3: libc::c_ulong = 126;

/// The state of KVM.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Kvm {
    /// How it runs.
    pub mode: Option<KvmMode>,
    /// The width of a VMID.
    pub vmid_bits: Option<u32>,
    /// Whether a guest can be given a PMU of its own.
    pub guest_pmu: Option<bool>,
}

impl Kvm {
    pub(crate) fn survey(device: Option<&Device>, log: &BootLog) -> Self {
        if !Path::new("/sys/class/misc/kvm").exists() {
            return Self {
                mode: Some(KvmMode::None),
                vmid_bits: None,
                guest_pmu: Some(false),
            };
        }
        let info = device.map(Device::info);
        Self {
            mode: info.map(|info| mode(info.flags)).or_else(|| log.kvm_mode()),
            vmid_bits: info.map(|info| info.vmid_bits).filter(|&bits| bits != 0),
            guest_pmu: guest_pmu(),
        }
    }
}

fn mode(flags: u32) -> KvmMode {
    if flags & abi::PMI_INFO_PKVM != 0 {
        KvmMode::Protected
    } else if flags & abi::PMI_INFO_VHE != 0 {
        KvmMode::Vhe
    } else {
        KvmMode::Nvhe
    }
}

fn guest_pmu() -> Option<bool> {
    let kvm = File::open("/dev/kvm").ok()?;
    // SAFETY: The request takes an integer, and touches no memory of ours.
    let has = unsafe {
        libc::ioctl(
            kvm.as_raw_fd(),
            KVM_CHECK_EXTENSION as _,
            KVM_CAP_ARM_PMU_V3,
        )
    };
    (has >= 0).then_some(has > 0)
}
