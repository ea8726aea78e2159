// SPDX-License-Identifier: MIT OR Apache-2.0

//! Where `pmi amu` gets its counts: the module's reading of the AMU, or else the PMU.

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

use anyhow::{bail, Context, Result};
use pmi_client::abi::{self, pmi_amu_cpu};
use pmi_client::{cpus, Device};
use pmi_counting::amu::{self, Activity, Counter, Unit};
use pmi_counting::{Counters, Machine, Request, Snapshot, Subject};
use pmi_events::Catalog;

use crate::commands::measure;

/// /proc/stat counts idle time in hundredths of a second, so a shorter busy time is mostly error.
const SHORTEST_BUSY_SECONDS: f64 = 0.2;

pub enum Source {
    Amu { device: Device, cpus: Vec<u32> },
    Pmu { counters: Counters, why: String },
}

/// Every CPU at one moment.
#[derive(Clone)]
pub enum Reading {
    Amu {
        cpus: Vec<pmi_amu_cpu>,
        timer_frequency: u32,
    },
    Pmu {
        snapshot: Snapshot,
        start: Instant,
        skew: u64,
        idle: HashMap<u32, f64>,
    },
}

/// Every CPU between two readings.
pub struct Change {
    /// Why the counts are not the AMU's.
    pub without_amu: Option<String>,
    pub skew: u64,
    pub cpus: Vec<CpuChange>,
}

pub struct CpuChange {
    pub cpu: u32,
    pub activity: Activity,
    pub unit: Option<Unit>,
    pub counters: Vec<Counter>,
}

impl Source {
    /// `cpus` are the chosen ones; none means all.
    pub fn open(cpus: &[u32]) -> Result<Self> {
        let online = cpus::online()?;
        if let Some(cpu) = cpus.iter().find(|cpu| !online.contains(cpu)) {
            bail!(
                "CPU {cpu} is not online; choose among {}",
                cpus::format_list(&online)
            );
        }
        match Self::open_amu(cpus) {
            Ok(source) => Ok(source),
            Err(why) => {
                let counters = open_pmu(cpus)
                    .with_context(|| format!("{why}, and the PMU cannot stand in"))?;
                let why = why.to_string();
                Ok(Self::Pmu { counters, why })
            }
        }
    }

    fn open_amu(cpus: &[u32]) -> Result<Self> {
        let device = match Device::open() {
            Err(pmi_client::Error::NotLoaded) => {
                bail!("the AMU needs `modprobe pmi_samples amu=1`")
            }
            opened => opened?,
        };
        if device.info().flags & abi::PMI_INFO_AMU == 0 {
            bail!("the module was loaded without amu=1, so it leaves any AMU alone");
        }
        let cpus = cpus.to_vec();
        let source = Self::Amu { device, cpus };
        match source.read()? {
            Reading::Amu { cpus, .. } if cpus.iter().any(|cpu| cpu.version != 0) => Ok(source),
            _ => bail!("these CPUs have no AMU"),
        }
    }

    pub fn read(&self) -> Result<Reading> {
        Ok(match self {
            Self::Amu {
                device,
                cpus: chosen,
            } => {
                let (mut cpus, timer_frequency) = device.read_amu()?;
                cpus.retain(|cpu| chosen.is_empty() || chosen.contains(&cpu.cpu));
                Reading::Amu {
                    cpus,
                    timer_frequency,
                }
            }
            Self::Pmu { counters, .. } => {
                let start = Instant::now();
                let snapshot = counters.read()?;
                let skew = start.elapsed().as_nanos() as u64;
                Reading::Pmu {
                    snapshot,
                    start,
                    skew,
                    idle: idle_seconds(),
                }
            }
        })
    }

