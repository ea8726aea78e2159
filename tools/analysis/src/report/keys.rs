// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a report can be grouped and filtered by.

use std::fmt;
use std::rc::Rc;
use std::str::FromStr;

use anyhow::{anyhow, Error};
use pmi_processes::UNKNOWN;

use crate::profile::{file_name, Entry, Frame, Mode, Profile, Vm};

/// The bytes of a cache line, on every core that has SPE.
pub(super) const LINE_SIZE: u64 = 64;

/// A property of a sample.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Key {
    /// The function.
    Symbol,
    /// The source file and line.
    Line,
    /// The instruction's address, as binutils would print it for the file.
    Address,
    /// The program, library or kernel module.
    Dso,
    /// The thread's name.
    Comm,
    /// The process.
    Pid,
    /// The CPU's number.
    Cpu,
    /// The CPU's PMU, of which each kind of core has one.
    Cluster,
    /// User or kernel, of the host or of a guest.
    Mode,
    /// The virtual machine for which the work was done.
    Vm,
    /// The cgroup's path.
    Cgroup,
    /// The thread.
    Tid,
    /// Running, waiting for a CPU, or asleep.
    State,
    /// The address that was loaded or stored, from SPE.
    Data,
    /// The cache line of that address.
    Cacheline,
}

const NAMES: [(Key, &str); 15] = [
    (Key::Symbol, "symbol"),
    (Key::Line, "line"),
    (Key::Address, "address"),
    (Key::Dso, "dso"),
    (Key::Comm, "comm"),
    (Key::Pid, "pid"),
    (Key::Cpu, "cpu"),
    (Key::Cluster, "cluster"),
    (Key::Mode, "mode"),
    (Key::Vm, "vm"),
    (Key::Cgroup, "cgroup"),
    (Key::Tid, "tid"),
    (Key::State, "state"),
    (Key::Data, "data"),
    (Key::Cacheline, "cacheline"),
];

impl Key {
    /// Its spelling on the command line and in JSON.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// Whether it describes code, and so differs from frame to frame of one stack.
    pub fn is_of_code(self) -> bool {
        matches!(self, Self::Symbol | Self::Line | Self::Address | Self::Dso)
    }

    /// Whether it needs [`Options::data`](crate::Options::data).
    pub fn is_of_data(self) -> bool {
        matches!(self, Self::Data | Self::Cacheline)
    }

    pub(crate) fn value(self, profile: &Profile, entry: &Entry, frame: &Frame) -> Value {
        let context = &entry.context;
        let text = |text: Option<&Rc<str>>| Value::Text(text.map_or(UNKNOWN.into(), Rc::clone));
        match self {
            Self::Symbol => Value::function(frame),
            Self::Line => Value::Text(match (&frame.file, frame.line) {
                (Some(file), Some(line)) => format!("{file}:{line}").into(),
                _ => UNKNOWN.into(),
            }),
            Self::Address => text(frame.address.map(|a| format!("{a:#x}").into()).as_ref()),
            Self::Dso => Value::Text(frame.dso.clone()),
            Self::Comm => Value::Text(profile.machine.name(context.comm).clone()),
            Self::Pid | Self::Tid => {
                let host = match self {
                    Self::Pid => profile.machine.process(context.process).pid,
                    _ => Some(context.tid).filter(|&tid| tid != u32::MAX),
                };
                let in_guest = |(process, thread): (_, Option<u32>)| Value::InGuest {
                    host,
                    process,
                    thread: thread.filter(|_| self == Self::Tid),
                };
                (profile.guest_ids(entry)).map_or(Value::Number(host), in_guest)
            }
            Self::Data | Self::Cacheline => {
                let unit = if self == Self::Data { 1 } else { LINE_SIZE };
                let pid = profile.machine.process(context.process).pid;
                Value::Text(match entry.data.map(|address| address / unit * unit) {
                    None => "[no data]".into(),
                    Some(address) if address >> 63 != 0 => format!("{address:#x}").into(),
                    // Two processes' memories are not one.
                    Some(address) => format!("{address:#x} in {}", Value::Number(pid)).into(),
                })
            }
            Self::Cpu => Value::Number(profile.about.cpu(context.cpu)),
            Self::Cluster => {
                let cluster = profile.about.metadata.cluster_of(context.cpu.into());
                text(cluster.map(|cluster| cluster.name.as_str().into()).as_ref())
            }
            Self::Mode => Value::Text(context.mode.name().into()),
            Self::State => Value::Text(context.state.name().into()),
            Self::Vm => Value::Vm(profile.vm(context.process).cloned()),
            Self::Cgroup => text(profile.machine.cgroup(context.cgroup)),
        }
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let wanted = match lower.as_str() {
            "sym" | "function" => "symbol",
            "srcline" => "line",
            "addr" | "ip" => "address",
            "thread" => "tid",
            "tgid" => "pid",
            "symbol_daddr" => "data",
            "dcacheline" => "cacheline",
            other => other,
        };
        let found = NAMES.iter().find(|(_, name)| *name == wanted);
        found.map(|(key, _)| *key).ok_or_else(|| {
            let names = NAMES.map(|(_, name)| name).join(", ");
            anyhow!("there is no key \"{text}\"; choose from {names}")
        })
    }
}

