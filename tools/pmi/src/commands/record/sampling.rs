// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flags that say what to sample, which `record` and `top` share.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{ensure, Context, Result};
use pmi_capture::source::DeviceSource;
use pmi_capture::{Options, Session, Target};
use pmi_client::cgroup::Hierarchy;
use pmi_client::process::{self, Held};
use pmi_client::{abi, cpus, Config, Device};
use pmi_recording::Role;

use super::events::EventFlags;
use super::run::Run;
use crate::ui::signals::Signals;

const DEFAULT_FREQUENCY: u32 = 4000;
const DEFAULT_PCSR_FREQUENCY: u32 = 1000;
/// The ring for stacks and for short periods, which would fill the device's default too soon.
const LARGE_RING: u32 = 4 << 20;

/// What to sample, and where.
#[derive(clap::Args)]
pub struct Sampling {
    #[command(flatten)]
    events: EventFlags,

    /// Take a sample every N events
    #[arg(short, long, value_name = "N", value_parser = up_to(abi::PMI_MAX_PERIOD))]
    count: Option<u32>,

    /// Adapt the period to take HZ samples a second on a busy CPU [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "count")]
    #[arg(value_parser = up_to(abi::PMI_MAX_FREQUENCY))]
    freq: Option<u32>,

    /// Sample every task; the default without a command or -p
    #[arg(short, long, conflicts_with = "pid")]
    all_cpus: bool,

    /// Sample only these CPUs, such as 0,2-3; without -p, every task on them
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Vec<String>,

    /// Sample these processes (16 at most), with their threads and future children
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',')]
    #[arg(value_parser = up_to(i32::MAX as u32))]
    pid: Vec<u32>,

    /// Sample only this cgroup and those below it; without -p, every task in them
    #[arg(short = 'G', long, value_name = "PATH")]
    cgroup: Option<PathBuf>,

    /// Record stacks, by frame pointers
    #[arg(short = 'g', long)]
    stacks: bool,

    /// The most frames in a stack, up to 1024; implies -g [default: 256]
    #[arg(long, value_name = "N", value_parser = up_to(abi::PMI_MAX_CHAIN_DEPTH))]
    stack_depth: Option<u32>,

    /// Widen the period when sampling would take more of a CPU than this [default: 25]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    max_overhead: Option<u32>,

    /// Vary each period by up to a quarter, so that it cannot lock onto a loop
    #[arg(long)]
    jitter: bool,

    /// End each period with a window of N events, in which the companions are counted; events
    /// without :u or :k then count user code only
    #[arg(long, value_name = "N", value_parser = up_to(abi::PMI_MAX_PERIOD))]
    window: Option<u32>,

    /// Each CPU's ring: a power of two up to 256M [default: 1M, or 4M for stacks or high rates]
    #[arg(long, value_name = "SIZE", value_parser = parse_ring_size)]
    ring_size: Option<u32>,

    /// Where samples come from
    #[arg(long, value_enum, ignore_case = true, default_value = "overflow")]
    source: Source,

    /// Sample this command, or with -a, -C, -p or --cgroup, for as long as it runs
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    /// A counter's overflow interrupt
    Overflow,
    /// Another core polls the PC-sample registers, -F times a second
    Pcsr,
}

/// Reads `4096`, `0x1000`, `4_096`, or `4k` where `k` stands for `kilo`.
fn parse_number(text: &str, kilo: u64) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    if let Some(hex) = text.strip_prefix("0x") {
        return u64::from_str_radix(hex, 16).ok();
    }
    let power = ['k', 'm', 'g']
        .iter()
        .position(|&unit| text.ends_with(unit));
    let digits = &text[..text.len() - usize::from(power.is_some())];
    digits
        .trim_end()
        .parse::<u64>()
        .ok()?
        .checked_mul(kilo.pow(power.map_or(0, |n| n as u32 + 1)))
}

fn up_to(limit: u32) -> impl Fn(&str) -> Result<u32, String> + Clone {
    move |text| {
        let number = parse_number(text, 1000).filter(|n| (1..=limit.into()).contains(n));
        number
            .map(|n| n as u32)
            .ok_or(format!("give a whole number from 1 to {limit}"))
    }
}

fn parse_percent(text: &str) -> Result<u32, String> {
    up_to(100)(text.trim().trim_end_matches('%'))
}

fn parse_ring_size(text: &str) -> Result<u32, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text
        .strip_suffix("ib")
        .or(text.strip_suffix('b'))
        .unwrap_or(&text);
    let page = rustix::param::page_size() as u64;
    let sizes = page..=abi::PMI_MAX_RING_SIZE.into();
    let size = parse_number(number, 1024).filter(|n| n.is_power_of_two() && sizes.contains(n));
    size.map(|n| n as u32)
        .ok_or(format!("give a power of two from {}K to 256M", page >> 10))
}

impl Sampling {
    /// Prepares a live view. Nothing is sampled, and no command runs, before [`Run::start`].
    pub fn launch(&self) -> Result<Run> {
        self.launch_with(Options::default(), false)
    }

