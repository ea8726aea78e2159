// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a counter overflow on each CPU, and sees whether the interrupt arrives.

use std::io;
use std::time::{Duration, Instant};

use pmi_client::perf::{Buffer, Event};
use pmi_client::{abi, Config, Device, Error, Stream};
use pmi_events::CYCLES;

use crate::probe::{self, on_cpu};

const PERIOD: u64 = 100_000;
/// An overflow that nobody serves holds its line up, and the kernel soon disables a line that
/// storms. So give up after a number of events, which is short however slow the machine is.
const PERIODS_OF_PATIENCE: u64 = 10;
/// For a counter that stands still.
const DEADLINE: Duration = Duration::from_secs(5);

/// For each CPU, whether the interrupt arrived.
pub(crate) type Outcomes = Vec<(u32, io::Result<bool>)>;

/// Tries arm-pmu's own path.
pub(crate) fn through_perf(pmu_type: u32, cpus: &[u32]) -> Outcomes {
    cpus.iter()
        .map(|&cpu| (cpu, on_cpu(cpu, || perf_gets_a_sample(pmu_type))))
        .collect()
}

fn perf_gets_a_sample(pmu_type: u32) -> io::Result<bool> {
    let mut attributes = probe::attributes(pmu_type, CYCLES);
    attributes.__bindgen_anon_1.sample_period = PERIOD;
    let mut buffer = Buffer::new(Event::open(&attributes, Some(0), None, None)?, 0)?;
    let (start, mut records) = (Instant::now(), Vec::new());
    let mut overdue = 0;
    while records.is_empty() && overdue < PERIODS_OF_PATIENCE {
        probe::spin(PERIOD);
        overdue += u64::from(probe::value(buffer.event())? > PERIOD);
        buffer.drain_into(&mut records);
        if overdue == 0 && start.elapsed() > DEADLINE {
            return Err(io::Error::other("the cycle counter stands still"));
        }
    }
    Ok(!records.is_empty())
}

/// Tries the path that `pmi record` takes.
pub(crate) fn through_module(cpus: &[u32]) -> Outcomes {
    let mut outcomes = Outcomes::new();
    let mut left = cpus.to_vec();
    while !left.is_empty() {
        let error = match start(&left) {
            Ok(stream) => {
                let tried = |&cpu| (cpu, on_cpu(cpu, || module_gets_a_sample(&stream, cpu)));
                outcomes.extend(left.iter().map(tried));
                break;
            }
            Err(error) => error,
        };
        // A refusal names its CPUs, and the others deserve their own verdict.
        let refusal = if let Error::Refused(refusal) = &error {
            Some(refusal)
        } else {
            None
        };
        let named = refusal.filter(|refusal| left.iter().any(|cpu| refusal.cpus.contains(cpu)));
        let outcome = || match refusal.map(|refusal| refusal.reason) {
            Some(abi::PMI_REFUSED_SILENT) => Ok(false),
            Some(abi::PMI_REFUSED_COUNTERS) => Err(io::Error::new(
                io::ErrorKind::ResourceBusy,
                "no counter is free",
            )),
            _ => Err(io::Error::other(error.to_string())),
        };
        let refused: Vec<u32>;
        (refused, left) = left
            .iter()
            .partition(|cpu| named.is_none_or(|r| r.cpus.contains(cpu)));
        outcomes.extend(refused.into_iter().map(|cpu| (cpu, outcome())));
    }
    outcomes.sort_by_key(|&(cpu, _)| cpu);
    outcomes
}

fn start(cpus: &[u32]) -> pmi_client::Result<Stream> {
    let mut config = Config::sampling(CYCLES.into(), PERIOD);
    config.events[0].flags = abi::PMI_EVENT_EXCLUDE_KERNEL;
    config.cpus = cpus.to_vec();
    config.ring_size = Some(rustix::param::page_size() as u32);
    let stream = Device::open()?.configure(&config)?;
    stream.start()?;
    Ok(stream)
}

/// Starting has already shown that the line is served, so waiting here starts no storm.
fn module_gets_a_sample(stream: &Stream, cpu: u32) -> io::Result<bool> {
    let start = Instant::now();
    loop {
        let late = start.elapsed() > DEADLINE;
        probe::spin(PERIOD);
        let arrived = stream.cpu_stats(cpu).map_err(io::Error::other)?.overflows > 0;
        if arrived || late {
            return Ok(arrived);
        }
    }
}