/// What one key is for one row.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Value {
    /// A name, or "[unknown]".
    Text(Rc<str>),
    /// A function. A guest's never shares a row with the host's of the same name.
    Function {
        /// Demangled.
        name: Rc<str>,
        /// What tells it from other functions of that name: a static function's source file, or for
        /// unnamed code its own file and, if known, its start.
        origin: Option<Rc<str>>,
        /// Whether a guest ran it.
        guest: bool,
    },
    /// A number, unless it is unknown.
    Number(Option<u32>),
    /// A process or a thread in a guest.
    InGuest {
        /// The host's process or thread that ran it.
        host: Option<u32>,
        /// Its process's place among its VM's, from 1, in the order in which they were sampled.
        process: Option<u32>,
        /// The guest's own id for the thread, if its kernel shows that.
        thread: Option<u32>,
    },
    /// A VM, or nothing for the host's own work.
    Vm(Option<Rc<Vm>>),
}

impl Value {
    pub(crate) fn function(frame: &Frame) -> Self {
        Self::Function {
            name: frame.function.clone(),
            origin: frame.origin.clone(),
            guest: frame.is_guest,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(name) | Self::Function { name, .. } => f.write_str(name),
            Self::Number(Some(number)) => number.fmt(f),
            Self::Number(None) => f.write_str(UNKNOWN),
            Self::InGuest {
                host,
                process,
                thread,
            } => {
                write!(f, "{} guest", Self::Number(*host))?;
                process.map_or(Ok(()), |number| write!(f, " process {number}"))?;
                thread.map_or(Ok(()), |id| write!(f, " thread {id}"))
            }
            Self::Vm(Some(vm)) => f.write_str(&vm.name),
            Self::Vm(None) => f.write_str("[host]"),
        }
    }
}

/// Keeps the samples whose `key` is one of `wanted`.
#[derive(Clone, Debug)]
pub struct Filter {
    /// The property to look at.
    pub key: Key,
    /// Its values, as a report prints them.
    pub wanted: Vec<String>,
}

impl Filter {
    pub(crate) fn accepts(&self, value: &Value) -> bool {
        let text = value.to_string();
        self.wanted.iter().any(|wanted| match (self.key, value) {
            (_, Value::Function { name, origin, .. }) => {
                is_function(name, origin.as_deref(), wanted)
            }
            (Key::Dso, _) => text == *wanted || file_name(&text) == wanted,
            (Key::Mode, _) => {
                let is_guest = text.starts_with("guest") && text != Mode::GuestOrEntry.name();
                text.eq_ignore_ascii_case(wanted)
                    || (is_guest && wanted.eq_ignore_ascii_case("guest"))
            }
            (Key::State, _) => text.eq_ignore_ascii_case(wanted),
            (Key::Cgroup, _) => is_within(&text, wanted),
            (_, Value::Vm(Some(vm))) => vm.is_called(wanted),
            (_, Value::Number(Some(number))) => wanted.trim().parse() == Ok(*number),
            (_, Value::InGuest { host: Some(id), .. }) if wanted.trim().parse() == Ok(*id) => true,
            _ => text == *wanted,
        })
    }
}

/// Whether a user who types `wanted` means the function `name` from `origin`. A C++ function's
/// parameters may be left out. `name (origin)` picks one of several; unnamed code needs only its origin.
pub(crate) fn is_function(name: &str, origin: Option<&str>, wanted: &str) -> bool {
    let rest = name.strip_prefix(wanted);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
        || origin.is_some_and(|origin| {
            wanted == format!("{name} ({origin})")
                || (name == UNKNOWN && wanted.trim_matches(['[', ']']) == origin)
        })
}

fn is_within(cgroup: &str, ancestor: &str) -> bool {
    let ancestor = ancestor.strip_prefix("/sys/fs/cgroup").unwrap_or(ancestor);
    let mut parts = cgroup.split('/').filter(|part| !part.is_empty());
    let mut wanted = ancestor.split('/').filter(|part| !part.is_empty());
    wanted.all(|part| parts.next() == Some(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_reads_back_in_any_case() {
        for (key, name) in NAMES {
            assert_eq!(key.name(), name);
            assert_eq!(name.to_uppercase().parse::<Key>().unwrap(), key);
        }
    }

    #[test]
    fn a_cgroup_includes_its_descendants_only() {
        assert!(is_within("/web/a", "web"));
        assert!(is_within("/web/a", "/sys/fs/cgroup/web/"));
        assert!(!is_within("/website", "/web"));
        assert!(!is_within("/", "/web"));
    }
}
