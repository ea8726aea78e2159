// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whose events are counted, and the labels under which counts are added up.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use pmi_client::cgroup::Hierarchy;
use pmi_client::process;
use serde::Serialize;

/// What one set of counts covers. Without any label, it is everything that was counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Scope {
    /// The cgroup's path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    /// The VM's name, or else its VMM's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm: Option<String>,
    /// The VMM's process, since two VMs may have one name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// The thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// Its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm: Option<String>,
    /// The PMU's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u32>,
}

#[derive(Debug)]
pub(crate) enum Tasks {
    All,
    Cgroup(File),
    /// These three include whatever the tasks start. A command counts from its exec.
    Command(u32),
    Processes(Vec<u32>),
    Threads(Vec<u32>),
}

impl Tasks {
    /// The threads to attach to now, from the lowest id.
    pub(crate) fn threads(&self) -> Vec<u32> {
        let mut tids = match self {
            Self::All | Self::Cgroup(_) => Vec::new(),
            Self::Command(pid) => vec![*pid],
            Self::Processes(pids) => pids
                .iter()
                .flat_map(|&pid| process::threads(pid))
                .flatten()
                .collect(),
            Self::Threads(tids) => tids.clone(),
        };
        tids.sort_unstable();
        tids.dedup();
        tids
    }
}

/// Tasks to count.
#[derive(Debug)]
pub struct Subject {
    pub(crate) scope: Scope,
    pub(crate) tasks: Tasks,
}

impl Subject {
    fn unlabelled(tasks: Tasks) -> Self {
        let scope = Scope::default();
        Self { scope, tasks }
    }

    /// Every task.
    pub fn system() -> Self {
        Self::unlabelled(Tasks::All)
    }

    /// A process from its next exec, with its children.
    pub fn command(pid: u32) -> Self {
        Self::unlabelled(Tasks::Command(pid))
    }

    /// Running processes, with their threads and future children.
    pub fn processes(pids: &[u32]) -> Result<Self> {
        for &pid in pids {
            process::threads(pid)?;
        }
        Ok(Self::unlabelled(Tasks::Processes(pids.into())))
    }

    /// Running threads, with those that they start.
    pub fn threads(tids: &[u32]) -> Self {
        Self::unlabelled(Tasks::Threads(tids.into()))
    }

    /// Each of its threads by itself, labelled. None, unless it is processes or threads.
    pub fn each_thread(&self) -> Vec<Self> {
        let labelled = |tid| {
            let name = fs::read(format!("/proc/{tid}/comm")).ok()?;
            let mut subject = Self::threads(&[tid]);
            subject.scope.tid = Some(tid);
            subject.scope.comm = Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into());
            Some(subject)
        };
        self.tasks
            .threads()
            .into_iter()
            .filter_map(labelled)
            .collect()
    }

    /// A cgroup, with its descendants.
    pub fn cgroup(hierarchy: &Hierarchy, path: &Path) -> Result<Self> {
        let (_, path) = hierarchy.resolve(path)?;
        let folder = hierarchy.folder(&path);
        let file = File::open(&folder)
            .with_context(|| format!("cannot open cgroup {}", path.display()))?;
        // The true root has no type. As a cgroup, it counts nothing until a controller is enabled.
        let mut subject = Self::unlabelled(match folder.join("cgroup.type").exists() {
            true => Tasks::Cgroup(file),
            false => Tasks::All,
        });
        subject.scope.cgroup = Some(path.to_string_lossy().into_owned());
        Ok(subject)
    }

    /// Each running KVM guest that we may see, with its VMM's threads.
    pub fn vms() -> Result<Vec<Self>> {
        let vm = |pid| {
            let arguments = process::command_line(pid).ok()?;
            let program = || Some(String::from_utf8_lossy(arguments.first()?).into_owned());
            let mut subject = Self::processes(&[pid]).ok()?;
            subject.scope.vm = process::vm_name(&arguments).or_else(program);
            subject.scope.pid = Some(pid);
            Some(subject)
        };
        let vmms = process::all()?.into_iter().filter(|&pid| has_vm(pid));
        Ok(vmms.filter_map(vm).collect())
    }

    /// Whether it is a command that we launch.
    pub fn is_command(&self) -> bool {
        matches!(self.tasks, Tasks::Command(_))
    }

    /// Its labels.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }
}

fn has_vm(pid: u32) -> bool {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter();
    (files.flatten().flatten())
        .filter_map(|file| fs::read_link(file.path()).ok())
        .any(|target| target.as_os_str() == "anon_inode:kvm-vm")
}
