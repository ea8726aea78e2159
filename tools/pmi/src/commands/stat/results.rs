// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `pmi stat` found in one interval or in all, in the shape of its JSON.

use pmi_client::cpus::{self, Cluster};
use pmi_counting::alarm::Alarm;
use pmi_counting::metrics::{Derived, Unit};
use pmi_counting::{Machine, Scope, Status, Tally};
use pmi_events::{KernelEvent, Spec};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Interval,
    Total,
}

#[derive(Serialize)]
pub struct Results {
    #[serde(rename = "type")]
    pub kind: Kind,
    /// Seconds from the start to the end of these results.
    pub time: f64,
    /// The seconds that they cover.
    pub seconds: f64,
    /// With -r: how many runs these are the means of, and the spread of `seconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread_percent: Option<f64>,
    /// The CPU time of a command that ran to its end, and of the children that it waited for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_seconds: Option<f64>,
    pub counts: Vec<CountRow>,
    pub metrics: Vec<MetricRow>,
    pub alarms: Vec<Crossing>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    clusters: Vec<ClusterRow>,
}

#[derive(Serialize)]
pub struct CountRow {
    pub event: String,
    /// `None` for one of the kernel's events.
    pub code: Option<u16>,
    /// Whether the value is in nanoseconds.
    #[serde(skip)]
    pub is_clock: bool,
    #[serde(skip)]
    pub running_time: u64,
    /// With -r: the standard error of the mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread_percent: Option<f64>,
    pub value: Option<u64>,
    pub raw: Option<u64>,
    pub running_percent: Option<f64>,
    pub status: Status,
    #[serde(flatten)]
    pub scope: Scope,
}

#[derive(Serialize)]
pub struct MetricRow {
    pub metric: String,
    pub value: Option<f64>,
    pub hint: Option<String>,
    #[serde(skip)]
    pub unit: Unit,
    #[serde(flatten)]
    pub scope: Scope,
}

/// An alarm that rang.
#[derive(Serialize)]
pub struct Crossing {
    pub alarm: String,
    pub value: f64,
    pub limit: f64,
    #[serde(flatten)]
    pub scope: Scope,
}

/// What `pmi topdown -i` must know about the machine.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterRow {
    pub name: String,
    pub cpus: String,
    /// In hexadecimal.
    pub midr: Option<String>,
    pub slots: Option<u32>,
}

impl From<&Cluster> for ClusterRow {
    fn from(cluster: &Cluster) -> Self {
        Self {
            name: cluster.name.clone(),
            cpus: cpus::format_list(&cluster.cpus),
            midr: cluster.midr.map(|midr| format!("{midr:#x}")),
            slots: cluster.slots,
        }
    }
}

impl Crossing {
    pub fn of(alarm: &Alarm, value: f64, scope: &Scope) -> Option<Self> {
        alarm.is_crossed_by(value).then(|| Self {
            alarm: alarm.text().to_owned(),
            value,
            limit: alarm.limit(),
            scope: scope.clone(),
        })
    }

    pub fn sentence(&self, time: f64) -> String {
        let place = match label(&self.scope) {
            label if label.is_empty() => label,
            label => format!(", {label}"),
        };
        let value = match self.value.abs() {
            1000.0.. => format!("{:.0}", self.value),
            0.01.. => format!("{:.3}", self.value),
            _ => format!("{:.3e}", self.value),
        };
        format!(
            "alarm at {time:.3} s{place}: {} (it is {value})",
            self.alarm
        )
    }
}

impl Results {
    pub fn new(kind: Kind, time: f64, seconds: f64, machine: &Machine) -> Self {
        let clusters = machine.clusters.iter().filter(|_| kind == Kind::Total);
        Self {
            kind,
            time,
            seconds,
            runs: None,
            spread_percent: None,
            user_seconds: None,
            system_seconds: None,
            counts: Vec::new(),
            metrics: Vec::new(),
            alarms: Vec::new(),
            clusters: clusters.map(ClusterRow::from).collect(),
        }
    }

    pub fn add(&mut self, tally: &Tally, specs: &[Spec], derived: &[Derived]) {
        for (spec, count) in specs.iter().zip(&tally.counts) {
            self.counts.push(CountRow {
                event: spec.name.clone(),
                code: spec.kernel.is_none().then_some(spec.code),
                is_clock: spec.kernel.is_some_and(KernelEvent::is_clock),
                running_time: count.running(),
                spread_percent: None,
                value: count.value(),
                raw: count.raw(),
                running_percent: count.share().map(|share| share * 100.0),
                status: count.status(),
                scope: tally.scope.clone(),
            });
        }
        for Derived { name, metric, pair } in derived {
            let value = tally.quotient(*pair).map(|quotient| metric.value(quotient));
            self.metrics.push(MetricRow {
                metric: name.clone(),
                value,
                hint: value.and_then(|value| metric.hint(value)),
                unit: metric.unit,
                scope: tally.scope.clone(),
            });
        }
        if let Some(index) = specs
            .iter()
            .position(|spec| spec.kernel == Some(KernelEvent::TASK_CLOCK))
        {
            let busy = tally.counts[index].value().filter(|_| self.seconds > 0.0);
            self.metrics.push(MetricRow {
                metric: "cpus_used".into(),
                value: busy.map(|nanoseconds| nanoseconds as f64 / 1e9 / self.seconds),
                hint: None,
                unit: Unit::Quotient,
                scope: tally.scope.clone(),
            });
        }
    }

    /// A sentence for each way in which events were not fully counted.
    pub fn caveats(&self) -> Vec<String> {
        let caveat = |(status, what, advice)| {
            let mut events: Vec<&str> = Vec::new();
            for row in self.counts.iter().filter(|row| row.status == status) {
                if !events.contains(&&*row.event) {
                    events.push(&row.event);
                }
            }
            (!events.is_empty()).then(|| format!("{what}: {}; {advice}", events.join(", ")))
        };
        let caveats = [
            (
                Status::Unsupported,
                "not supported",
                "see `pmi events --supported`",
            ),
            (
                Status::Partial,
                "not supported on some CPUs",
                "see --per-cluster",
            ),
            (
                Status::NotCounted,
                "never had a counter",
                "run for longer, name fewer events, or stop the other profiler",
            ),
        ];
        caveats.into_iter().filter_map(caveat).collect()
    }
}

/// Such as `cgroup /web, cpu 3`; empty for everything.
pub fn label(scope: &Scope) -> String {
    let parts = [
        scope.cgroup.as_ref().map(|path| format!("cgroup {path}")),
        scope.vm.as_ref().map(|name| format!("vm {name}")),
        scope.pid.map(|pid| format!("pid {pid}")),
        scope
            .tid
            .map(|tid| format!("thread {tid} {}", scope.comm.as_deref().unwrap_or(""))),
        scope.cluster.clone(),
        scope.cpu.map(|cpu| format!("cpu {cpu}")),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    crate::ui::output::printable(&parts.join(", "))
}
