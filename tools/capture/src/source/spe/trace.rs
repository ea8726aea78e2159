// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns one CPU's SPE data into samples.
//!
//! The driver fills one ring with SPE's records. In a second it gives notice of each part that is
//! finished, and of what was dropped there. Context switches are logged in that one too.

use linux_perf_event_reader::{RawEventRecord, RecordParseInfo, RecordType};
use pmi_client::abi::{self, pmi_header, pmi_lost, pmi_sample};
use pmi_client::perf::sys;
use pmi_client::Wire;
use pmi_recording::{Counts, Gaps, Totals};
use pmi_spe::{Record, Tenants};

use crate::clock::SECOND;
use crate::perf_records;

/// One CPU's two rings.
pub(super) trait Rings {
    /// The end of SPE's finished data. Each part has had its notice before it shows here.
    fn trace_head(&self) -> u64;
    fn take_notices(&mut self, bytes: &mut Vec<u8>);
    /// Moves SPE's data up to `end` into `bytes`, and returns where it began.
    fn take_trace(&mut self, end: u64, bytes: &mut Vec<u8>) -> u64;
}

pub(super) struct Trace {
    cpu: u32,
    period: u32,
    layout: RecordParseInfo,
    tenants: Tenants,
    has_begun: bool,
    counts: Counts,
    gaps: Gaps,
    bytes: Vec<u8>,
}

impl Trace {
    pub(super) fn new(cpu: u32, period: u32, attributes: &sys::perf_event_attr) -> Self {
        Self {
            cpu,
            period,
            layout: perf_records::layout(attributes),
            tenants: Tenants::default(),
            has_begun: false,
            counts: Counts::default(),
            gaps: Gaps::default(),
            bytes: Vec::new(),
        }
    }

    pub(super) fn cpu(&self) -> u32 {
        self.cpu
    }

    /// Whether a target has run here. Until then a command may not have reached its exec.
    pub(super) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(super) fn totals(&self) -> Totals {
        Totals {
            counts: Counts {
                overflows: self.counts.samples + self.counts.lost,
                direct: Some(0),
                ..self.counts
            },
            gaps: self.gaps,
            ..Totals::default()
        }
    }

    /// Appends the samples that are waiting at `time`, and returns whether the ring had been full.
    /// `clock` turns the timer's ticks into a time.
    pub(super) fn drain(
        &mut self,
        rings: &mut impl Rings,
        clock: impl Fn(u64) -> u64,
        time: u64,
        output: &mut Vec<u8>,
    ) -> bool {
        let (head, before) = (rings.trace_head(), self.gaps);
        let (mut bytes, mut ends, mut has_lost_notices) =
            (std::mem::take(&mut self.bytes), Vec::new(), false);
        bytes.clear();
        rings.take_notices(&mut bytes);
        for notice in perf_records::split(&bytes, self.layout) {
            has_lost_notices |= notice.record_type == RecordType::LOST;
            ends.extend(self.take_notice(&notice).into_iter().flatten());
        }
        // A part may end inside a record, so each is decoded by itself. If notices were lost, there
        // is data between the parts, or after them.
        let mut lost = self.gaps.since(&before).total();
        for end in ends.into_iter().chain([head]) {
            bytes.clear();
            let start = rings.take_trace(end, &mut bytes);
            for record in pmi_spe::records(&bytes, start) {
                match record {
                    Ok(record) => self.append(&record, record.ticks.map_or(time, &clock), output),
                    Err(_) => lost += 1,
                }
            }
        }
        self.bytes = bytes;
        self.tenants.settle(time.saturating_sub(2 * SECOND));

        if lost > 0 {
            self.counts.lost += lost;
            let notice = pmi_lost {
                header: self.header(abi::PMI_RECORD_LOST, size_of::<pmi_lost>()),
                time,
                count: lost,
            };
            output.extend_from_slice(notice.as_bytes());
        }
        has_lost_notices || self.gaps.truncations > before.truncations
    }

    /// Returns the start and the end of the part that `notice` is of, if it is of one.
    fn take_notice(&mut self, notice: &RawEventRecord) -> Option<[u64; 2]> {
        self.has_begun = true;
        if let Some((time, task)) = pmi_spe::switch_in(notice) {
            self.tenants.switch(time, task);
        }
        let part = pmi_spe::Part::of(notice)?;
        self.gaps.collisions += u64::from(part.has_collisions);
        self.gaps.truncations += u64::from(part.is_truncated);
        Some([part.start, part.end])
    }

    fn header(&self, kind: u32, size: usize) -> pmi_header {
        pmi_header {
            size: size as u16,
            kind: kind as u8,
            cpu: self.cpu as u16,
            ..Default::default()
        }
    }

