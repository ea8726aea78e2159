// SPDX-License-Identifier: MIT OR Apache-2.0

//! Runs a command, samples its user-mode cycles, and prints the ten hottest PCs.
//!
//!     hottest_pcs PERIOD COMMAND...

use std::collections::HashMap;
use std::error::Error;
use std::process::ExitCode;

use pmi_client::process::Held;
use pmi_client::{abi, Config, Device, Readiness, Record};

const CPU_CYCLES: u32 = 0x11;

fn profile() -> Result<u8, Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (period, command) = arguments
        .split_first()
        .ok_or("usage: hottest_pcs PERIOD COMMAND...")?;

    // The command waits before its exec, so that sampling sees its first instruction.
    let held = Held::spawn(command)?;
    let mut config = Config::sampling(CPU_CYCLES, period.parse()?);
    config.events[0].flags = abi::PMI_EVENT_EXCLUDE_KERNEL;
    config.pids = vec![held.pid()];
    config.on_exec = true;
    let mut stream = Device::open()?.configure(&config)?;
    let mut rings = stream.map_rings()?;
    stream.start()?;
    let mut child = held.release()?;

    let mut hits = HashMap::<u64, u64>::new();
    let mut stopped = false;
    while !stopped {
        // The stream stops when the command and its children have exited.
        stopped = stream.poll(None)? == Readiness::Stopped;
        for ring in &mut rings {
            let batch = ring.batch();
            for record in batch.records() {
                if let Record::Sample(sample) = record? {
                    *hits.entry(sample.pc).or_default() += 1;
                }
            }
            batch.consume();
        }
    }

    let mut hottest: Vec<_> = hits.into_iter().map(|(pc, count)| (count, pc)).collect();
    hottest.sort_unstable();
    for (count, pc) in hottest.iter().rev().take(10) {
        println!("{count:>10} {pc:#x}");
    }
    let stats = stream.stats()?;
    println!("{} samples, {} lost", stats.samples, stats.lost);
    Ok(child.wait()?)
}

fn main() -> ExitCode {
    profile().map(ExitCode::from).unwrap_or_else(|error| {
        eprintln!("hottest_pcs: {error}");
        ExitCode::FAILURE
    })
}
