// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi amu`'s metrics, alarms and table.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use pmi_client::abi::PMI_AMU_GROUP1_COUNTERS;
use pmi_client::cpus::format_list;
use pmi_counting::alarm::Alarm;
use pmi_counting::amu::{self, Advice, Counter, Unit};
use pmi_counting::metrics::MEMORY_BOUND;
use pmi_counting::Scope;
use pmi_events::Catalog;
use serde::Serialize;

use super::source::{Change, CpuChange};
use crate::commands::stat::results::{Crossing, Kind};
use crate::ui::table::{grouped, percent, Align, Table};

const OPP_TABLES: &str = "/sys/kernel/debug/opp";
/// What alarms call the counts of [`amu::EVENTS`].
const COUNTS: [&str; 4] = ["cycles", "constant_cycles", "instructions", "memory_stalls"];

#[derive(Serialize)]
pub struct Results {
    #[serde(rename = "type")]
    kind: Kind,
    time: f64,
    seconds: f64,
    source: &'static str,
    reason: Option<String>,
    skew_ns: u64,
    cpus: Vec<Row>,
    alarms: Vec<Crossing>,
}

#[derive(Serialize)]
struct Row {
    cpu: u32,
    cycles: Option<u64>,
    constant_cycles: Option<u64>,
    instructions: Option<u64>,
    memory_stalls: Option<u64>,
    cpi: Option<f64>,
    memory_stall_ratio: Option<f64>,
    frequency: Option<f64>,
    frequency_is_estimate: bool,
    advice: Option<Advice>,
    voltage: Option<f64>,
    energy_index: Option<f64>,
    amu: Option<Unit>,
    counters: Vec<Counter>,
}

/// Gives the value of a name in an alarm, from a row and the seconds that it covers.
type Lookup = Box<dyn Fn(&Row, f64) -> Option<f64>>;

fn lookup(name: &str) -> Option<Lookup> {
    let name = name.to_ascii_lowercase();
    let event = Catalog::default()
        .parse_one(&name)
        .ok()
        .filter(|spec| spec.modifiers().is_empty());
    let count = (COUNTS.iter().position(|&count| count == name)).or_else(|| {
        amu::EVENTS
            .iter()
            .position(|&code| Some(code) == event.as_ref().map(|e| e.code))
    });
    if let Some(index) = count {
        return Some(Box::new(move |row, _| Some(row.counts()[index]? as f64)));
    }
    Some(match name.as_str() {
        "seconds" => Box::new(|_, seconds| Some(seconds)),
        "cpi" => Box::new(|row, _| row.cpi),
        "ipc" => Box::new(|row, _| row.cpi.map(f64::recip)),
        "memory_stall_ratio" => Box::new(|row, _| row.memory_stall_ratio),
        "frequency" => Box::new(|row, _| row.frequency),
        "energy_index" => Box::new(|row, _| row.energy_index),
        name => {
            let index = name
                .strip_prefix("aux")?
                .parse()
                .ok()
                .filter(|&n| n < PMI_AMU_GROUP1_COUNTERS)?;
            Box::new(move |row, _| Some(row.auxiliary(index)? as f64))
        }
    })
}

/// Turns counts into results.
pub struct Judge {
    alarms: Vec<(Alarm, Vec<Lookup>)>,
    voltage: Option<f64>,
}

impl Judge {
    pub fn new(alarms: &[String], voltage: Option<f64>) -> Result<Self> {
        let bind = |text: &String| {
            let alarm = Alarm::parse(text)?;
            let lookups = alarm.names().iter().map(|name| {
                lookup(name).with_context(|| {
                    format!(
                        "alarm `{text}`: unknown name `{name}`; there are {}, aux0 to aux15, cpi, ipc, \
                         memory_stall_ratio, frequency, energy_index and seconds",
                        COUNTS.join(", ")
                    )
                })
            });
            let lookups = lookups.collect::<Result<_>>()?;
            Ok((alarm, lookups))
        };
        let alarms = alarms.iter().map(bind).collect::<Result<_>>()?;
        Ok(Self { alarms, voltage })
    }

    pub fn results(
        &self,
        kind: Kind,
        time: f64,
        seconds: f64,
        change: Change,
        rings: bool,
    ) -> Results {
        let cpus: Vec<Row> = change.cpus.into_iter().map(|cpu| self.row(cpu)).collect();
        let mut alarms = Vec::new();
        for (alarm, lookups) in &self.alarms {
            let value = |row| alarm.value(|index| lookups[index](row, seconds));
            for row in cpus.iter().filter(|_| rings) {
                let mut scope = Scope::default();
                scope.cpu = Some(row.cpu);
                alarms.extend(value(row).and_then(|value| Crossing::of(alarm, value, &scope)));
            }
            if kind == Kind::Total && cpus.iter().all(|row| value(row).is_none()) {
                crate::ui::output::note(format_args!("alarm `{}` had no data", alarm.text()));
            }
        }
        Results {
            kind,
            time,
            seconds,
            source: if change.without_amu.is_some() {
                "pmu"
            } else {
                "amu"
            },
            reason: change.without_amu,
            skew_ns: change.skew,
            cpus,
            alarms,
        }
    }

