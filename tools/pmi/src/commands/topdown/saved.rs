// SPDX-License-Identifier: MIT OR Apache-2.0

//! Drills down into counts that `pmi stat --json` saved, perhaps on another machine.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{ensure, Context, Result};
use pmi_counting::metrics::quotient;
use pmi_counting::topdown::{self, Pipeline};
use serde::Deserialize;

use super::finding::Finding;
use crate::commands::stat::results::ClusterRow;

const MAX_SIZE: u64 = 64 << 20;

#[derive(Deserialize)]
struct Saved {
    counts: Vec<SavedCount>,
    /// Only the total has them, and not an interval.
    #[serde(default)]
    clusters: Vec<ClusterRow>,
}

#[derive(Deserialize)]
struct SavedCount {
    event: String,
    /// `None` for one of the kernel's events.
    code: Option<u16>,
    value: Option<u64>,
    cluster: Option<String>,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

pub fn analyse(path: &Path) -> Result<Vec<Finding>> {
    let findings = read(path).and_then(|saved| {
        ensure!(
            saved.clusters.len() == 1 || saved.counts.iter().all(|count| count.cluster.is_some()),
            "it mixes the counts of several clusters; count with --per-cluster"
        );
        saved
            .clusters
            .iter()
            .map(|cluster| of_cluster(cluster, &saved.counts))
            .collect()
    });
    findings.with_context(|| format!("cannot analyse {}", path.display()))
}

fn read(path: &Path) -> Result<Saved> {
    let mut text = String::new();
    let input: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(File::open(path)?),
    };
    input.take(MAX_SIZE + 1).read_to_string(&mut text)?;
    ensure!(
        text.len() as u64 <= MAX_SIZE,
        "it may have {} MiB; keep its last line",
        MAX_SIZE >> 20
    );
    let mut total = None;
    for saved in serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter()
    {
        total = Some::<Saved>(saved.context("it is not the output of `pmi stat --json`")?);
    }
    total
        .filter(|total| !total.clusters.is_empty())
        .context("it has no total; let `pmi stat --json` finish")
}

fn of_cluster(cluster: &ClusterRow, counts: &[SavedCount]) -> Result<Finding> {
    let modes = |count: &SavedCount| {
        count
            .event
            .split_once(':')
            .map(|(_, modes)| modes.to_owned())
    };
    let mut values = HashMap::new();
    for count in counts
        .iter()
        .filter(|count| count.code.is_some())
        .filter(|c| c.cluster.as_ref().is_none_or(|name| *name == cluster.name))
    {
        ensure!(
            Some(modes(count)) == counts.iter().find(|c| c.code.is_some()).map(modes),
            "its events differ in their modifiers, so their ratios mean nothing"
        );
        // CPUs, cgroups and VMs add up, but an event that was named twice counts once.
        let scope =
            ["cpu", "cgroup", "pid", "tid"].map(|key| count.rest.get(key).map(|v| v.to_string()));
        values
            .entry(count.code)
            .or_insert_with(HashMap::new)
            .insert(scope, count.value);
    }
    let total = |code| {
        values
            .get(&Some(code))?
            .values()
            .try_fold(0u64, |sum, value| sum.checked_add((*value)?))
    };
    let hexadecimal = |text: &String| {
        u64::from_str_radix(text.to_ascii_lowercase().trim_start_matches("0x"), 16)
            .with_context(|| format!("`{text}` is not a MIDR in hexadecimal"))
    };
    let pipeline = Pipeline::of(
        cluster.midr.as_ref().map(hexadecimal).transpose()?,
        cluster.slots,
    );
    Ok(Finding {
        cluster: cluster.name.clone(),
        cycles: total(pmi_events::CYCLES),
        analysis: topdown::analyse(pipeline, |above, below| {
            quotient(total(above), total(below))
        }),
    })
}
