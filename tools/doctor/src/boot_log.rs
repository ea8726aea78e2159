// SPDX-License-Identifier: MIT OR Apache-2.0

//! Facts that the kernel tells only in its log. They are unknown once the log has wrapped.

use serde::Serialize;

const SYSLOG_ACTION_READ_ALL: i32 = 3;
const SYSLOG_ACTION_SIZE_BUFFER: i32 = 10;

/// Where the host kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum KvmMode {
    /// There is no KVM.
    None,
    /// At EL2.
    Vhe,
    /// At EL1, under a small hypervisor of its own.
    Nvhe,
    /// At EL1, kept from its guests' state and VMIDs.
    Protected,
}

pub(crate) struct BootLog(String);

impl BootLog {
    /// Empty without the privilege to read it.
    pub(crate) fn read() -> Self {
        // SAFETY: this action takes no buffer.
        let size = unsafe { libc::klogctl(SYSLOG_ACTION_SIZE_BUFFER, std::ptr::null_mut(), 0) };
        // Each line gains a prefix on the way out, and it is the oldest that would not fit.
        let size = size.max(0).saturating_mul(2);
        let mut text = vec![0u8; size as usize];
        // SAFETY: the kernel writes at most `size` bytes, which is the length of `text`.
        let read = unsafe { libc::klogctl(SYSLOG_ACTION_READ_ALL, text.as_mut_ptr().cast(), size) };
        Self(String::from_utf8_lossy(&text[..read.max(0) as usize]).into_owned())
    }

    fn after(&self, prefix: &str) -> Option<&str> {
        self.0.split_once(prefix)?.1.lines().next()
    }

    /// How many counters the PMU has, and whether its interrupt is an NMI.
    pub(crate) fn pmu(&self, name: &str) -> Option<(u32, bool)> {
        let line = self.after(&format!("enabled with {name} PMU driver, "))?;
        let counters = line.split(' ').next()?.parse().ok()?;
        Some((counters, line.ends_with("using NMIs")))
    }

    pub(crate) fn kvm_mode(&self) -> Option<KvmMode> {
        let started = |line: &&str| line.contains("kvm [") && line.contains("mode initialized");
        let line = self.0.lines().find(started)?;
        Some(if line.contains("Protected ") {
            KvmMode::Protected
        } else if line.contains("Hyp ") {
            KvmMode::Nvhe
        } else {
            KvmMode::Vhe
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hvhe_is_not_taken_for_vhe() {
        let mode = |name| {
            BootLog(format!(
                "<6>kvm [1]: {name} mode initialized successfully\n"
            ))
            .kvm_mode()
        };
        assert_eq!(mode("VHE+NV2"), Some(KvmMode::Vhe));
        assert_eq!(mode("Hyp hVHE"), Some(KvmMode::Nvhe));
        assert_eq!(mode("Protected hVHE"), Some(KvmMode::Protected));
        assert_eq!(BootLog(String::new()).kvm_mode(), None);
    }
}
