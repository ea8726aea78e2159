// SPDX-License-Identifier: MIT OR Apache-2.0

//! Measures a region of the caller's own code.

use std::io;

use anyhow::{bail, ensure, Result};
use pmi_client::cpus::Cluster;
use pmi_client::own_counter::{OwnCounter, REQUEST_DIRECT_ACCESS};
use pmi_events::Spec;

use crate::group::{self, Site};
use crate::machine::can_count;
use crate::Machine;

/// Counters for the thread that made it, which it cannot leave.
///
/// ```no_run
/// let meter = pmi_counting::Meter::new("cycles:u,instructions:u")?;
/// let (sum, counts) = meter.measure(|| (0..1000u64).map(std::hint::black_box).sum::<u64>())?;
/// println!("{sum} took {:?} cycles", counts.get("cycles:u"));
/// # anyhow::Ok(())
/// ```
pub struct Meter {
    specs: Vec<Spec>,
    /// For each cluster, a counter for each event. Only the cluster that we are on counts.
    groups: Vec<Vec<OwnCounter>>,
}

/// What a region counted.
#[derive(Clone, Debug)]
pub struct Counts<'a> {
    specs: &'a [Spec],
    values: Vec<u64>,
}

impl Counts<'_> {
    /// The count of the event that was named so.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.iter()
            .find(|count| count.0 == name)
            .map(|count| count.1)
    }

    /// Each event's name and count, in the order given.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        let names = self.specs.iter().map(|spec| spec.name.as_str());
        names.zip(self.values.iter().copied())
    }
}

impl Meter {
    /// Takes a counter for each of `events`, written as for `-e`. They must all fit at once: a
    /// region is too short for taking turns. A preset brings those of its events that exist.
    pub fn new(events: &str) -> Result<Self> {
        let machine = Machine::with_pmu()?;
        let mut specs = machine.catalog(&[])?.parse(events)?;
        if let Some(spec) = specs.iter().find(|spec| spec.kernel.is_some()) {
            bail!(
                "a region counts only the PMU's events, and not {}",
                spec.name
            );
        }
        let exists = |spec: &Spec| machine.clusters.iter().all(|c| can_count(c, spec));
        specs.retain(|spec| spec.preset.is_none() || exists(spec));
        let lacking = specs.iter().find(|spec| !exists(spec));
        ensure!(
            lacking.is_none() && !specs.is_empty(),
            "{} is not supported on every CPU; `pmi events` lists what is",
            lacking.map_or(events, |spec| &spec.name)
        );
        let groups = machine.clusters.iter().map(|cluster| open(cluster, &specs));
        Ok(Self {
            groups: groups.collect::<Result<_>>()?,
            specs,
        })
    }

    /// Whether counters are read straight from their registers, without a system call.
    /// That needs the sysctl `kernel.perf_user_access` set to 1.
    pub fn reads_directly(&self) -> bool {
        self.read_directly(0).is_some()
    }

    /// Runs `region`, and gives its result and what it counted. Regions may nest.
    pub fn measure<T>(&self, region: impl FnOnce() -> T) -> io::Result<(T, Counts<'_>)> {
        let mut values = vec![0; self.specs.len()];
        for (event, value) in values.iter_mut().enumerate() {
            *value = self.read(event)?;
        }
        // The compiler must not move the work out from between the readings.
        let result = std::hint::black_box(std::hint::black_box(region)());
        for (event, value) in values.iter_mut().enumerate() {
            *value = self.read(event)?.wrapping_sub(*value);
        }
        let specs = &self.specs;
        Ok((result, Counts { specs, values }))
    }

    fn read(&self, event: usize) -> io::Result<u64> {
        if let Some(count) = self.read_directly(event) {
            return Ok(count);
        }
        let mut total = 0u64;
        for group in &self.groups {
            if event > 0 {
                // Only the leader's reading says that the group has lost its counters.
                group::read(group[0].event())?;
            }
            total = total.wrapping_add(group::read(group[event].event())?.value);
        }
        Ok(total)
    }

    fn read_directly(&self, event: usize) -> Option<u64> {
        let (mut total, mut is_live) = (0u64, false);
        for group in &self.groups {
            let (count, from_register) = group[event].peek();
            total = total.wrapping_add(count);
            is_live |= from_register;
        }
        is_live.then_some(total)
    }
}

fn open(cluster: &Cluster, specs: &[Spec]) -> Result<Vec<OwnCounter>> {
    let mut counters: Vec<OwnCounter> = Vec::new();
    for spec in specs {
        let leader = counters.first().map(OwnCounter::event);
        let mut attributes = group::event_attributes(cluster, spec);
        attributes.set_pinned(leader.is_none().into());
        // arm-pmu checks that a group fits, but leaves out a leader that it takes to stay off.
        attributes.set_enable_on_exec(1);
        attributes.__bindgen_anon_3.config1 = REQUEST_DIRECT_ACCESS;
        let event = match group::open(attributes, Site::Caller, leader) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) && leader.is_some() => {
                let (wanted, fit) = (specs.len(), counters.len());
                bail!("{wanted} events do not fit on the counters at once, but the first {fit} do")
            }
            opened => opened.map_err(|error| group::explain(error, spec, Site::Caller))?,
        };
        counters.push(OwnCounter::new(event)?);
    }
    if let Some(leader) = counters.first().map(OwnCounter::event) {
        leader.enable()?;
        group::read(leader)?;
    }
    Ok(counters)
}
