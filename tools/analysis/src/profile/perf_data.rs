// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fills a profile from a file that perf wrote.

mod file;
mod kernel;
mod records;
mod spe;

use std::path::Path;

use anyhow::Result;
use linux_perf_data::linux_perf_event_reader::{CpuMode, EventRecord, RecordType, SampleFormat};
use pmi_recording::Sideband;

use self::file::PerfData;
use self::kernel::KernelText;
use self::records::Chains;
use self::spe::Spe;
use super::entry::Mode;
use super::options::Options;
use super::Profile;
use crate::symbols::Problem;

/// What perf could not keep. It can report one loss in both kinds of record.
#[derive(Default)]
struct Losses {
    in_rings: u64,
    of_events: u64,
    throttles: u64,
}

impl Profile {
    pub(super) fn read_perf_data(
        bytes: &[u8],
        path: &Path,
        options: Options,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Self> {
        let data = PerfData::new(bytes)?;
        let kernel = KernelText::new(&options.sources, data.kernel_build_id())?;
        let mut profile = Self::new(&data.metadata(), options.sources)?;
        (profile.keeps_timeline, profile.keeps_data) = (options.timeline, options.data);
        let spe = data
            .spe_event()
            .map_or_else(Spe::default, |_| Spe::gather(&data));
        profile.spans = options.times.map(|times| {
            times.resolve(|see| {
                let _ = spe.for_each(&data, |sample| see(sample.time));
                // Damage ends this pass early, and the next one reports it.
                let _ = data.for_each(
                    |_| {},
                    |_, record| {
                        let time = record
                            .timestamp()
                            .filter(|_| record.record_type == RecordType::SAMPLE);
                        time.into_iter().for_each(&mut *see);
                        Ok(())
                    },
                );
            })
        });
        (profile.about.is_from_perf, profile.about.lacks_cpus) =
            (true, !data.has(SampleFormat::CPU));

        let (mut losses, mut chains) = (Losses::default(), Chains::default());
        let (mut is_in_kernel, mut wrong_vmlinux) = (false, Ok(()));
        let outcome = data.for_each(
            |offset| progress(offset, bytes.len() as u64),
            |attribute, raw| {
                match raw.parse()? {
                    EventRecord::Sample(sample) => {
                        is_in_kernel |= sample.cpu_mode == CpuMode::Kernel;
                        if let Some(sample) = chains.observe(&data, attribute, &sample) {
                            let process = profile.machine.process_at(sample.pid, sample.time);
                            profile.count(&sample, process, (0, None));
                        }
                    }
                    EventRecord::Lost(lost) => {
                        losses.in_rings = losses.in_rings.saturating_add(lost.count)
                    }
                    EventRecord::Throttle(_) => losses.throttles += 1,
                    EventRecord::Raw(raw) if raw.record_type == RecordType::LOST_SAMPLES => {
                        let count = raw
                            .data
                            .as_slice()
                            .first_chunk()
                            .map_or(0, |word| u64::from_le_bytes(*word));
                        losses.of_events = losses.of_events.saturating_add(count);
                    }
                    other => match (
                        records::sideband(&data, raw, other),
                        CpuMode::from_misc(raw.misc),
                    ) {
                        (Some(Sideband::Mmap(map)), CpuMode::Kernel) => {
                            if let Err(error) = profile.names.kernel.add(kernel.part(&map)) {
                                wrong_vmlinux = Err(error);
                            }
                        }
                        (Some(record), _) => profile.apply(&record),
                        (None, _) => {}
                    },
                }
                Ok(())
            },
        );
        wrong_vmlinux?;
        // SPE's data is written late, so it is read once all the mappings are known.
        let damaged = spe.for_each(&data, |sample| {
            is_in_kernel |= sample.mode == Mode::Kernel;
            let process = profile.machine.process_at(sample.pid, sample.time);
            profile.count(&sample, process, (0, None));
        });

        let about = &mut profile.about;
        let by_spe = spe.gaps.total() + damaged.as_ref().unwrap_or(&0);
        about.lost = Some(losses.in_rings.max(losses.of_events).saturating_add(by_spe));
        about.warnings.extend(spe.gaps.describe());
        if losses.throttles > 0 {
            about.warnings.push(format!(
                "the kernel throttled perf {} times, and what ran meanwhile is missing",
                losses.throttles
            ));
        }
        if data.has(SampleFormat::STACK_USER) {
            about.warnings.push(
                "the user stacks that perf copied are not unwound; record with --call-graph fp"
                    .into(),
            );
        }
        if let Err(error) = outcome.and(damaged) {
            let (path, samples) = (path.display(), about.samples);
            let message =
                format!("{path} is damaged ({error:#}); using the {samples} samples before that");
            profile.names.complain(Problem::damage(message));
        }
        if is_in_kernel && kernel.is_missing() {
            let message =
                "a perf.data lacks the kernel's names; give them with --kallsyms or --vmlinux";
            profile.names.complain(Problem::warning(message.into()));
        }
        Ok(profile)
    }
}
