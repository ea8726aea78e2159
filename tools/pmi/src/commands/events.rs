// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi events`: lists events, and says which of them each cluster has.

mod from;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use pmi_client::cpus::{self, Cluster};
use pmi_counting::{supports, Machine};
use pmi_events::{
    is_in_pmceid_range, Catalog, Core, Error, Event, Kind, Software, PRESETS, SOFTWARE_EVENTS,
};
use serde::Serialize;

use crate::ui::output;
use crate::ui::table::{Align, Table};

/// List events, and say which of them each cluster has
#[derive(clap::Args)]
pub struct Args {
    /// Show only these: names, aliases, numbers, presets, parts of names, or sw for the kernel's
    #[arg(value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
    /// Show only what this machine is known to have
    #[arg(long)]
    supported: bool,
    /// Show the events of this core, such as cortex-a55, and not this machine's
    #[arg(long, value_name = "CORE", conflicts_with = "supported")]
    core: Option<String>,
    /// Translate the event numbers of cortex-a7, cortex-a9 or cortex-a15 to PMUv3
    #[arg(long, value_name = "CORE", conflicts_with_all = ["supported", "core", "event_file"])]
    from: Option<String>,
    /// Load more event names from a JSON file or folder, in perf's or Arm's format
    #[arg(long, value_name = "FILE")]
    event_file: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    name: String,
    /// `None` for one of the kernel's events.
    code: Option<u16>,
    /// True if any cluster has it, and false if it is known that none does.
    supported: Option<bool>,
    description: String,
    kind: Option<Kind>,
    aliases: Vec<&'static str>,
    core: Option<&'static str>,
    clusters: Vec<Support>,
}

#[derive(Serialize)]
struct Support {
    cluster: String,
    cpus: String,
    /// By PMCEID.
    supported: Option<bool>,
    /// By the core's manual, where PMCEID has no bit.
    documented: Option<bool>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(core) = &args.from {
        return from::run(core, &args.names, args.json);
    }
    let mut machine = Machine::current()?;
    if let Some(name) = &args.core {
        let known: Vec<&str> = Core::all().iter().map(|core| core.name).collect();
        let core = Core::by_name(name).with_context(|| {
            format!(
                "unknown core `{name}`; choose among {}, or use --event-file",
                known.join(", ")
            )
        })?;
        let mut cluster = Cluster::default();
        (cluster.name, cluster.midr) = (core.name.to_owned(), Some(core.midr()));
        machine.clusters = vec![cluster];
    } else if args.supported {
        machine.require_pmu()?;
    } else if machine.clusters.is_empty() {
        output::note("this machine has no Arm PMU, so nothing is known about support");
    }
    let catalog = machine.catalog(&args.event_file)?;
    let is_software = |name: &String| ["sw", "software"].contains(&&*name.to_lowercase());
    let (kinds, names): (Vec<_>, Vec<_>) = args.names.iter().cloned().partition(is_software);
    let mut rows = match (&kinds[..], &names[..]) {
        ([_, ..], []) => Vec::new(),
        _ => select(&catalog, &names, &machine.clusters)?,
    };
    // Scripts take the whole list in JSON for the PMU's.
    if !kinds.is_empty()
        || (names.is_empty() && !args.json && !args.supported && args.core.is_none())
    {
        rows.extend(SOFTWARE_EVENTS.iter().map(Row::software));
    }
    if args.supported {
        let has = |support: &Support| support.supported.or(support.documented) == Some(true);
        rows.retain(|row| row.code.is_none() || row.clusters.iter().any(has));
    }

