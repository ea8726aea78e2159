// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counts events for tasks, CPUs and cgroups, on every cluster, and adds the readings up.

use std::collections::HashMap;
use std::io;

use anyhow::{bail, Result};
use pmi_client::cpus::{self, Cluster};
use pmi_client::perf::{raise_file_limit, Event};
use pmi_events::Spec;

use crate::count::{Count, Reading};
use crate::group::{self, Site};
use crate::machine::can_count;
use crate::metrics::{quotient, Pair};
use crate::roll_call::RollCall;
use crate::subject::Tasks;
use crate::{plan, trial, Machine, Scope, Subject};

/// The label of CPUs that have no PMU.
const NO_CLUSTER: &str = "no PMU";

/// How often to try to attach in a way that leaves no new thread in doubt.
const ATTEMPTS: usize = 8;

/// What to count.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The events.
    pub specs: Vec<Spec>,
    /// Those that must count at the same times, for the sake of their ratio.
    pub pairs: Vec<Pair>,
    /// Whose events. Each is added up by itself.
    pub subjects: Vec<Subject>,
    /// Count only on these CPUs; if there are none, on all.
    pub cpus: Vec<u32>,
    /// Keep CPUs apart.
    pub per_cpu: bool,
    /// Keep clusters apart.
    pub per_cluster: bool,
}

/// The chosen CPUs of one cluster, and its groups of indices into the events.
struct Part<'a> {
    cluster: Option<&'a Cluster>,
    cpus: Vec<u32>,
    plan: Vec<Vec<usize>>,
}

/// The events at one site, on one PMU.
struct Place {
    scope: usize,
    /// Each group's events with their indices, leader first.
    groups: Vec<Vec<(usize, Event)>>,
    /// perf says that a thread's event is enabled wherever the thread runs, even on a CPU where it
    /// cannot count. Scaling by that would invent events, so these tell the time spent here.
    clocks: Vec<Event>,
    /// The kernel's own events with their indices. They never take turns.
    kernel: Vec<(usize, Event)>,
    from_exec: bool,
    /// The CPU, if all its tasks are counted.
    whole_cpu: Option<u32>,
}

impl Place {
    fn leaders(&self) -> impl Iterator<Item = &Event> {
        let leaders = self.groups.iter().filter_map(|group| group.first());
        leaders
            .chain(&self.kernel)
            .map(|(_, event)| event)
            .chain(&self.clocks)
    }
}

/// Every counter's reading at one moment. The default is the moment before the start.
#[derive(Clone, Debug, Default)]
pub struct Snapshot(Vec<Reading>);

/// One scope's counts between two snapshots.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tally {
    /// What they cover.
    pub scope: Scope,
    /// One for each of the request's events.
    pub counts: Vec<Count>,
    /// Each pair's two counts, from the times when both had a counter.
    pairs: HashMap<Pair, [Count; 2]>,
}

impl Tally {
    /// The ratio of one of the request's pairs; `None` if either event stayed at zero.
    pub fn quotient(&self, pair: Pair) -> Option<f64> {
        let [numerator, denominator] = self.pairs.get(&pair)?;
        quotient(numerator.value(), denominator.value())
    }

    /// Adds one place's groups. An event in several of them is taken from the one that ran longest.
    fn add(&mut self, groups: &[HashMap<usize, Reading>], was_visited: bool) {
        let longest = |a: usize, b: usize| {
            let both = groups
                .iter()
                .filter_map(|g| Some([*g.get(&a)?, *g.get(&b)?]));
            both.max_by_key(|readings| readings[0].running)
        };
        for (index, count) in self.counts.iter_mut().enumerate() {
            match longest(index, index) {
                Some([reading, _]) => count.add(reading),
                None if was_visited => count.add_unsupported(),
                None => {}
            }
        }
        for (&(a, b), counts) in &mut self.pairs {
            for (count, reading) in counts.iter_mut().zip(longest(a, b).into_iter().flatten()) {
                count.add(reading);
            }
        }
    }
}

/// Open counters. They are given back when this is dropped.
pub struct Counters {
    /// A tally of nothing, for each scope.
    blank: Vec<Tally>,
    scopes: HashMap<Scope, usize>,
    places: Vec<Place>,
    late_threads: usize,
}

impl Counters {
    /// Opens the counters. Those of a command start at its exec, and the others at [`Self::start`].
    pub fn open(machine: &Machine, request: &Request) -> Result<Self> {
        raise_file_limit();
        let mut rolls: Vec<_> = (request.subjects.iter())
            .map(|subject| (subject, RollCall::default()))
            .collect();
        // Giving a doubtful thread its own counters could count it twice, so start afresh.
        for _ in 1..ATTEMPTS {
            let counters = Self::attach(machine, request, &mut rolls)?;
            if counters.late_threads == 0 {
                return Ok(counters);
            }
            drop(counters);
            for (subject, roll) in &mut rolls {
                roll.find_sleepers(&subject.tasks);
            }
        }
        Self::attach(machine, request, &mut rolls)
    }