    fn row(
        &self,
        CpuChange {
            cpu,
            activity,
            unit,
            counters,
        }: CpuChange,
    ) -> Row {
        let [cycles, constant_cycles, instructions, memory_stalls] = activity.counts;
        let frequency = activity.frequency();
        let voltage =
            (self.voltage).or_else(|| amu::opp_voltage(Path::new(OPP_TABLES), cpu, frequency?));
        Row {
            cpu,
            cycles,
            constant_cycles,
            instructions,
            memory_stalls,
            cpi: activity.cpi(),
            memory_stall_ratio: activity.memory_stall_ratio(),
            frequency,
            frequency_is_estimate: frequency != activity.measured_frequency(),
            advice: activity.advice(),
            voltage,
            energy_index: voltage.and_then(|volts| activity.energy_index(volts)),
            amu: unit,
            counters,
        }
    }
}

impl Row {
    fn counts(&self) -> [Option<u64>; 4] {
        [
            self.cycles,
            self.constant_cycles,
            self.instructions,
            self.memory_stalls,
        ]
    }

    fn auxiliary(&self, index: u32) -> Option<u64> {
        self.counters
            .iter()
            .find(|c| (c.group, c.index) == (1, index))?
            .value
    }

    fn cells(&self, auxiliary: &[u32]) -> Vec<String> {
        let about = if self.frequency_is_estimate { "~" } else { "" };
        let metrics = [
            self.cpi.map(|cpi| format!("{cpi:.2}")),
            self.memory_stall_ratio.map(|ratio| percent(ratio * 100.0)),
            self.frequency
                .map(|hertz| format!("{about}{:.0}", hertz / 1e6)),
            self.energy_index.map(|index| format!("{index:.3}")),
            self.advice
                .map(|advice| format!("{advice:?}").to_lowercase()),
        ];
        let cells = ([Some(self.cpu.to_string())].into_iter())
            .chain(self.counts().map(|count| count.map(grouped)))
            .chain(metrics)
            .chain(
                auxiliary
                    .iter()
                    .map(|&index| self.auxiliary(index).map(grouped)),
            );
        cells.map(|cell| cell.unwrap_or("no data".into())).collect()
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for counter in &self.counters {
            let name = match (counter.group, COUNTS.get(counter.index as usize)) {
                (0, Some(name)) => name.to_string(),
                _ => format!("aux{} (event {:#x})", counter.index, counter.code),
            };
            notes.extend(
                counter
                    .state
                    .explanation()
                    .map(|why| format!("{name} {why}")),
            );
        }
        if self.frequency_is_estimate {
            notes
                .push("without constant cycles, MHz is cycles over the time not spent idle".into());
        }
        if self.voltage.is_none() && self.frequency.is_some() {
            notes.push(format!(
                "the energy index needs --voltage, or a table in {OPP_TABLES}"
            ));
        }
        if self
            .memory_stall_ratio
            .is_some_and(|ratio| ratio > MEMORY_BOUND)
        {
            notes.push("memory-bound; a faster clock does little for such code".into());
        }
        notes
    }
}

impl Results {
    pub fn lines(&self, is_first: bool) -> Vec<String> {
        let mut lines = match (&self.reason, is_first) {
            (_, false) => vec![String::new()],
            (Some(reason), _) => vec![format!("Counted with the PMU: {reason}.")],
            (None, _) => self.by_cpus(|row| vec![describe(row.amu.as_ref())]),
        };
        let (when, skew) = match self.kind {
            Kind::Interval => (format!("At {:.3} s", self.time), self.skew_ns),
            Kind::Total => (format!("In {:.3} s", self.seconds), self.skew_ns),
        };
        lines.push(format!(
            "{when}, with all CPUs read within {:.1} us:",
            skew as f64 / 1e3
        ));

        let counters = self.cpus.iter().flat_map(|row| &row.counters);
        let mut auxiliary: Vec<u32> = counters.filter(|c| c.group == 1).map(|c| c.index).collect();
        auxiliary.sort_unstable();
        auxiliary.dedup();
        let mut table = Table::default();
        let titles = "CPU,Cycles,Constant,Instructions,Mem stalls,CPI,Stalled,MHz,Energy,Advice";
        titles
            .split(',')
            .for_each(|title| table.column(title, Align::Right));
        auxiliary
            .iter()
            .for_each(|index| table.column(&format!("aux{index}"), Align::Right));
        self.cpus
            .iter()
            .for_each(|row| table.row(0.0, row.cells(&auxiliary)));
        lines.extend(table.lines());
        lines.extend(
            self.alarm_lines()
                .map(|line| crate::ui::output::printable(&line)),
        );
        if self.kind == Kind::Total {
            lines.extend(self.by_cpus(Row::notes));
        }
        lines
    }