    let mut out = output::stdout();
    if args.json {
        writeln!(
            out,
            "{}",
            output::printable_json(&serde_json::to_string_pretty(&rows)?)
        )?;
    } else {
        table(&rows, &machine.clusters).print(&mut out)?;
        if args.names.is_empty() {
            writeln!(out, "\nPresets")?;
            for preset in PRESETS {
                writeln!(out, "{:8}{}", preset.name, preset.events.join(","))?;
            }
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn select(catalog: &Catalog, names: &[String], clusters: &[Cluster]) -> Result<Vec<Row>> {
    let row = |event: &Event| Row::new(event.code, Some(event), clusters);
    let all = || catalog.events().iter();
    if names.is_empty() {
        return Ok(all().map(row).collect());
    }
    let mut rows = Vec::new();
    for name in names {
        let before = rows.len();
        match catalog.parse(name) {
            Ok(specs) => {
                for spec in specs {
                    if let Some(event) = spec.kernel {
                        let known = SOFTWARE_EVENTS.iter().find(|known| known.event == event);
                        rows.push(known.map_or_else(
                            || Row::of_kernel(&spec.name, "A tracepoint"),
                            Row::software,
                        ));
                        continue;
                    }
                    let name = spec.name.split(':').next().unwrap_or_default();
                    let count = rows.len();
                    match catalog.by_name(name) {
                        Ok(event) => rows.push(row(event)),
                        Err(_) => rows.extend(all().filter(|e| e.code == spec.code).map(row)),
                    }
                    if rows.len() == count {
                        rows.push(Row::new(spec.code, None, clusters));
                    }
                }
            }
            Err(error @ Error::Unknown { .. }) => {
                // Whole words only: a name that lacks its last letter is a typing error.
                let words = format!("_{}_", name.trim().to_ascii_uppercase().replace('-', "_"));
                rows.extend(
                    all()
                        .filter(|e| format!("_{}_", e.name).contains(&words))
                        .map(row),
                );
                if rows.len() == before {
                    return Err(error.into());
                }
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(rows)
}

impl Row {
    fn of_kernel(name: &str, description: &str) -> Self {
        Self {
            name: name.into(),
            code: None,
            supported: Some(true),
            description: description.into(),
            kind: None,
            aliases: Vec::new(),
            core: None,
            clusters: Vec::new(),
        }
    }

    fn software(software: &Software) -> Self {
        let aliases = software.names[1..].into();
        Self {
            aliases,
            ..Self::of_kernel(software.names[0], software.description)
        }
    }

    fn new(code: u16, event: Option<&Event>, clusters: &[Cluster]) -> Self {
        let owner = event.and_then(|event| event.core);
        let support = |cluster: &Cluster| {
            let core = cluster.midr.and_then(Core::from_midr);
            let is_foreign = owner.is_some() && owner != core;
            let is_ours = event.is_none_or(|event| event.kind != Kind::File);
            Support {
                cluster: cluster.name.clone(),
                cpus: cpus::format_list(&cluster.cpus),
                supported: match () {
                    _ if is_foreign => Some(false),
                    _ if cluster.cpus.is_empty() => None,
                    _ => supports(cluster, code),
                },
                documented: (core.filter(|_| is_ours && !is_in_pmceid_range(code)))
                    .map(|core| !is_foreign && core.documents(code)),
            }
        };
        let clusters: Vec<Support> = clusters.iter().map(support).collect();
        let answers = || clusters.iter().map(|cluster| cluster.supported);
        Self {
            name: event.map_or(format!("{code:#04x}"), |event| event.name.to_string()),
            code: Some(code),
            supported: match answers().max().flatten() {
                Some(false) if answers().any(|answer| answer.is_none()) => None,
                best => best,
            },
            description: event
                .map_or("No name is known", |event| &event.description)
                .to_owned(),
            kind: event.map(|event| event.kind),
            aliases: event.map(Event::aliases).unwrap_or_default(),
            core: owner.map(|core| core.name),
            clusters,
        }
    }
}

fn table(rows: &[Row], clusters: &[Cluster]) -> Table {
    let mut table = Table::default();
    table.column("Code", Align::Right);
    table.column("Name", Align::Left);
    for cluster in clusters {
        table.column(&cluster.name, Align::Left);
    }
    table.column("Description", Align::Left);
    for row in rows {
        let code = row
            .code
            .map_or("kernel".into(), |code| format!("{code:#04x}"));
        let mut cells = vec![code, row.name.clone()];
        cells.extend(
            clusters
                .iter()
                .filter(|_| row.code.is_none())
                .map(|_| "yes".into()),
        );
        cells.extend(row.clusters.iter().map(|cluster| {
            String::from(match (cluster.supported, cluster.documented) {
                (Some(true), _) => "yes",
                (Some(false), _) => "no",
                (None, Some(true)) => "documented",
                (None, Some(false)) => "undocumented",
                (None, None) => "unknown",
            })
        }));
        cells.push(match row.aliases.as_slice() {
            [] => row.description.clone(),
            aliases => format!("{} ({})", row.description, aliases.join(", ")),
        });
        table.row(0.0, cells);
    }
    table
}