    fn attach(
        machine: &Machine,
        request: &Request,
        rolls: &mut [(&Subject, RollCall)],
    ) -> Result<Self> {
        let parts = divide(machine, request)?;
        let mut counters = Self {
            blank: Vec::new(),
            scopes: HashMap::new(),
            places: Vec::new(),
            late_threads: 0,
        };
        let is_confined = parts.len() > 1 || !request.cpus.is_empty() || request.per_cpu;
        for (subject, roll) in rolls {
            let late = roll.attach(&subject.tasks, |threads| {
                for part in &parts {
                    for site in sites(&subject.tasks, threads, part, request)? {
                        let scope = counters.scope(request, subject, part, site);
                        let place = open_place(request, part, site, scope, is_confined)?;
                        counters.places.extend(place);
                    }
                }
                Ok(())
            })?;
            counters.late_threads += late;
        }
        Ok(counters)
    }

    fn scope(&mut self, request: &Request, subject: &Subject, part: &Part, site: Site) -> usize {
        let cluster = part.cluster.map_or(NO_CLUSTER, |cluster| &cluster.name);
        let scope = Scope {
            cluster: request.per_cluster.then(|| cluster.to_owned()),
            cpu: cpu_of(site).filter(|_| request.per_cpu),
            ..subject.scope.clone()
        };
        *self.scopes.entry(scope.clone()).or_insert_with(|| {
            let blank = |&pair| (pair, Default::default());
            self.blank.push(Tally {
                scope,
                counts: vec![Count::default(); request.specs.len()],
                pairs: request.pairs.iter().map(blank).collect(),
            });
            self.blank.len() - 1
        })
    }

    /// How many threads may be left out, since they started while the counters were being opened.
    /// Each is counted only if the thread that started it had its counters by then.
    pub fn late_threads(&self) -> usize {
        self.late_threads
    }

    /// Starts counting.
    pub fn start(&self) -> io::Result<()> {
        let places = self.places.iter().filter(|place| !place.from_exec);
        places.flat_map(Place::leaders).try_for_each(Event::enable)
    }

    /// Stops counting. It gives the CPUs that went offline, and have not been counted since.
    pub fn stop(&self) -> io::Result<Vec<u32>> {
        let mut lost = Vec::new();
        for place in &self.places {
            if let (Some(cpu), Some(leader)) = (place.whole_cpu, place.leaders().next()) {
                // Going offline stops the event's clock for good.
                if group::read(leader)?.enabled == group::read(leader)?.enabled {
                    lost.push(cpu);
                }
            }
            place.leaders().try_for_each(Event::disable)?;
        }
        Ok(lost)
    }

    /// Reads every counter.
    pub fn read(&self) -> io::Result<Snapshot> {
        let events = self.places.iter().flat_map(|place| {
            let members = place
                .groups
                .iter()
                .flatten()
                .chain(&place.kernel)
                .map(|(_, event)| event);
            place.clocks.iter().chain(members)
        });
        events
            .map(group::read)
            .collect::<Result<_, _>>()
            .map(Snapshot)
    }

    /// Adds up what happened between two of our snapshots, for each scope.
    pub fn tally(&self, earlier: &Snapshot, later: &Snapshot) -> Vec<Tally> {
        let earlier = (earlier.0.iter().copied()).chain(std::iter::repeat(Reading::default()));
        let mut changes = later
            .0
            .iter()
            .zip(earlier)
            .map(|(now, then)| now.since(&then));
        let mut tallies = self.blank.clone();
        for place in &self.places {
            let clocks = changes.by_ref().take(place.clocks.len());
            let stay = clocks
                .map(|clock| clock.running)
                .reduce(u64::saturating_add);
            let mut groups = Vec::new();
            for group in &place.groups {
                let readings = group.iter().zip(changes.by_ref());
                groups.push(readings.map(|(e, r)| (e.0, confine(r, stay))).collect());
            }
            let mut sums: HashMap<usize, Reading> = HashMap::new();
            for ((index, _), reading) in place.kernel.iter().zip(changes.by_ref()) {
                let sum = sums.entry(*index).or_default();
                sum.value += reading.value;
                sum.running += reading.running;
            }
            groups.push(sums);
            tallies[place.scope].add(&groups, stay != Some(0));
        }
        tallies
    }
}

/// Makes a reading's enabled time the time that its thread spent where it could count.
fn confine(mut reading: Reading, stay: Option<u64>) -> Reading {
    if let Some(stay) = stay {
        // The clock is another event, started and read a moment apart. That is no multiplexing.
        let missed = stay.saturating_sub(reading.running);
        reading.enabled = reading.running + if missed > stay / 100 { missed } else { 0 };
    }
    reading
}

