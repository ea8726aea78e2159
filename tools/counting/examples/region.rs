// SPDX-License-Identifier: MIT OR Apache-2.0

//! Measures regions of its own code: `region [EVENTS [STEPS...]]`.

use std::hint::black_box;

use pmi_counting::Meter;

fn work(steps: u64) -> u64 {
    (0..steps).map(black_box).fold(0, u64::wrapping_add)
}

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let meter = Meter::new(&arguments.next().unwrap_or("cycles:u".into()))?;
    match meter.reads_directly() {
        true => println!("reading the registers directly"),
        false => println!("reading through system calls"),
    }
    let mut sizes: Vec<u64> = arguments.map(|n| n.parse()).collect::<Result<_, _>>()?;
    if sizes.is_empty() {
        // The empty region shows what measuring costs.
        sizes = vec![0, 1_000_000];
    }
    for steps in sizes {
        let (_sum, counts) = meter.measure(|| work(steps))?;
        for (event, count) in counts.iter() {
            println!("{steps} steps: {count} {event}");
        }
    }
    Ok(())
}
