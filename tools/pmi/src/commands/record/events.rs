// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decides which events are sampled and which are companions.

use std::path::PathBuf;

use anyhow::{bail, ensure, Result};
use pmi_client::abi::{self, pmi_cpu_info, pmi_event};
use pmi_client::{cpus, Config, Device};
use pmi_events::{Catalog, Spec};
use pmi_recording::Role;

use crate::ui::output;

/// The flags that name events.
#[derive(clap::Args)]
pub(super) struct EventFlags {
    /// Events or presets to sample, each as EVENT[:ukhGHp]; 8 counters at most [default: cycles]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,

    /// Events that are only counted, and whose counts each sample carries [default with --window:
    /// the events after the first of -e, or else instructions]
    #[arg(long, value_name = "EVENTS")]
    companion: Vec<String>,

    /// Give each sample the number of its events that were in a guest
    #[arg(long)]
    guest: bool,

    /// Leave guests out, as :H on each event does
    #[arg(long, conflicts_with = "guest")]
    no_guest: bool,

    /// More event names, from a JSON file or folder in perf's or Arm's format
    #[arg(long, value_name = "FILE")]
    event_file: Vec<PathBuf>,
}

/// The events as the user named them, before the PMU has had its say.
pub(super) struct Wanted {
    /// Whether the user named none.
    pub(super) is_default: bool,
    pub(super) sampled: Vec<Spec>,
    companions: Vec<Spec>,
    guest: bool,
}

/// An event that gets a counter.
pub(super) struct Chosen {
    pub(super) spec: Spec,
    pub(super) role: Role,
}

impl EventFlags {
    pub(super) fn any(&self) -> bool {
        !self.event.is_empty() || !self.companion.is_empty() || self.guest || self.no_guest
    }

    /// Whether an event has perf's modifier for exact PCs.
    pub(super) fn are_precise(&self) -> bool {
        self.event
            .iter()
            .any(|list| without_precision(list) != *list)
    }

    /// One of the given flags that only the module can serve.
    pub(super) fn module_flag(&self) -> Option<&'static str> {
        let companion = (!self.companion.is_empty()).then_some("--companion");
        companion.or(self.guest.then_some("--guest"))
    }

    pub(super) fn parse(&self, config: &Config) -> Result<Wanted> {
        let mut clusters = cpus::clusters().unwrap_or_default();
        let is_sampled = |cpu: &u32| config.cpus.is_empty() || config.cpus.contains(cpu);
        clusters.retain(|cluster| cluster.cpus.iter().any(is_sampled));
        let mut catalog = Catalog::new(clusters.iter().filter_map(|cluster| cluster.midr));
        for path in &self.event_file {
            catalog.load(path)?;
        }
        let parse = |lists: &[String]| match lists {
            [] => Ok(Vec::new()),
            _ => catalog.parse(&lists.join(",")),
        };
        let plain: Vec<_> = self
            .event
            .iter()
            .map(|list| without_precision(list))
            .collect();
        let (mut sampled, mut companions) = (parse(&plain)?, parse(&self.companion)?);
        if sampled.is_empty() {
            sampled.push(catalog.parse_one("cycles")?);
        }
        // In the kernel, a short window would count little but our own interrupt.
        if config.window.is_some() {
            sampled
                .iter_mut()
                .chain(&mut companions)
                .for_each(Spec::default_to_user);
        }
        for spec in sampled.iter_mut().chain(&mut companions) {
            ensure!(
                !(self.no_guest && spec.exclude_host),
                "{} counts only in guests; drop its G, or --no-guest",
                spec.name
            );
            spec.exclude_guest |= self.no_guest;
            let foreign = clusters
                .iter()
                .find(|c| c.midr.is_some_and(|m| !spec.applies_to(m)));
            if let Some(cluster) = foreign {
                let (name, cpus) = (&spec.name, cpus::format_list(&cluster.cpus));
                bail!("event {name} is not supported on CPUs {cpus}; choose the others with -C");
            }
        }
        Ok(Wanted {
            is_default: self.event.is_empty(),
            sampled,
            companions,
            guest: self.guest,
        })
    }
}

/// A list of events, less each `p` among their modifiers.
fn without_precision(list: &str) -> String {
    let plain = |event: &str| match event.rsplit_once(':') {
        // A tracepoint's name follows a colon too.
        Some((name, modifiers)) if modifiers.chars().all(|c| "uUkKhGgHpP".contains(c)) => {
            match modifiers.replace(['p', 'P'], "") {
                rest if rest.is_empty() && !modifiers.is_empty() => name.into(),
                rest => format!("{name}:{rest}"),
            }
        }
        _ => event.to_owned(),
    };
    list.split(',').map(plain).collect::<Vec<_>>().join(",")
}

