// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a counter overflow again and again on one CPU, and sees what arrives.
//!
//! One overflow proves only the wiring. A counter can still stop once it has been reloaded, as it
//! does under a hypervisor that mishandles the write.

use std::io;
use std::time::{Duration, Instant};

use pmi_client::perf::{Buffer, Event};
use pmi_client::{abi, Config, Device, Error, Record, Stream};
use pmi_events::CYCLES;

use crate::probe;

/// How many overflows must arrive.
pub(crate) const RUN: u64 = 20;
const PERIOD: u64 = 100_000;
/// An overflow that nobody serves holds its line up, and the kernel soon disables a line that
/// storms. So give up after a number of events, which is short however slow the machine is.
const PERIODS_OF_PATIENCE: u64 = 10;
/// For a counter that stands still.
const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The whole run arrived.
    Steady,
    /// No interrupt arrived.
    Silent,
    /// Some arrived, but the counter missed most of the loop.
    Faltering,
}

/// Tries arm-pmu's own path, on the CPU that the calling thread is bound to.
pub(crate) fn through_perf(pmu_type: u32) -> io::Result<Outcome> {
    let mut attributes = probe::attributes(pmu_type, CYCLES);
    attributes.__bindgen_anon_1.sample_period = PERIOD;
    let mut buffer = Buffer::new(Event::open(&attributes, Some(0), None, None)?, 0)?;
    let start = Instant::now();
    let (mut arrived, mut overdue) = (0, 0);
    while arrived < RUN {
        probe::spin(PERIOD);
        overdue += u64::from(probe::value(buffer.event())? > PERIOD);
        let mut records = Vec::new();
        buffer.drain_into(&mut records);
        arrived += u64::from(!records.is_empty());
        if arrived == 0 && overdue >= PERIODS_OF_PATIENCE {
            return Ok(Outcome::Silent);
        }
        if start.elapsed() > DEADLINE {
            return match overdue {
                0 => Err(io::Error::other("the cycle counter stands still")),
                _ => Ok(Outcome::Faltering),
            };
        }
    }
    Ok(Outcome::Steady)
}

/// Tries the path that `pmi record` takes. The calling thread must be bound to `cpu`.
pub(crate) fn through_module(cpu: u32) -> io::Result<Outcome> {
    match sample_a_loop(cpu) {
        Ok(outcome) => Ok(outcome),
        Err(Error::Refused(refusal)) if refusal.reason == abi::PMI_REFUSED_SILENT => {
            Ok(Outcome::Silent)
        }
        Err(Error::Refused(refusal)) if refusal.reason == abi::PMI_REFUSED_COUNTERS => Err(
            io::Error::new(io::ErrorKind::ResourceBusy, "no counter is free"),
        ),
        Err(error) => Err(io::Error::other(error)),
    }
}

fn sample_a_loop(cpu: u32) -> pmi_client::Result<Outcome> {
    let mut config = Config::sampling(CYCLES.into(), PERIOD);
    config.events[0].flags = abi::PMI_EVENT_EXCLUDE_KERNEL;
    config.cpus = vec![cpu];
    let mut stream = Device::open()?.configure(&config)?;
    // Starting shows that the line is served, so waiting below starts no storm.
    stream.start()?;
    let start = Instant::now();
    let (mut samples, mut iterations) = (0, 0);
    while samples < RUN && start.elapsed() < DEADLINE {
        probe::spin(PERIOD);
        iterations += PERIOD;
        samples = stream.cpu_stats(cpu)?.samples;
    }
    stream.stop()?;
    Ok(judge(samples, weight(&mut stream)?, iterations))
}

fn weight(stream: &mut Stream) -> pmi_client::Result<u64> {
    let mut cycles = 0;
    for ring in &mut stream.map_rings()? {
        for record in ring.batch().records().map_while(Result::ok) {
            if let Record::Sample(sample) = record {
                cycles += u64::from(sample.period);
            }
        }
    }
    Ok(cycles)
}

/// Each iteration waits for the one before, so a core takes a cycle or more for it. The margin is
/// for emulators, whose cycles are the host's time.
fn judge(samples: u64, cycles: u64, iterations: u64) -> Outcome {
    match samples {
        0 => Outcome::Silent,
        RUN.. if cycles >= iterations / 4 => Outcome::Steady,
        _ => Outcome::Faltering,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_runs_for_one_period_after_each_tick_falters() {
        let iterations_in_a_tick = 3_000_000;
        let outcome = judge(RUN, RUN * PERIOD, RUN * iterations_in_a_tick);
        assert_eq!(outcome, Outcome::Faltering);
    }

    #[test]
    fn a_run_must_be_whole() {
        assert_eq!(judge(RUN, RUN * PERIOD, RUN * PERIOD), Outcome::Steady);
        assert_eq!(judge(1, RUN * PERIOD, RUN * PERIOD), Outcome::Faltering);
        assert_eq!(judge(0, 0, RUN * PERIOD), Outcome::Silent);
    }
}
