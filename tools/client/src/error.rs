// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns the device's errnos, refusals and warnings into a cause and a fix.

use std::{fmt, io};

use crate::abi::{self, pmi_event, pmi_refusal};
use crate::{cpus, DEVICE_PATH};

/// The result of a request to the device.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a request to the device failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say it.
pub enum Error {
    #[error("{DEVICE_PATH} is missing; load the module with `modprobe pmi_samples`, or run `pmi doctor`")]
    NotLoaded,
    #[error("permission denied: sampling needs access to {DEVICE_PATH} and CAP_PERFMON; run it with sudo")]
    NoPrivilege,
    #[error("the module speaks ABI version {0} and this program version {ours}; install both from one release", ours = abi::PMI_ABI_VERSION)]
    Version(u32),
    #[error("a stream takes at most {limit} {what}, not {asked}")]
    TooMany {
        what: &'static str,
        asked: usize,
        limit: u32,
    },
    #[error(
        "all {} streams of the device are in use; stop another profiler",
        abi::PMI_MAX_STREAMS
    )]
    TooManyStreams,
    #[error("threads x CPUs x events would need more than {} counters; name fewer CPUs, or sample the whole system", abi::PMI_MAX_TASK_COUNTERS)]
    TooManyCounters,
    #[error("no such process: {}", cpus::join(.0))]
    NoProcess(Vec<u32>),
    #[error("no PC-sample frame is known to the module; load it with pcsr=dt or pcsr=CPU:ADDRESS")]
    NoPcSampleFrame,
    #[error("the stream's rings are mapped; take its records from them")]
    AlreadyMapped,
    #[error("{0}")]
    Refused(Refusal),
    #[error("cannot {action}: {cause}")]
    System {
        action: &'static str,
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn system(action: &'static str, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        match cause.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => Self::NoPrivilege,
            _ => Self::System { action, cause },
        }
    }

    /// Explains a failure to configure or start a stream for the processes `pids`.
    pub(crate) fn of_request(action: &'static str, cause: io::Error, pids: &[u32]) -> Self {
        match cause.raw_os_error() {
            Some(libc::EMFILE) => Self::TooManyStreams,
            Some(libc::E2BIG) if !pids.is_empty() => Self::TooManyCounters,
            Some(libc::ESRCH) => Self::NoProcess(pids.into()),
            _ => Self::system(action, cause),
        }
    }
}

/// Why the hardware cannot serve a stream.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// A `PMI_REFUSED_*` number.
    pub reason: u32,
    /// Every CPU with that reason.
    pub cpus: Vec<u32>,
    /// The index of the first event that was refused.
    pub event: usize,
    /// What the message calls that event: its number, unless the caller puts a name here.
    pub event_name: String,
    /// The counters that the stream needs on each CPU.
    pub counters_needed: usize,
    /// Those that were free on the first of `cpus`.
    pub counters_free: u32,
}

impl Refusal {
    pub(crate) fn new(raw: &pmi_refusal, events: &[pmi_event]) -> Self {
        let event = raw.event as usize;
        let code = events
            .get(event)
            .map(|event| format!("{:#04x}", event.code));
        Self {
            reason: raw.reason,
            cpus: cpus::from_bitmap(&raw.cpus),
            event,
            event_name: code.unwrap_or_default(),
            counters_needed: events.len(),
            counters_free: raw.counters_free,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus = match self.cpus.len() {
            0 => "this machine".into(),
            1 => format!("CPU {}", self.cpus[0]),
            _ => format!("CPUs {}", cpus::format_list(&self.cpus)),
        };
        match self.reason {
            abi::PMI_REFUSED_NO_PMU => write!(
                f,
                "the kernel drives no PMU on {cpus}; check the device tree's pmu node or the \
                 hypervisor's settings, or run `pmi doctor`"
            ),
            abi::PMI_REFUSED_NO_INTERRUPT => write!(
                f,
                "the PMU has no overflow interrupt on {cpus}, so it can count but not sample; \
                 use `pmi stat`, or add the interrupt to the device tree's pmu node"
            ),
            abi::PMI_REFUSED_EVENT => write!(
                f,
                "event {} is not supported on {cpus}; `pmi events` lists those that are",
                self.event_name
            ),
            abi::PMI_REFUSED_COUNTERS => {
                if let Some(cpu) = self.cpus.first() {
                    write!(f, "cpu {cpu}: ")?;
                }
                match self.counters_needed {
                    1 => write!(f, "1 event needs 1 counter")?,
                    n => write!(f, "{n} events need {n} counters")?,
                }
                let free = self.counters_free;
                let verb = if free == 1 { "is" } else { "are" };
                write!(
                    f,
                    ", but {free} {verb} free; drop an event or stop the other profiler"
                )
            }
            abi::PMI_REFUSED_SILENT => write!(
                f,
                "counters overflow but no interrupt arrives on {cpus}; the firmware describes the \
                 PMU's interrupts wrongly, so run `pmi doctor`, or sample only the other CPUs"
            ),
            abi::PMI_REFUSED_NO_FRAME => write!(
                f,
                "there is no PC-sample frame to poll on {cpus}; check the module's pcsr= \
                 parameter and the kernel's log"
            ),
            abi::PMI_REFUSED_NO_POLLER => write!(
                f,
                "polling needs one online CPU that is not watched, and no other polling \
                 stream; leave a CPU out of -C, or stop the other recording"
            ),
            reason => write!(
                f,
                "the device refused the stream on {cpus}, for reason {reason}"
            ),
        }
    }
}

/// A sentence for each `PMI_WARN_*` bit in `warnings`.
pub fn describe_warnings(warnings: u32) -> Vec<String> {
    let bits = (0..u32::BITS)
        .map(|n| 1 << n)
        .filter(|bit| warnings & bit != 0);
    bits.map(|bit| match bit {
        abi::PMI_WARN_NO_COUNTER => {
            "another user of the PMU took a counter, so samples are missing".into()
        }
        abi::PMI_WARN_DETACHED => {
            "a target ran a setuid program, and was not sampled from there on".into()
        }
        abi::PMI_WARN_UNSUPPORTED => {
            "an online CPU is unsupported and was left out; run `pmi doctor`".into()
        }
        _ => format!("the module gave the unknown warning {bit:#x}"),
    })
    .collect()
}
