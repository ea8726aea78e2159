// SPDX-License-Identifier: MIT OR Apache-2.0

//! Chooses who takes the samples, the module or perf events or both, and opens them.

use std::fs::{self, File};
use std::time::Duration;

use anyhow::{bail, ensure, Result};
use pmi_capture::source::{highest_rate, DeviceSource, PerfRequest, PerfSource, SwitchSource};
use pmi_capture::{Options, Session, Target};
use pmi_client::{process, Config, Device};
use pmi_counting::{supports, Machine};
use pmi_events::{Catalog, Spec};
use pmi_recording::Role;

use super::events::{Chosen, Wanted};
use crate::ui::output;

const DEFAULT_FREQUENCY: u32 = 4000;
const DEFAULT_PCSR_FREQUENCY: u32 = 1000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Source {
    /// The module where it can be used, and else perf events
    Auto,
    /// The module, by a counter's overflow interrupt
    Overflow,
    /// The kernel's perf events
    Perf,
    /// The module, where another core polls the PC-sample registers -F times a second
    Pcsr,
    /// The Statistical Profiling Extension, whose PCs are exact; -c counts operations [default: 65536]
    Spe,
}

/// What the user asked for.
pub(super) struct Plan {
    pub(super) source: Source,
    /// All but its events.
    pub(super) config: Config,
    /// That of -c or -F.
    pub(super) period: Option<u32>,
    /// That of `--call-graph dwarf,BYTES`.
    pub(super) copy_size: Option<u32>,
    pub(super) threads: Vec<u32>,
    /// The folder of the cgroup.
    pub(super) cgroup: Option<File>,
    /// A flag that was given and that only the module can serve.
    pub(super) module_flag: Option<&'static str>,
    /// Whether threads' time off their CPUs is wanted too.
    pub(super) off_cpu: bool,
    /// Whether every task is sampled only because nothing else was named.
    pub(super) has_no_target: bool,
}

impl Plan {
    pub(super) fn open(mut self, mut wanted: Wanted, options: Options) -> Result<Session> {
        let machine = Machine::current()?;
        ensure!(
            !self.off_cpu || matches!(&wanted.sampled[..], [spec] if follows_time(spec)),
            "--off-cpu measures time, so its one event must be cycles or cpu-clock, in every mode; drop -e"
        );
        let may_use_clock = wanted.is_default
            && self.module_flag.is_none()
            && matches!(self.source, Source::Auto | Source::Perf);
        if may_use_clock && machine.clusters.is_empty() {
            output::remark("this machine has no PMU, so sampling cpu-clock; `pmi doctor` says why");
            wanted.sampled = vec![clock()?];
        }
        let mut specs = wanted.take_kernel_events(&self.config)?;
        // Faults and the like come in bursts, which defeat a period that adapts.
        let has_clock = specs
            .iter()
            .filter_map(|spec| spec.kernel)
            .any(|event| event.is_clock());
        if wanted.sampled.is_empty() && !has_clock && self.period.is_none() {
            (self.config.frequency, self.period) = (false, Some(1));
        }

        let (mut sources, mut chosen): (Vec<Box<dyn pmi_capture::Source>>, _) = Default::default();
        let (device, hint) = self.device(!wanted.sampled.is_empty())?;
        if let Some(device) = device {
            chosen = wanted.choose(&device, &self.config)?;
            sources.push(Box::new(self.open_device(device, &chosen)?));
        } else if !wanted.sampled.is_empty() && self.off_cpu {
            // Its samples are times, so it also tells how much of the running time they miss.
            specs.push(clock()?);
        } else if !wanted.sampled.is_empty() {
            specs.splice(..0, self.supported(wanted.sampled, &machine)?);
        }
        if !specs.is_empty() {
            sources.push(Box::new(self.open_perf(specs, may_use_clock)?));
        }
        if self.off_cpu {
            sources.push(Box::new(self.open_switches(options.delay)?));
        }
        let mut session = Session::new(sources, &Target::from(&self.config), options)?;
        for (described, event) in session.metadata_mut().events.iter_mut().zip(chosen) {
            let Chosen { spec, role } = event;
            (described.name, described.role) = (spec.name, role);
            if self.config.pcsr && role == Role::Sampled {
                described.name = "pcsr".into();
            }
        }
        if let Some(hint) = hint {
            output::remark(format_args!("sampling through perf events; {hint}"));
        }
        Ok(session)
    }

    /// The device, if it is to take the PMU's events. If it cannot, what it would add.
    fn device(&self, has_pmu_events: bool) -> Result<(Option<Device>, Option<&'static str>)> {
        let rules_it_out = match self.source {
            Source::Perf => Some("--source perf"),
            _ if !self.threads.is_empty() => Some("-t"),
            _ if !has_pmu_events => Some("only the kernel's events"),
            _ => None,
        };
        let needs_it = match self.source {
            Source::Overflow => Some("--source overflow"),
            Source::Pcsr => Some("--source pcsr"),
            Source::Auto | Source::Perf | Source::Spe => self.module_flag,
        };
        match (needs_it, rules_it_out) {
            (Some(flag), Some(other)) => {
                bail!("{flag} needs the module, which is not used with {other}")
            }
            (None, Some(_)) => return Ok((None, None)),
            _ => {}
        }
        let hint = match Device::open() {
            Err(pmi_client::Error::NotLoaded) if needs_it.is_none() => {
                "as root after `modprobe pmi_samples`, samples cost less and are never throttled"
            }
            Err(pmi_client::Error::NoPrivilege) if needs_it.is_none() => {
                "with sudo, the module sees the kernel too, at a lower cost"
            }
            device => return Ok((Some(device?), None)),
        };
        Ok((None, Some(hint)))
    }

