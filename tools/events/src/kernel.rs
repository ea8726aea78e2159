// SPDX-License-Identifier: MIT OR Apache-2.0

//! The events that the kernel counts itself: software events and tracepoints.

use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use crate::aliases::same_name;
use crate::Error;

const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;

/// An event that takes no counter of the PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelEvent {
    /// Its `type` for `perf_event_open`.
    #[serde(rename = "type")]
    pub kind: u32,
    /// Its `config`.
    pub config: u64,
}

/// A software event, under perf's names for it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Software {
    /// The usual name first.
    pub names: &'static [&'static str],
    /// Which event.
    pub event: KernelEvent,
    /// One line.
    pub description: &'static str,
}

const fn software(
    config: u64,
    names: &'static [&'static str],
    description: &'static str,
) -> Software {
    Software {
        names,
        event: KernelEvent {
            kind: SOFTWARE,
            config,
        },
        description,
    }
}

/// Every software event.
#[rustfmt::skip]
pub const SOFTWARE_EVENTS: &[Software] = &[
    software(0, &["cpu-clock"], "Nanoseconds, by a timer on each CPU"),
    software(1, &["task-clock"], "Nanoseconds for which the task ran"),
    software(2, &["page-faults", "faults"], "Page faults"),
    software(3, &["context-switches", "cs"], "Switches from one task to another"),
    software(4, &["cpu-migrations", "migrations"], "Moves of a task to another CPU"),
    software(5, &["minor-faults"], "Page faults that needed no I/O"),
    software(6, &["major-faults"], "Page faults that waited for I/O"),
];

impl KernelEvent {
    /// The time for which a task ran.
    pub const TASK_CLOCK: Self = Self {
        kind: SOFTWARE,
        config: 1,
    };

    /// Whether it counts nanoseconds, and not occurrences.
    pub fn is_clock(self) -> bool {
        self.kind == SOFTWARE && self.config <= 1
    }

    /// Whether it can happen while a program's own code runs.
    pub fn happens_in_user_mode(self) -> bool {
        self.kind == SOFTWARE && !matches!(self.config, 3 | 4)
    }

    pub(crate) fn software(name: &str) -> Option<Self> {
        let has_name = |known: &&Software| known.names.iter().any(|known| same_name(known, name));
        SOFTWARE_EVENTS
            .iter()
            .find(has_name)
            .map(|known| known.event)
    }

    pub(crate) fn tracepoint(group: &str, name: &str) -> Result<Self, Error> {
        const FOLDER: &str = "/sys/kernel/tracing/events";
        let id = std::fs::read_to_string(format!("{FOLDER}/{group}/{name}/id"));
        let problem = match id.map(|id| id.trim().parse()).map_err(|error| error.kind()) {
            Ok(Ok(config)) => {
                return Ok(Self {
                    kind: TRACEPOINT,
                    config,
                })
            }
            Err(ErrorKind::PermissionDenied) => "needs privilege; run it with sudo",
            _ if std::path::Path::new(FOLDER).exists() => {
                "does not exist; see /sys/kernel/tracing/available_events"
            }
            _ => "cannot be looked up; run `mount -t tracefs none /sys/kernel/tracing`",
        };
        Err(Error::Tracepoint {
            name: format!("{group}:{name}"),
            problem,
        })
    }
}
