// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ties the names in alarms to events and metrics, and has what they need counted.

use anyhow::{ensure, Context, Result};
use pmi_counting::alarm::Alarm;
use pmi_counting::metrics::{self, Derived, Metric};
use pmi_counting::{Machine, Request, Tally};
use pmi_events::{Catalog, Spec, MAX_LIST_EVENTS};

use super::results::Crossing;

/// What a name stands for.
enum Source {
    Seconds,
    /// An index into the request's events.
    Event(usize),
    /// The name of a derived metric.
    Metric(String),
}

pub struct Watch(Vec<(Alarm, Vec<Source>)>);

impl Watch {
    /// A name without modifiers takes those that `-e` gave its events, or else `modes`.
    pub fn new(
        texts: &[String],
        modes: &str,
        catalog: &Catalog,
        machine: &Machine,
        request: &mut Request,
    ) -> Result<Self> {
        let mut binder = Binder {
            modes,
            catalog,
            machine,
            specs: &mut request.specs,
        };
        let mut alarms = Vec::new();
        for text in texts {
            let alarm = Alarm::parse(text)?;
            let sources = alarm.names().iter().map(|name| binder.bind(name));
            let sources: Vec<_> =
                (sources.collect::<Result<_>>()).with_context(|| format!("alarm `{text}`"))?;
            let events = sources.iter().filter_map(|source| match source {
                Source::Event(index) => Some(*index),
                _ => None,
            });
            request.pairs.extend(events.clone().zip(events.skip(1)));
            alarms.push((alarm, sources));
        }
        Ok(Self(alarms))
    }

    pub fn judge(&self, tally: &Tally, derived: &[Derived], seconds: f64) -> Vec<Crossing> {
        let judge = |(alarm, sources): &(Alarm, Vec<Source>)| {
            let value = alarm.value(|index| match &sources[index] {
                Source::Seconds => Some(seconds),
                Source::Event(index) => Some(tally.counts[*index].value()? as f64),
                Source::Metric(name) => {
                    let found = derived.iter().find(|metric| metric.name == *name)?;
                    Some(found.metric.value(tally.quotient(found.pair)?))
                }
            });
            Crossing::of(alarm, value?, &tally.scope)
        };
        self.0.iter().filter_map(judge).collect()
    }
}

struct Binder<'a> {
    modes: &'a str,
    catalog: &'a Catalog,
    machine: &'a Machine,
    specs: &'a mut Vec<Spec>,
}

impl Binder<'_> {
    fn bind(&mut self, text: &str) -> Result<Source> {
        let (name, suffix) = text.split_at(text.find(':').unwrap_or(text.len()));
        if text.eq_ignore_ascii_case("seconds") {
            return Ok(Source::Seconds);
        }
        if let Some(metric) = Metric::by_name(name) {
            return self.bind_metric(metric, suffix).map(Source::Metric);
        }
        let spec = self.catalog.parse_one(text)?;
        let listed = |old: &Spec| old.same_event(&spec);
        if suffix.is_empty()
            && !self
                .specs
                .iter()
                .any(|old| listed(old) && old.same_modes(&spec))
        {
            let modes = self
                .specs
                .iter()
                .find(|old| listed(old))
                .map(Spec::modifiers);
            let text = format!("{name}{}", modes.as_deref().unwrap_or(self.modes));
            return self
                .count(self.catalog.parse_one(&text)?)
                .map(Source::Event);
        }
        self.count(spec).map(Source::Event)
    }

    fn bind_metric(&mut self, metric: &'static Metric, suffix: &str) -> Result<String> {
        let derived = metrics::derive(self.specs, |spec| self.machine.can_count(spec));
        let listed = derived
            .into_iter()
            .filter(|derived| derived.metric == metric);
        if let (Some(listed), "") = (listed.min_by_key(|derived| derived.name.len()), suffix) {
            return Ok(listed.name);
        }
        let modes = if suffix.is_empty() {
            self.modes
        } else {
            suffix
        };
        for &(above, below) in metric.choices() {
            let above = self.catalog.spec(above, modes)?;
            let below = self.catalog.spec(below, modes)?;
            if self.machine.can_count(&above) && self.machine.can_count(&below) {
                let name = format!("{}{}", metric.name, above.modifiers());
                self.count(above)?;
                self.count(below)?;
                return Ok(name);
            }
        }
        self.machine.require_pmu()?;
        anyhow::bail!(
            "these cores lack the events of {}, so it could never ring",
            metric.name
        )
    }

    fn count(&mut self, spec: Spec) -> Result<usize> {
        if spec.kernel.is_none() {
            self.machine.require_pmu()?;
        }
        ensure!(
            self.machine.can_count(&spec),
            "these cores lack {}, so it could never ring",
            spec.name
        );
        let is_twin = |old: &Spec| old.same_event(&spec) && old.same_modes(&spec);
        if let Some(index) = self.specs.iter().position(is_twin) {
            return Ok(index);
        }
        ensure!(
            self.specs.len() < MAX_LIST_EVENTS,
            "there may be {MAX_LIST_EVENTS} events in all"
        );
        self.specs.push(spec);
        Ok(self.specs.len() - 1)
    }
}
