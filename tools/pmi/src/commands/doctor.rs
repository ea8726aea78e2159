// SPDX-License-Identifier: MIT OR Apache-2.0

//! `pmi doctor`: prints what the machine's PMUs are, and whether they work.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use pmi_client::cpus::format_list;
use pmi_doctor::{Check, Cluster, Interrupt, KvmMode, Report, Status, Wiring};

use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with null for what is unknown
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = pmi_doctor::examine()?;
    let mut out = output::stdout();
    if args.json {
        serde_json::to_writer_pretty(&mut out, &report)?;
        writeln!(out)?;
    } else {
        print(&mut out, &report)?;
    }
    out.flush()?;
    Ok(if report.is_healthy() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn known(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".into(), |value| value.to_string())
}

fn yes_or_no(value: Option<bool>) -> String {
    known(value.map(|yes| if yes { "yes" } else { "no" }))
}

fn row(out: &mut impl Write, label: &str, value: impl Display) -> io::Result<()> {
    line(out, format_args!("  {label:<13}{value}"))
}

/// Names come from firmware and the kernel, so a line may hold anything.
fn line(out: &mut impl Write, text: impl Display) -> io::Result<()> {
    writeln!(out, "{}", output::printable(&text.to_string()))
}

fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    line(out, format_args!("Linux {}", report.kernel))?;
    row(
        out,
        "pages",
        format_args!("{} KiB", report.page_size / 1024),
    )?;
    if !report.offline_cpus.is_empty() {
        row(out, "offline CPUs", format_list(&report.offline_cpus))?;
    }
    let (bits, guest_pmu) = (known(report.kvm.vmid_bits), yes_or_no(report.kvm.guest_pmu));
    let running = |mode| format!("{mode}; VMID bits: {bits}; PMU for guests: {guest_pmu}");
    let kvm = match report.kvm.mode {
        Some(KvmMode::None) => "none".into(),
        Some(KvmMode::Vhe) => running("VHE"),
        Some(KvmMode::Nvhe) => running("nVHE"),
        Some(KvmMode::Protected) => running("protected"),
        _ => running("unknown mode"),
    };
    row(out, "KVM", kvm)?;
    let (access, paranoid) = (
        yes_or_no(report.user_access),
        known(report.perf_event_paranoid),
    );
    row(
        out,
        "user access",
        format_args!("{access}; perf_event_paranoid: {paranoid}"),
    )?;

    for cluster in &report.clusters {
        print_cluster(out, cluster)?;
    }
    writeln!(out, "\nChecks")?;
    report
        .checks
        .iter()
        .try_for_each(|check| print_check(out, check))
}

fn name_cpus(cpus: &[u32]) -> String {
    format!(
        "CPU{} {}",
        if cpus.len() == 1 { "" } else { "s" },
        format_list(cpus)
    )
}

fn print_cluster(out: &mut impl Write, cluster: &Cluster) -> io::Result<()> {
    let name = cluster.pmu.as_deref().unwrap_or("unsupported");
    writeln!(out)?;
    line(out, format_args!("{}: {name}", name_cpus(&cluster.cpus)))?;
    row(out, "core", known(cluster.core.as_ref()))?;
    row(out, "PMU version", known(cluster.pmu_version.as_ref()))?;
    if cluster.supported {
        let pmcr = cluster.pmcr.as_ref().map(|pmcr| {
            format!(
                "{} (N={} {}",
                pmcr.value,
                pmcr.event_counters,
                pmcr.set.join(" ")
            )
        });
        row(
            out,
            "PMCR",
            known(pmcr.map(|text| format!("{})", text.trim_end()))),
        )?;
        let (free, all) = (known(cluster.counters_free), known(cluster.counters));
        row(out, "counters", format_args!("{free} free of {all}"))?;
        print_wiring(out, cluster)?;
        row(out, "NMI", yes_or_no(cluster.nmi))?;
        row(out, "delivery", cluster.delivery.unwrap_or("none"))?;
    }
    let has = cluster.features;
    let features = [
        ("AMU", has.amu),
        ("PMZR", has.pmzr),
        ("PMICNTR", has.pmicntr),
        ("SPE", has.spe),
    ];
    row(
        out,
        "features",
        features
            .map(|(name, has)| format!("{name}: {}", yes_or_no(has)))
            .join("; "),
    )
}

fn print_wiring(out: &mut impl Write, cluster: &Cluster) -> io::Result<()> {
    let wiring = match cluster.wiring {
        Some(Wiring::None) => "no interrupt",
        Some(Wiring::Ppi) => "a PPI",
        Some(Wiring::Spi) => "one SPI for each core",
        _ => "unknown",
    };
    row(out, "wiring", wiring)?;
    let interrupts = cluster.interrupts.as_deref().unwrap_or_default();
    for same in interrupts.chunk_by(|a, b| a.irq == b.irq) {
        let cpus: Vec<u32> = same.iter().map(|interrupt| interrupt.cpu).collect();
        let Interrupt { irq, hwirq, .. } = same[0];
        row(
            out,
            "",
            format_args!("{}: IRQ {irq}, hardware {hwirq}", name_cpus(&cpus)),
        )?;
    }
    Ok(())
}

fn print_check(out: &mut impl Write, check: &Check) -> io::Result<()> {
    let status = match check.status {
        Status::Pass => "ok",
        Status::Warn => "warn",
        _ => "FAIL",
    };
    let cpus = if check.cpus.is_empty() {
        String::new()
    } else {
        name_cpus(&check.cpus) + ": "
    };
    let Check { name, detail, .. } = check;
    line(out, format_args!("  {status:<6}{name:<10}{cpus}{detail}"))?;
    check
        .fix
        .iter()
        .try_for_each(|fix| line(out, format_args!("{:18}fix: {fix}", "")))
}