    pub fn alarm_lines(&self) -> impl Iterator<Item = String> + '_ {
        self.alarms
            .iter()
            .map(|crossing| crossing.sentence(self.time))
    }

    /// Says each sentence once, with the CPUs that it is true of.
    fn by_cpus(&self, sentences: impl Fn(&Row) -> Vec<String>) -> Vec<String> {
        let mut cpus: BTreeMap<String, Vec<u32>> = BTreeMap::new();
        for row in &self.cpus {
            for sentence in sentences(row) {
                cpus.entry(sentence).or_default().push(row.cpu);
            }
        }
        cpus.iter()
            .map(|(text, cpus)| format!("CPU {}: {text}", format_list(cpus)))
            .collect()
    }
}

fn describe(unit: Option<&Unit>) -> String {
    let Some(Unit {
        version,
        hdbg,
        cg1rz,
        cg0nc,
        cg1nc,
        ..
    }) = unit
    else {
        return "no AMU".into();
    };
    let (hdbg, cg1rz) = (u8::from(*hdbg), u8::from(*cg1rz));
    format!("AMU {version}; AMCR HDBG={hdbg} CG1RZ={cg1rz}; AMCGCR CG0NC={cg0nc} CG1NC={cg1nc}")
}

#[cfg(test)]
mod tests {
    use pmi_client::abi::pmi_amu_cpu;

    use super::super::source::compare_amu;
    use super::*;

    fn reading(cpu: u32, time: u64, amcr: u64, counts: [u64; 5]) -> pmi_amu_cpu {
        let mut reading = pmi_amu_cpu {
            cpu,
            time,
            version: 2,
            amcr,
            amcgcr: 0x0104,
            present: 0x1f,
            enabled: 0x1f,
            ..Default::default()
        };
        reading.counts[..5].copy_from_slice(&counts);
        reading.events[4] = 0x300;
        reading
    }

    #[test]
    fn readings_become_the_table() {
        let earlier = [reading(0, 0, 0, [100; 5]), reading(1, 900, 0, [0; 5])];
        let later = [
            reading(0, 5000, 0, [4100, 200, 2100, 2100, 107]),
            reading(1, 6500, 1 << 17, [1000, 50, 2000, 10, 0]),
            pmi_amu_cpu {
                cpu: 2,
                time: 5100,
                ..Default::default()
            },
        ];
        let alarms = [
            "AUX0 * ipc > 3",
            "inst_retired / seconds >= 1k",
            "frequency < 1.5G",
        ]
        .map(String::from);
        let judge = Judge::new(&alarms, Some(0.5)).unwrap();
        let change = compare_amu(&earlier, &later, 50_000_000);
        let lines = judge
            .results(Kind::Total, 2.0, 2.0, change, true)
            .lines(true);
        let words = |line: &String| line.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(
            lines.iter().map(words).collect::<Vec<_>>(),
            [
                "CPU 0: AMU v1p1; AMCR HDBG=0 CG1RZ=0; AMCGCR CG0NC=4 CG1NC=1",
                "CPU 1: AMU v1p1; AMCR HDBG=0 CG1RZ=1; AMCGCR CG0NC=4 CG1NC=1",
                "CPU 2: no AMU",
                "In 2.000 s, with all CPUs read within 1.5 us:",
                "CPU Cycles Constant Instructions Mem stalls CPI Stalled MHz Energy Advice aux0",
                "0 4,000 100 2,000 2,000 2.00 50.00% 2000 1.000 raise 7",
                "1 1,000 50 2,000 10 0.50 1.00% 1000 8.000 lower no data",
                &format!("2{}", " no data".repeat(10)),
                "alarm at 2.000 s, cpu 0: AUX0 * ipc > 3 (it is 3.500)",
                "alarm at 2.000 s, cpu 0: inst_retired / seconds >= 1k (it is 1000)",
                "alarm at 2.000 s, cpu 1: inst_retired / seconds >= 1k (it is 1000)",
                "alarm at 2.000 s, cpu 1: frequency < 1.5G (it is 1000000000)",
                "CPU 1: aux0 (event 0x300) is hidden: the firmware set AMCR.CG1RZ, so group 1 reads as zero",
                "CPU 0: memory-bound; a faster clock does little for such code",
            ]
        );
    }
}