    pub fn compare(&self, earlier: &Reading, later: &Reading) -> Change {
        match (self, earlier, later) {
            (
                _,
                Reading::Amu { cpus: before, .. },
                Reading::Amu {
                    cpus,
                    timer_frequency,
                },
            ) => compare_amu(before, cpus, *timer_frequency),
            (
                Self::Pmu { counters, why },
                Reading::Pmu {
                    snapshot: before,
                    start: from,
                    idle: was_idle,
                    ..
                },
                Reading::Pmu {
                    snapshot,
                    start,
                    skew,
                    idle,
                },
            ) => {
                let change = |tally: pmi_counting::Tally| {
                    let cpu = tally.scope.cpu?;
                    let idle = || Some(idle.get(&cpu)? - was_idle.get(&cpu)?);
                    let busy = idle().map(|idle| (*start - *from).as_secs_f64() - idle);
                    let mut activity = Activity::default();
                    activity.counts =
                        [0, 1, 2, 3].map(|n| tally.counts[n].value().filter(|&n| n > 0));
                    activity.timer_frequency = timer_frequency();
                    activity.busy = busy.filter(|&busy| busy >= SHORTEST_BUSY_SECONDS);
                    Some(CpuChange {
                        cpu,
                        activity,
                        unit: None,
                        counters: Vec::new(),
                    })
                };
                let tallies = counters.tally(before, snapshot).into_iter();
                let mut cpus: Vec<_> = tallies.filter_map(change).collect();
                cpus.sort_by_key(|change| change.cpu);
                Change {
                    without_amu: Some(why.clone()),
                    skew: *skew,
                    cpus,
                }
            }
            _ => unreachable!("a source gives readings of its own kind"),
        }
    }

    pub fn finish(&self) -> Result<()> {
        if let Self::Pmu { counters, .. } = self {
            measure::note_lost_cpus(&counters.stop()?);
        }
        Ok(())
    }
}

/// A CPU that was offline at the earlier reading has no data.
pub fn compare_amu(earlier: &[pmi_amu_cpu], later: &[pmi_amu_cpu], timer_frequency: u32) -> Change {
    let change = |now: &pmi_amu_cpu| {
        let then = earlier.iter().find(|then| then.cpu == now.cpu);
        let counters = then.map_or(Vec::new(), |then| amu::counters(then, now));
        CpuChange {
            cpu: now.cpu,
            activity: amu::activity(&counters, timer_frequency),
            unit: Unit::of(now),
            counters,
        }
    };
    Change {
        without_amu: None,
        skew: amu::skew(earlier).max(amu::skew(later)),
        cpus: later.iter().map(change).collect(),
    }
}

fn open_pmu(cpus: &[u32]) -> Result<Counters> {
    let catalog = Catalog::default();
    let mut request = Request::default();
    for code in amu::EVENTS {
        request.specs.push(catalog.spec(code, "")?);
    }
    request.pairs = vec![(0, 1), (0, 2), (0, 3)];
    request.subjects = vec![Subject::system()];
    (request.cpus, request.per_cpu) = (cpus.to_vec(), true);
    let counters = Counters::open(&Machine::with_pmu()?, &request)?;
    counters.start()?;
    Ok(counters)
}

fn idle_seconds() -> HashMap<u32, f64> {
    let ticks_per_second = rustix::param::clock_ticks_per_second() as f64;
    let of_line = |line: &str| {
        let mut fields = line.strip_prefix("cpu")?.split(' ');
        let cpu = fields.next()?.parse().ok()?;
        let (idle, waiting): (f64, f64) =
            (fields.nth(3)?.parse().ok()?, fields.next()?.parse().ok()?);
        Some((cpu, (idle + waiting) / ticks_per_second))
    };
    fs::read_to_string("/proc/stat")
        .unwrap_or_default()
        .lines()
        .filter_map(of_line)
        .collect()
}

#[cfg(target_arch = "aarch64")]
fn timer_frequency() -> Option<u32> {
    let hertz: u64;
    // SAFETY: Linux lets every program read CNTFRQ_EL0, and the read changes nothing.
    unsafe { std::arch::asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nomem, nostack)) };
    hertz.try_into().ok()
}

#[cfg(not(target_arch = "aarch64"))]
fn timer_frequency() -> Option<u32> {
    None
}
