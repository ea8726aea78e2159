// SPDX-License-Identifier: MIT OR Apache-2.0

//! Opens and reads perf events, in groups that the kernel schedules as one.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use anyhow::anyhow;
use pmi_client::cpus::Cluster;
use pmi_client::perf::{attributes, sys, Event};
use pmi_events::Spec;

use crate::count::Reading;

/// What an event is attached to.
#[derive(Clone, Copy)]
pub(crate) enum Site<'a> {
    Cpu(u32),
    Cgroup(&'a File, u32),
    Thread {
        tid: u32,
        cpu: Option<u32>,
        from_exec: bool,
    },
    /// The calling thread alone.
    Caller,
}

/// The attributes of `spec` on `cluster`, or of one of the kernel's events anywhere.
pub fn event_attributes(cluster: &Cluster, spec: &Spec) -> sys::perf_event_attr {
    let mut attributes = match spec.kernel {
        Some(event) => attributes(event.kind, event.config),
        None => attributes(cluster.pmu_type, spec.code.into()),
    };
    attributes.set_exclude_user(spec.exclude_user.into());
    attributes.set_exclude_kernel(spec.exclude_kernel.into());
    attributes.set_exclude_hv(spec.exclude_kernel.into());
    attributes.set_exclude_host(spec.exclude_host.into());
    attributes.set_exclude_guest(spec.exclude_guest.into());
    attributes
}

/// An event that takes no counter. Its running time is the time that a thread spent on a CPU.
pub(crate) fn clock_attributes() -> sys::perf_event_attr {
    user_only(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into())
}

pub(crate) fn user_only(pmu_type: u32, config: u64) -> sys::perf_event_attr {
    let mut attributes = attributes(pmu_type, config);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// Opens a member of `leader`'s group, or a leader, which starts disabled.
pub(crate) fn open(
    mut attributes: sys::perf_event_attr,
    site: Site,
    leader: Option<&Event>,
) -> io::Result<Event> {
    let times = sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING;
    attributes.read_format = times.into();
    attributes.set_disabled(leader.is_none().into());
    match site {
        Site::Cpu(cpu) => Event::open(&attributes, None, Some(cpu), leader),
        Site::Cgroup(folder, cpu) => {
            Event::open_in_cgroup(&attributes, folder.as_fd(), cpu, leader)
        }
        Site::Caller => Event::open(&attributes, Some(0), None, leader),
        Site::Thread {
            tid,
            cpu,
            from_exec,
        } => {
            attributes.set_inherit(1);
            attributes.set_enable_on_exec((from_exec && leader.is_none()).into());
            Event::open(&attributes, Some(tid), cpu, leader)
        }
    }
}

pub(crate) fn read(event: &Event) -> io::Result<Reading> {
    let mut words = [0; 3];
    if event.read(&mut words)? != words.len() {
        return Err(io::Error::other(
            "another user of the PMU holds the counters; stop it, or name fewer events",
        ));
    }
    let [value, enabled, running] = words;
    Ok(Reading {
        value,
        enabled,
        running,
    })
}

/// Whether we may count events in the kernel, and not only in user mode.
pub fn may_count_kernel() -> bool {
    let mut attributes = clock_attributes();
    attributes.set_exclude_kernel(0);
    let opened = open(attributes, Site::Caller, None);
    !opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// Whether we may count every task on a CPU.
pub fn may_count_cpus() -> bool {
    let opened = open(clock_attributes(), Site::Cpu(0), None);
    !opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// Names the cause of a failure to open `spec`, and the fix.
pub(crate) fn explain(error: io::Error, spec: &Spec, site: Site) -> anyhow::Error {
    let fix = match (error.raw_os_error().unwrap_or(0), site) {
        (libc::EACCES | libc::EPERM, Site::Cpu(_) | Site::Cgroup(..)) => {
            "; counting other users' tasks needs sudo or CAP_PERFMON"
        }
        (libc::EACCES | libc::EPERM, _)
            if spec.kernel.is_some_and(|e| !e.happens_in_user_mode()) =>
        {
            "; it happens in the kernel, so run it with sudo"
        }
        (libc::EACCES | libc::EPERM, _) if !spec.exclude_kernel => {
            "; run it with sudo, add `:u` to count user mode alone, or lower \
             kernel.perf_event_paranoid"
        }
        (libc::EACCES | libc::EPERM, _) => {
            "; run it with sudo, or set kernel.perf_event_paranoid to 2"
        }
        (libc::EMFILE, _) => "; raise `ulimit -Hn`, or name fewer events or CPUs",
        (libc::ENOENT | libc::EINVAL, Site::Cgroup(..)) => {
            "; cgroup v2 needs the perf_event controller, which comes with CONFIG_CGROUP_PERF \
             once the root's cgroup.subtree_control has enabled any other"
        }
        _ => "",
    };
    anyhow!("cannot count {}: {error}{fix}", spec.name)
}
