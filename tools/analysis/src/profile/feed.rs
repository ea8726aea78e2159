// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fills a profile from a file or from a live session.

use std::io;
use std::path::Path;

use anyhow::{ensure, Context, Result};
use pmi_recording::{
    Binary, KernelSymbols, Reader, Record, Records, Sample, Sideband, Sink, Totals,
};

use super::options::Options;
use super::{wall_clock, Profile};
use crate::symbols::Problem;

impl Profile {
    pub(super) fn read_recording(
        mut reader: Reader,
        path: &Path,
        options: Options,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Self> {
        let cannot_read = || format!("cannot read {}", path.display());
        let context = reader.context().with_context(cannot_read)?;
        let mut profile = Self::new(reader.metadata(), options.sources)?;
        ensure!(
            !profile.about.events.is_empty(),
            "{}: it names no sampled event",
            cannot_read()
        );
        (profile.keeps_timeline, profile.keeps_data) = (options.timeline, options.data);
        let switches = profile.about.off_cpu.map(|off_cpu| off_cpu.event);
        let list = |see: &mut dyn FnMut(u64)| {
            let visit = |sample: &Sample| {
                see(sample.time);
                if Some(sample.event) == switches {
                    see(wall_clock::start_of(sample));
                }
            };
            // Damage ends this pass early, and the next one reports it.
            drop(reader.samples(|_| {}, visit));
        };
        profile.spans = options.times.map(|times| times.resolve(list));
        context
            .sideband
            .iter()
            .for_each(|record| profile.apply(record));
        for symbols in context.kernel_symbols {
            profile.names.kernel.add(symbols)?;
        }
        for binary in context.binaries {
            profile.names.save(binary.id, binary.bytes);
        }

        let size = reader.size().unwrap_or(0);
        let outcome = reader.samples(
            |offset| progress(offset, size),
            |sample| match Some(sample.event) == switches {
                true => profile.add_switch(sample),
                false => profile.add(sample),
            },
        );
        let summary = reader.summary();
        profile.account(&summary.totals);
        let damage = match outcome {
            Err(error) => Some(error.to_string()),
            Ok(_) if summary.complete => None,
            Ok(_) => {
                Some("it is incomplete: it was cut short, or its recorder did not finish".into())
            }
        };
        if let Some(damage) = damage {
            profile.about.lost = profile
                .about
                .lost
                .filter(|&lost| lost > 0 || summary.complete);
            let (path, samples) = (path.display(), profile.about.samples);
            let message = format!("{path}: {damage}; using the {samples} samples before that");
            profile.names.complain(Problem::damage(message));
        }
        if !profile.about.has_sideband && profile.about.samples > 0 {
            let advice = "has no mappings or symbols, so no names; `pmi record` saves them";
            profile
                .names
                .complain(Problem::warning(format!("{} {advice}", path.display())));
        }
        Ok(profile)
    }

    /// Takes the losses and warnings of the samples that it holds.
    pub fn account(&mut self, totals: &Totals) {
        self.about.lost = Some(totals.counts.lost);
        self.about.warnings = pmi_client::describe_warnings(totals.warnings);
        self.about.warnings.extend(totals.gaps.describe());
        if let Some(lost) = totals.sideband_lost.filter(|&lost| lost > 0) {
            let effect = "so some samples may lack names or have stale ones";
            self.about.warnings.push(format!(
                "{lost} records of mappings and forks were lost, {effect}"
            ));
        }
    }

    pub(super) fn apply(&mut self, record: &Sideband) {
        self.about.has_sideband = true;
        self.about.last_change = self.about.last_change.max(record.time());
        self.machine.apply(record);
        if let Sideband::Functions(functions) = record {
            self.names.recorded.add(functions);
        }
    }
}

impl Sink for Profile {
    fn sideband(&mut self, record: &Sideband) -> io::Result<()> {
        self.apply(record);
        self.history.remember(record.clone());
        Ok(())
    }

    fn kernel_symbols(&mut self, symbols: &KernelSymbols) -> io::Result<()> {
        self.names
            .kernel
            .add(symbols.clone())
            .map_err(io::Error::other)
    }

    fn binary(&mut self, binary: &Binary) -> io::Result<()> {
        self.names.save(binary.id, binary.bytes.clone());
        Ok(())
    }

    fn samples(&mut self, slices: [&[u8]; 2]) -> io::Result<()> {
        for record in slices.into_iter().flat_map(Records::new) {
            if let Record::Sample(sample) = record.map_err(io::Error::other)? {
                self.add(&sample);
            }
        }
        Ok(())
    }
}
