// SPDX-License-Identifier: MIT OR Apache-2.0

//! Says what perf events are to sample, and turns that into their attributes.

use std::fs::File;
use std::io;

use pmi_client::cpus::Cluster;
use pmi_client::perf::sys;
use pmi_client::{abi, Config};
use pmi_events::Spec;

use crate::perf_support::{GIVES_CGROUPS, LOST_FORMAT};
use crate::Error;

/// x30, as perf numbers registers.
pub(super) const LINK_REGISTER: u64 = 30;
/// x0 to x30, sp and the PC.
const ALL_REGISTERS: u64 = (1 << 33) - 1;
/// Each sample takes this much of the ring, however little of the stack is in use.
const DEFAULT_COPY_SIZE: u32 = 8 << 10;

/// What a [`PerfSource`](super::PerfSource) samples.
#[derive(Debug, Default)]
pub struct PerfRequest {
    /// The events.
    pub specs: Vec<Spec>,
    /// Their period, or with `config.frequency` their rate.
    pub period: u64,
    /// The processes, the CPUs, the stacks and the ring, as the device would be asked for them.
    pub config: Config,
    /// With `config.user_stacks`, the bytes of a stack that each sample copies.
    pub copy_size: Option<u32>,
    /// Only these threads of the processes, and not what they start.
    pub threads: Vec<u32>,
    /// The folder of the cgroup to which samples are limited. It cannot go with processes.
    pub cgroup: Option<File>,
    /// Also log each thread's switches, forks, execs and exit. A `SwitchSource` sets this.
    pub logs_switches: bool,
}

fn sysctl(name: &str) -> Option<u32> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}"))
        .ok()?
        .trim()
        .parse()
        .ok()
}

/// The most samples a second that the kernel allows perf events now.
pub fn highest_rate() -> Option<u32> {
    sysctl("perf_event_max_sample_rate")
}

impl PerfRequest {
    /// The most frames in a stack, which the kernel limits. It counts the sample's PC among them.
    pub(super) fn stack_depth(&self) -> Option<u32> {
        let most = sysctl("perf_event_max_stack")
            .unwrap_or(127)
            .clamp(1, abi::PMI_MAX_CHAIN_DEPTH)
            - 1;
        let wanted = self
            .config
            .stack_depth
            .unwrap_or(abi::PMI_DEFAULT_CHAIN_DEPTH);
        self.config.stacks.then(|| wanted.min(most))
    }

    pub(super) fn attributes(&self, cluster: &Cluster, spec: &Spec) -> sys::perf_event_attr {
        let mut attributes = pmi_counting::event_attributes(cluster, spec);
        let depth = self.stack_depth();
        let fields = [
            (
                true,
                sys::PERF_SAMPLE_IDENTIFIER
                    | sys::PERF_SAMPLE_IP
                    | sys::PERF_SAMPLE_TID
                    | sys::PERF_SAMPLE_TIME,
            ),
            // With a fixed period, this would make a software event sample every occurrence.
            (self.config.frequency, sys::PERF_SAMPLE_PERIOD),
            (
                depth.is_some(),
                sys::PERF_SAMPLE_CALLCHAIN | sys::PERF_SAMPLE_REGS_USER,
            ),
            (self.config.user_stacks, sys::PERF_SAMPLE_STACK_USER),
            (*GIVES_CGROUPS, sys::PERF_SAMPLE_CGROUP),
        ];
        attributes.sample_type = fields
            .iter()
            .filter(|field| field.0)
            .map(|field| u64::from(field.1))
            .sum();
        attributes.sample_max_stack = depth.map_or(0, |depth| depth as u16 + 1);
        // Recent kernels refuse an ordinary user any call chain that could have their frames.
        attributes.set_exclude_callchain_kernel(spec.exclude_kernel.into());
        attributes.sample_regs_user = depth.map_or(0, |_| 1 << LINK_REGISTER);
        if self.config.user_stacks {
            let size = self.copy_size.unwrap_or(DEFAULT_COPY_SIZE);
            attributes.sample_stack_user = size.min(abi::PMI_MAX_STACK_COPY).next_multiple_of(8);
            attributes.sample_regs_user = ALL_REGISTERS;
            attributes.set_exclude_callchain_user(1);
        }
        attributes.read_format = *LOST_FORMAT;
        attributes.__bindgen_anon_1.sample_period = self.period;
        attributes.set_freq(self.config.frequency.into());
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_use_clockid(1);
        attributes.set_disabled(1);
        attributes.set_enable_on_exec(self.config.on_exec.into());
        attributes.set_inherit((!self.config.pids.is_empty() && self.threads.is_empty()).into());
        if self.logs_switches {
            attributes.set_context_switch(1);
            attributes.set_task(1);
            attributes.set_comm(1);
            attributes.set_sample_id_all(1);
        }
        attributes
    }

    /// Names the cause of a failure to open `spec`, and the fix.
    pub(super) fn explain(&self, cause: io::Error, spec: &Spec) -> Error {
        let fix = match cause.raw_os_error().unwrap_or(0) {
            libc::EACCES | libc::EPERM if sysctl("perf_event_paranoid") > Some(2) => {
                return Error::Paranoid
            }
            libc::EACCES | libc::EPERM if self.config.pids.is_empty() => {
                "; to sample every task, run it with sudo, or else give a command or -p"
            }
            libc::EACCES | libc::EPERM if !spec.exclude_kernel => {
                "; to sample the kernel, run it with sudo"
            }
            libc::EACCES | libc::EPERM => "; to sample another user's process, run it with sudo",
            libc::EOPNOTSUPP => "; the PMU has no overflow interrupt, so use `-e cpu-clock`",
            libc::EMFILE => {
                "; it takes a descriptor for each thread and CPU, so raise `ulimit -Hn`"
            }
            _ => "",
        };
        Error::Event {
            event: spec.name.clone(),
            cause,
            fix,
        }
    }
}