fn divide<'a>(machine: &'a Machine, request: &Request) -> Result<Vec<Part<'a>>> {
    let online = cpus::online()?;
    if let Some(cpu) = request.cpus.iter().find(|cpu| !online.contains(cpu)) {
        let online = cpus::format_list(&online);
        bail!("CPU {cpu} is not online; choose among {online}");
    }
    let mut rest = match request.cpus.is_empty() {
        true => cpus::present()?,
        false => request.cpus.clone(),
    };
    let codes: Vec<u16> = request.specs.iter().map(|spec| spec.code).collect();
    let mut parts = Vec::new();
    for cluster in &machine.clusters {
        let cpus: Vec<u32>;
        (cpus, rest) = rest.iter().partition(|cpu| cluster.cpus.contains(cpu));
        if !cpus.is_empty() {
            let usable = |&index: &usize| can_count(cluster, &request.specs[index]);
            let events: Vec<usize> = (0..codes.len()).filter(usable).collect();
            let counters = trial::free_counters(cluster, &cpus, events.len());
            let plan = plan::groups(&codes, &events, &request.pairs, counters);
            let cluster = Some(cluster);
            parts.push(Part {
                cluster,
                cpus,
                plan,
            });
        }
    }
    let has_kernel_event = request.specs.iter().any(|spec| spec.kernel.is_some());
    if !has_kernel_event && parts.iter().all(|part| part.plan.is_empty()) {
        let names: Vec<&str> = request.specs.iter().map(|spec| &*spec.name).collect();
        let names = names.join(", ");
        bail!("not supported on these CPUs: {names}; `pmi events --supported` lists what is");
    }
    rest.retain(|cpu| online.contains(cpu));
    if !rest.is_empty() {
        let (cluster, cpus, plan) = (None, rest, Vec::new());
        parts.push(Part {
            cluster,
            cpus,
            plan,
        });
    }
    Ok(parts)
}

fn sites<'a>(
    tasks: &'a Tasks,
    tids: &[u32],
    part: &Part,
    request: &Request,
) -> io::Result<Vec<Site<'a>>> {
    let online = cpus::online()?;
    let cpus = part.cpus.iter().copied().filter(|cpu| online.contains(cpu));
    Ok(match *tasks {
        Tasks::All => cpus.map(Site::Cpu).collect(),
        Tasks::Cgroup(ref folder) => cpus.map(|cpu| Site::Cgroup(folder, cpu)).collect(),
        Tasks::Command(_) | Tasks::Processes(_) | Tasks::Threads(_) => {
            let from_exec = matches!(tasks, Tasks::Command(_));
            let cpus = match request.per_cpu || !request.cpus.is_empty() {
                true => cpus.map(Some).collect(),
                false => vec![None],
            };
            let on = |cpu| {
                tids.iter().map(move |&tid| Site::Thread {
                    tid,
                    cpu,
                    from_exec,
                })
            };
            cpus.into_iter().flat_map(on).collect()
        }
    })
}

fn cpu_of(site: Site) -> Option<u32> {
    match site {
        Site::Cpu(cpu) | Site::Cgroup(_, cpu) => Some(cpu),
        Site::Thread { cpu, .. } => cpu,
        Site::Caller => None,
    }
}

/// Gives `None` for a thread that has exited since it was listed.
fn open_place(
    request: &Request,
    part: &Part,
    site: Site,
    scope: usize,
    is_confined: bool,
) -> Result<Option<Place>> {
    let mut place = Place {
        scope,
        groups: Vec::new(),
        clocks: Vec::new(),
        kernel: Vec::new(),
        from_exec: matches!(
            site,
            Site::Thread {
                from_exec: true,
                ..
            }
        ),
        whole_cpu: cpu_of(site).filter(|_| matches!(site, Site::Cpu(_))),
    };
    let mut fill = || {
        for (cluster, members) in part.cluster.into_iter().cycle().zip(&part.plan) {
            let mut group: Vec<(usize, Event)> = Vec::new();
            for &index in members {
                let attributes = group::event_attributes(cluster, &request.specs[index]);
                let event = group::open(attributes, site, group.first().map(|first| &first.1));
                group.push((index, event.map_err(|error| (error, index))?));
            }
            place.groups.push(group);
        }
        // A thread is on this part's CPUs for only some of its time.
        let mut sites = vec![site];
        if let (
            Site::Thread {
                tid,
                cpu,
                from_exec,
            },
            true,
        ) = (site, is_confined)
        {
            let cpus = cpu.map_or(part.cpus.clone(), |cpu| vec![cpu]).into_iter();
            sites = cpus
                .map(|cpu| Site::Thread {
                    tid,
                    cpu: Some(cpu),
                    from_exec,
                })
                .collect();
            for &site in &sites {
                let clock = group::open(group::clock_attributes(), site, None);
                place.clocks.push(clock.map_err(|error| (error, 0))?);
            }
        }
        let specs = request.specs.iter().enumerate();
        for (index, spec) in specs.filter(|(_, spec)| spec.kernel.is_some()) {
            for &site in &sites {
                let event = group::open(
                    group::event_attributes(&Cluster::default(), spec),
                    site,
                    None,
                );
                place
                    .kernel
                    .push((index, event.map_err(|error| (error, index))?));
            }
        }
        Ok::<(), (io::Error, usize)>(())
    };
    match fill() {
        Ok(()) => Ok(Some(place)),
        Err((error, _)) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
        Err((error, index)) => Err(group::explain(error, &request.specs[index], site)),
    }
}