    /// With `stdout_is_taken`, the command prints to standard error.
    pub(super) fn launch_with(&self, options: Options, stdout_is_taken: bool) -> Result<Run> {
        let mut config = self.config()?;
        let cgroup = self
            .cgroup
            .as_ref()
            .map(|path| Hierarchy::find()?.resolve(path));
        let cgroup = cgroup.transpose()?;
        config.cgroup = cgroup.as_ref().map(|&(id, _)| id);
        let wanted = self.events.parse(&config)?;

        let stderr = std::io::stderr();
        let stdout = stdout_is_taken.then(|| stderr.as_fd());
        let held =
            (!self.command.is_empty()).then(|| Held::spawn_with_stdout(&self.command, stdout));
        let held = held.transpose()?;
        let signals = Signals::catch().context("cannot catch signals")?;
        let has_target =
            self.all_cpus || !self.cpu.is_empty() || !self.pid.is_empty() || cgroup.is_some();
        if let (Some(held), false) = (&held, has_target) {
            (config.pids, config.on_exec) = (vec![held.pid()], true);
        }

        let device = Device::open()?;
        let events = wanted.choose(&device, &config)?;
        let rate = if config.pcsr {
            DEFAULT_PCSR_FREQUENCY
        } else {
            DEFAULT_FREQUENCY
        };
        let period = self.count.or(self.freq).unwrap_or(rate);
        config.events = events.iter().map(|event| event.to_raw(period)).collect();
        // With --guest, the reader does the splitting, by each sample's count.
        config.split_guests = !config.pcsr && events.iter().all(|event| event.role != Role::Guest);
        let source = Box::new(DeviceSource::new(device.configure(&config)?)?);
        let mut session = Session::new(vec![source], &Target::from(&config), options)?;

        let metadata = session.metadata_mut();
        for (described, event) in metadata.events.iter_mut().zip(events) {
            (described.name, described.role) = (event.spec.name, event.role);
            if config.pcsr && event.role == Role::Sampled {
                described.name = "pcsr".into();
            }
        }
        metadata.command = self
            .command
            .iter()
            .map(|word| word.as_os_str().into())
            .collect();
        metadata.cgroup = cgroup.map(|(_, path)| path.as_os_str().into());
        Ok(Run::new(session, signals, held))
    }

    /// All of the request but its events, its cgroup and its command.
    fn config(&self) -> Result<Config> {
        let mut config = Config::default();
        config.pcsr = self.source == Source::Pcsr;
        config.frequency = self.count.is_none() && !config.pcsr;
        config.jitter = self.jitter;
        config.stacks = self.stacks || self.stack_depth.is_some();
        config.stack_depth = self.stack_depth;
        config.chains = config.stacks;
        config.window = self.window;
        config.max_overhead = self.max_overhead;
        let is_fast = self.count.is_some_and(|count| count < 10_000) || self.freq > Some(50_000);
        config.ring_size = self
            .ring_size
            .or((is_fast || config.stacks).then_some(LARGE_RING));

        if let Some((window, count)) = self.window.zip(self.count) {
            ensure!(
                window < count,
                "--window {window} must be shorter than the period, -c {count}"
            );
        }
        if config.pcsr {
            let needs_interrupt = self.count.is_some() || config.stacks || self.window.is_some();
            let needs_task = !self.pid.is_empty() || self.cgroup.is_some();
            ensure!(
                !(needs_interrupt || needs_task || self.events.any()),
                "--source pcsr polls CPUs and counts no event, so it takes none of -e, -c, -g, -p, \
                 --cgroup, --window, --companion and --guest; give it -F and -C"
            );
            ensure!(
                self.command.is_empty() || self.all_cpus || !self.cpu.is_empty(),
                "--source pcsr cannot follow a command; add -a or -C to poll while it runs"
            );
        }

        config.cpus = cpus::parse_list(&self.cpu.join(","))?;
        if !self.cpu.is_empty() {
            let present = cpus::present()?;
            let list = cpus::format_list(&present);
            ensure!(
                !config.cpus.is_empty(),
                "-C names no CPU; this machine has {list}"
            );
            for cpu in &config.cpus {
                ensure!(
                    present.contains(cpu),
                    "there is no CPU {cpu}; this machine has {list}"
                );
            }
        }
        for &id in &self.pid {
            let pid = process::of_thread(id).with_context(|| format!("no such process: {id}"))?;
            config.pids.push(pid);
        }
        config.pids.sort_unstable();
        config.pids.dedup();
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_several_spellings() {
        for text in ["100000", "0x186A0", "100_000", "100k", " 100K "] {
            assert_eq!(up_to(100_000)(text), Ok(100_000), "{text}");
        }
        for text in [
            "",
            "0",
            "-1",
            "100001",
            "1.5",
            "k",
            "é",
            "18446744073709551615k",
        ] {
            assert!(up_to(100_000)(text).is_err(), "{text}");
        }
        assert_eq!(parse_percent("5%"), Ok(5));
    }

    #[test]
    fn ring_sizes_are_binary() {
        for text in ["1048576", "0x100000", "1024k", "1M", "1MB", "1 MiB"] {
            assert_eq!(parse_ring_size(text), Ok(1 << 20), "{text}");
        }
        for text in ["1000000", "512", "512M", "4G"] {
            assert!(parse_ring_size(text).is_err(), "{text}");
        }
    }
}