/// Whether the PMU says that it does not have the event.
fn lacks(cpu: &pmi_cpu_info, code: u16) -> bool {
    match code {
        pmi_events::CYCLES => false,
        0..0x40 => (cpu.pmceid >> code) & 1 == 0,
        0x4000..0x4040 => (cpu.pmceid_ext >> (code - 0x4000)) & 1 == 0,
        _ => false,
    }
}

impl Wanted {
    /// Removes the events that the kernel counts itself, and that perf events must sample.
    pub(super) fn take_kernel_events(&mut self, config: &Config) -> Result<Vec<Spec>> {
        let is_kernels = |spec: &Spec| spec.kernel.is_some();
        if let Some(spec) = self
            .sampled
            .iter()
            .chain(&self.companions)
            .find(|spec| is_kernels(spec))
        {
            ensure!(
                self.companions.is_empty() && !self.guest && config.window.is_none(),
                "--companion, --guest and --window take only the PMU's events, and not {}",
                spec.name
            );
        }
        let kernels;
        (kernels, self.sampled) = self.sampled.drain(..).partition(is_kernels);
        Ok(kernels)
    }

    /// Sampled events, then companions. An event that was named and is missing stays in, for the
    /// device to refuse.
    pub(super) fn choose(self, device: &Device, config: &Config) -> Result<Vec<Chosen>> {
        let Self {
            mut sampled,
            mut companions,
            guest,
            ..
        } = self;
        let numbers = if config.cpus.is_empty() {
            cpus::online()?
        } else {
            config.cpus.clone()
        };
        let mut pmus: Vec<_> = numbers
            .iter()
            .filter_map(|&n| device.cpu_info(n).ok())
            .collect();
        pmus.retain(|cpu| cpu.flags & abi::PMI_CPU_PMU != 0);
        let is_missing = |code| pmus.iter().any(|cpu| lacks(cpu, code));
        for specs in [&mut sampled, &mut companions] {
            let (kept, dropped): (Vec<_>, Vec<_>) = specs
                .drain(..)
                .partition(|spec| spec.preset.is_none() || !is_missing(spec.code));
            let names: Vec<_> = dropped.iter().map(|spec| spec.name.as_str()).collect();
            let names = names.join(", ");
            if !dropped.is_empty() {
                ensure!(
                    !kept.is_empty(),
                    "none of {names} is supported here; see `pmi events`"
                );
                output::remark(format_args!(
                    "leaving out {names}: not supported on this core"
                ));
            }
            *specs = kept;
        }

        if config.window.is_some() && companions.is_empty() {
            companions = sampled.split_off(1);
            let instructions = pmi_events::INSTRUCTIONS;
            if companions.is_empty() && sampled[0].code != instructions && !is_missing(instructions)
            {
                let mut spec = sampled[0].clone();
                (spec.name, spec.code) =
                    (format!("instructions{}", spec.modifiers()), instructions);
                companions.push(spec);
            }
        }
        ensure!(
            sampled.len() == 1 || (companions.is_empty() && !guest),
            "--companion and --guest go with one sampled event, not {}; give -e only one",
            sampled.len()
        );
        let guest = guest.then(|| guest_part(&sampled[0])).transpose()?;
        let with_role = |role| move |spec| Chosen { spec, role };
        let chosen = sampled.into_iter().map(with_role(Role::Sampled));
        let chosen = chosen.chain(companions.into_iter().map(with_role(Role::Companion)));
        Ok(chosen.chain(guest.map(with_role(Role::Guest))).collect())
    }
}

fn guest_part(whole: &Spec) -> Result<Spec> {
    ensure!(
        !whole.exclude_host && !whole.exclude_guest,
        "--guest splits an event that counts both host and guest; drop G and H from {}",
        whole.name
    );
    let mut part = whole.clone();
    part.exclude_host = true;
    part.name = format!(
        "{}{}",
        whole.name.split(':').next().unwrap_or_default(),
        part.modifiers()
    );
    Ok(part)
}

impl Chosen {
    pub(super) fn to_raw(&self, period: u32) -> pmi_event {
        let is_sampled = self.role == Role::Sampled;
        let flags = [
            (self.spec.exclude_user, abi::PMI_EVENT_EXCLUDE_USER),
            (self.spec.exclude_kernel, abi::PMI_EVENT_EXCLUDE_KERNEL),
            (self.spec.exclude_host, abi::PMI_EVENT_EXCLUDE_HOST),
            (self.spec.exclude_guest, abi::PMI_EVENT_EXCLUDE_GUEST),
            (!is_sampled, abi::PMI_EVENT_COMPANION),
        ];
        pmi_event {
            code: self.spec.code.into(),
            flags: flags
                .iter()
                .filter(|(wanted, _)| *wanted)
                .map(|(_, flag)| flag)
                .sum(),
            period: if is_sampled { period.into() } else { 0 },
        }
    }
}