    fn open_device(&self, device: Device, events: &[Chosen]) -> Result<DeviceSource> {
        let mut config = self.config.clone();
        let rate = if config.pcsr {
            DEFAULT_PCSR_FREQUENCY
        } else {
            DEFAULT_FREQUENCY
        };
        config.events = events
            .iter()
            .map(|event| event.to_raw(self.period.unwrap_or(rate)))
            .collect();
        // With --guest, the reader does the splitting, by each sample's count.
        config.split_guests = !config.pcsr && events.iter().all(|event| event.role != Role::Guest);
        Ok(DeviceSource::new(device.configure(&config)?)?)
    }

    /// Refuses an event that a sampled CPU lacks, as perf would count zero. A preset does without it.
    fn supported(&self, mut specs: Vec<Spec>, machine: &Machine) -> Result<Vec<Spec>> {
        machine.require_pmu()?;
        let is_sampled = |cpu: &u32| self.config.cpus.is_empty() || self.config.cpus.contains(cpu);
        let clusters: Vec<_> = machine
            .clusters
            .iter()
            .filter(|c| c.cpus.iter().any(is_sampled))
            .collect();
        ensure!(
            !clusters.is_empty(),
            "the kernel drives no PMU on the CPUs of -C; use `-e cpu-clock`"
        );
        let is_missing = |spec: &Spec| {
            clusters
                .iter()
                .any(|cluster| supports(cluster, spec.code) == Some(false))
        };
        let names = |specs: &[Spec]| {
            let missing = specs.iter().filter(|spec| is_missing(spec));
            missing
                .map(|spec| &*spec.name)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let missing = names(&specs);
        specs.retain(|spec| spec.preset.is_none() || !is_missing(spec));
        ensure!(
            !specs.is_empty() && names(&specs).is_empty(),
            "not supported on these CPUs: {missing}; `pmi events --supported` lists what is"
        );
        if !missing.is_empty() {
            output::remark(format_args!(
                "leaving out {missing}: not supported on this core"
            ));
        }
        Ok(specs)
    }

    fn open_perf(&mut self, mut specs: Vec<Spec>, may_use_clock: bool) -> Result<PerfSource> {
        ensure!(
            self.cgroup.is_none() || self.config.pids.is_empty(),
            "perf events sample a cgroup or processes, but not both; drop --cgroup, or -p and -t"
        );
        if !pmi_counting::may_count_kernel() {
            specs.iter_mut().for_each(Spec::default_to_user);
        }
        if self.has_no_target && !pmi_counting::may_count_cpus() {
            output::remark("sampling your own processes; run it with sudo for all");
            self.config.pids = own_processes()?;
            ensure!(
                !self.config.pids.is_empty(),
                "you have no other process to sample; give a command"
            );
        }
        let mut period = self.period.unwrap_or(DEFAULT_FREQUENCY);
        if let Some(highest) =
            highest_rate().filter(|&highest| self.config.frequency && highest < period)
        {
            output::remark(format_args!(
                "sampling at {highest} Hz, the limit in kernel.perf_event_max_sample_rate"
            ));
            period = highest;
        }
        let opened = PerfSource::open(PerfRequest {
            specs,
            period: period.into(),
            config: self.config.clone(),
            copy_size: self.copy_size,
            threads: self.threads.clone(),
            cgroup: self.cgroup.as_ref().map(File::try_clone).transpose()?,
            ..PerfRequest::default()
        });
        match opened {
            Err(pmi_capture::Error::Event { cause, .. })
                if may_use_clock && cause.raw_os_error() == Some(libc::EOPNOTSUPP) =>
            {
                output::remark("the PMU has no overflow interrupt, so sampling cpu-clock");
                self.has_no_target = false;
                self.open_perf(vec![clock()?], false)
            }
            opened => Ok(opened?),
        }
    }

    fn open_switches(&self, delay: Duration) -> Result<SwitchSource> {
        let mut spec = Catalog::default().parse_one("context-switches")?;
        spec.exclude_kernel = !pmi_counting::may_count_kernel();
        let mut request = PerfRequest {
            specs: vec![spec],
            period: 1,
            config: self.config.clone(),
            threads: self.threads.clone(),
            ..PerfRequest::default()
        };
        request.config.frequency = false;
        Ok(SwitchSource::open(request, delay)?)
    }
}

/// Whether the event goes on evenly for as long as a thread runs.
fn follows_time(spec: &Spec) -> bool {
    let is_whole = !(spec.exclude_user || spec.exclude_host || spec.exclude_guest);
    is_whole
        && match spec.kernel {
            Some(event) => event.is_clock(),
            None => spec.code == pmi_events::CYCLES && !spec.exclude_kernel,
        }
}

fn clock() -> Result<Spec> {
    Ok(Catalog::default().parse_one("cpu-clock")?)
}

/// The other processes that we may look into, which is what perf events ask too.
fn own_processes() -> Result<Vec<u32>> {
    let mut pids = process::all()?;
    pids.retain(|&pid| {
        pid != std::process::id() && fs::read_link(format!("/proc/{pid}/exe")).is_ok()
    });
    Ok(pids)
}
