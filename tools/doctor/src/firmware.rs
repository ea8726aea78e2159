// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds out why the kernel drives no PMU on some CPUs.

use std::path::Path;
use std::{env, fs};

const DEVICE_TREE: &str = "/sys/firmware/devicetree/base";
const GIVE_THE_VM_A_PMU: &str =
    "turn the virtual PMU on in the hypervisor (QEMU: -cpu host,pmu=on), or use a bare-metal machine";

/// The cause, and its fix. `pmu_version` is known when the module is loaded.
pub(crate) fn why_no_pmu(pmu_version: Option<&str>) -> (&'static str, String) {
    match pmu_version {
        Some("none") => ("the core says that it has no PMU", GIVE_THE_VM_A_PMU.into()),
        Some("implementation-defined") => (
            "the core's PMU is not a PMUv3",
            "use perf on this core".into(),
        ),
        _ if !Path::new("/sys/bus/platform/drivers/armv8-pmu").exists()
            && !Path::new("/sys/firmware/acpi").exists() =>
        {
            (
                "the kernel has no PMUv3 driver",
                "boot a kernel that has CONFIG_HW_PERF_EVENTS, as distributions' kernels do".into(),
            )
        }
        _ if Path::new("/sys/firmware/acpi").exists() => (
            "the kernel found no PMU in the ACPI tables",
            format!("update the firmware; in a virtual machine, {GIVE_THE_VM_A_PMU}"),
        ),
        _ if has_pmu_node(Path::new(DEVICE_TREE)) => (
            "no PMU node of the device tree covers these CPUs",
            "give each cluster a pmu node, with an interrupt for each core in `interrupts` and \
             `interrupt-affinity`; one SPI for all cores serves only the first, and one that is \
             listed twice makes the driver refuse the node"
                .into(),
        ),
        _ if is_compatible(Path::new(DEVICE_TREE), |name| name == "brcm,bcm2712") => (
            "the Raspberry Pi 5's mainline device tree has no PMU node",
            add_the_rpi5_overlay(),
        ),
        known => {
            let add = "add a node with compatible = \"arm,armv8-pmuv3\" and the SoC's interrupts";
            let fix = match known {
                Some(_) => add.into(),
                None => format!("{add}; in a virtual machine, {GIVE_THE_VM_A_PMU}"),
            };
            ("the device tree has no PMU node", fix)
        }
    }
}

fn add_the_rpi5_overlay() -> String {
    let program = env::current_exe().unwrap_or_default();
    let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/usr"));
    let installed = prefix.join("share/pmi/rpi5-pmu.dtso");
    let overlay = match installed.exists() {
        true => installed.display().to_string(),
        false => "PMI_SOURCE/boards/rpi5-pmu.dtso".into(),
    };
    format!(
        "run `sudo dtc -o /boot/firmware/overlays/rpi5-pmu.dtbo {overlay}`, add \
         `dtoverlay=rpi5-pmu` to /boot/firmware/config.txt, and reboot"
    )
}

fn is_compatible(node: &Path, with: impl Fn(&str) -> bool) -> bool {
    let names = fs::read_to_string(node.join("compatible")).unwrap_or_default();
    names.split('\0').any(with)
}

fn has_pmu_node(node: &Path) -> bool {
    let is_core_pmu = |name: &str| {
        let core = name.starts_with("arm,") && !name.contains("dsu") && !name.contains("cci");
        core && (name.ends_with("-pmu") || name.ends_with("-pmuv3"))
    };
    let children = fs::read_dir(node)
        .into_iter()
        .flatten()
        .flatten()
        .map(|child| child.path());
    is_compatible(node, is_core_pmu)
        || children
            .filter(|child| child.is_dir())
            .any(|child| has_pmu_node(&child))
}