    fn append(&mut self, record: &Record, time: u64, output: &mut Vec<u8>) {
        self.counts.samples += 1;
        // A task outside our namespace has 0, as the idle task has.
        let task = self
            .tenants
            .at(time)
            .filter(|task| task.0 != 0 || !record.is_user);
        let (pid, tid) = task.unwrap_or((abi::PMI_UNKNOWN_PID, abi::PMI_UNKNOWN_PID));
        let (start, mode) = match record.is_user {
            true => (output.len(), abi::PMI_MODE_USER),
            false => (output.len(), abi::PMI_MODE_KERNEL),
        };
        output.resize(start + size_of::<pmi_sample>(), 0);
        record.operation.append_to(output);
        let sample = pmi_sample {
            header: pmi_header {
                flags: abi::PMI_SAMPLE_EXTENDED as u8,
                mode: mode as u8,
                ..self.header(abi::PMI_RECORD_SAMPLE, output.len() - start)
            },
            time,
            pc: record.pc,
            pid,
            tid,
            period: self.period,
            ..Default::default()
        };
        output[start..][..size_of::<pmi_sample>()].copy_from_slice(sample.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use pmi_recording::Records;

    use super::super::SpeRequest;
    use super::*;

    const SIZE: u64 = 1024;

    /// SPE and its driver: a ring that is padded at its end, and is shut when it is full.
    #[derive(Default)]
    struct Model {
        ring: Vec<u8>,
        tail: u64,
        head: u64,
        written: u64,
        notices: Vec<u8>,
        is_shut: bool,
        time: u64,
        tid: u32,
        /// Each whole record's PC, time and thread.
        expected: Vec<(u64, u64, Option<u32>)>,
        gaps: Gaps,
        cut: u64,
    }

    impl Rings for Model {
        fn trace_head(&self) -> u64 {
            self.head
        }

        fn take_notices(&mut self, bytes: &mut Vec<u8>) {
            bytes.append(&mut self.notices);
        }

        fn take_trace(&mut self, end: u64, bytes: &mut Vec<u8>) -> u64 {
            assert!(end <= self.head);
            let start = self.tail;
            bytes.extend((start..end).map(|at| self.ring[(at % SIZE) as usize]));
            self.tail = start.max(end);
            start
        }
    }

    impl Model {
        fn notify(&mut self, kind: u32, misc: u16, body: &[u64]) {
            let size = 24 + 8 * body.len() as u64;
            let header = u64::from(kind) | (u64::from(misc) << 32) | (size << 48);
            let id = [(u64::from(self.tid) << 32) | 1, self.time];
            let words = [header].into_iter().chain(body.iter().copied()).chain(id);
            self.notices.extend(words.flat_map(u64::to_le_bytes));
        }

        fn finish_part(&mut self, flags: u32, is_announced: bool) {
            if is_announced {
                let body = [self.head, self.written - self.head, flags.into()];
                self.notify(sys::PERF_RECORD_AUX, 0, &body);
            }
            self.head = self.written;
        }

        fn write(&mut self, bytes: &[u8]) {
            for &byte in bytes {
                assert!(self.written - self.tail < SIZE);
                self.ring[(self.written % SIZE) as usize] = byte;
                self.written += 1;
            }
        }

        fn sample(&mut self, pc: u64) {
            let ticks = self.time / 2;
            let record = [
                &[0xb0][..],
                &pc.to_le_bytes(),
                &[0x71],
                &ticks.to_le_bytes(),
            ]
            .concat();
            let (free, to_end) = (
                SIZE - (self.written - self.tail),
                SIZE - self.written % SIZE,
            );
            if free < 2 * record.len() as u64 {
                // The last record is torn, and nothing follows until the reader has made room.
                self.write(&record[..free.min(5) as usize]);
                self.finish_part(
                    sys::PERF_AUX_FLAG_TRUNCATED | sys::PERF_AUX_FLAG_PARTIAL,
                    true,
                );
                (self.is_shut, self.cut) = (true, self.cut + u64::from(free > 0));
                self.gaps.truncations += 1;
                return;
            }
            if to_end < record.len() as u64 {
                self.write(&vec![0; to_end as usize]);
            }
            self.write(&record);
            self.expected.push((pc, self.time, Some(self.tid)));
        }
    }

    #[test]
    fn every_whole_record_is_one_sample_of_its_thread_and_every_gap_is_a_loss() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut trace = Trace::new(3, 256, &SpeRequest::default().switches());
        let mut model = Model {
            ring: vec![0; SIZE as usize],
            tid: 1,
            ..Model::default()
        };
        model.notify(sys::PERF_RECORD_ITRACE_START, 0, &[(1 << 32) | 1]);
        let mut output = Vec::new();
        for step in 1..=20_000 {
            model.time += 100;
            match random.u32(0..100) {
                choice if choice < 2 || step == 20_000 => {
                    model.finish_part(0, true);
                    let time = model.time;
                    let was_full = trace.drain(&mut model, |ticks| 2 * ticks, time, &mut output);
                    assert_eq!(was_full, std::mem::take(&mut model.is_shut));
                }
                2..6 => {
                    model.notify(
                        sys::PERF_RECORD_SWITCH,
                        sys::PERF_RECORD_MISC_SWITCH_OUT as u16,
                        &[],
                    );
                    model.finish_part(0, random.u32(0..9) > 0);
                    (model.tid, model.time) = (random.u32(1..9), model.time + 10);
                    model.notify(sys::PERF_RECORD_SWITCH, 0, &[]);
                }
                6 => {
                    model.finish_part(sys::PERF_AUX_FLAG_COLLISION, true);
                    model.gaps.collisions += 1;
                }
                _ if !model.is_shut => model.sample(4 * random.u64(1..1 << 40)),
                _ => {}
            }
        }

        let (mut found, mut lost) = (Vec::new(), 0);
        for record in Records::new(&output) {
            match record.unwrap() {
                pmi_recording::Record::Sample(sample) => {
                    assert_eq!((sample.cpu, sample.period), (3, 256));
                    assert!(sample.operation().is_some());
                    found.push((sample.pc, sample.time, sample.tid));
                }
                pmi_recording::Record::Lost(notice) => lost += notice.count,
                _ => panic!("an unknown record"),
            }
        }
        assert!(found == model.expected && found.len() > 5000);
        let totals = trace.totals();
        assert!(model.gaps.truncations > 20 && totals.gaps == model.gaps);
        assert_eq!(
            (lost, totals.counts.lost),
            (model.gaps.total() + model.cut, lost)
        );
        assert_eq!(totals.counts.overflows, found.len() as u64 + lost);
    }
}
