// SPDX-License-Identifier: MIT OR Apache-2.0

//! Replaces each copy of a user's stack by its frames, so that no sink sees a program's memory.

use pmi_client::abi::{self, pmi_sample};
use pmi_client::{Chain, StackEnd, Wire};
use pmi_recording::{Record, Records, Sample};
use pmi_unwind::{unwind, Rule, Stack};
use rustc_hash::FxHashMap;

use crate::files::Files;
use crate::perf_support::ADDRESS_MASK;
use crate::processes::Processes;
use crate::source::Batch;

/// The cache is emptied at this many entries, so that a long run's memory stays flat.
const MAX_CACHED: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Unwinder {
    /// The most frames in a stack.
    depth: usize,
    /// By the key of an address space and an address. `None` means that no code is there.
    rules: FxHashMap<(u64, u64), Option<Rule>>,
    frames: Vec<u64>,
}

impl Unwinder {
    pub(crate) fn new(depth: u32) -> Self {
        Self {
            depth: depth as usize,
            ..Self::default()
        }
    }

    /// Says that the keys of address spaces have changed their meaning.
    pub(crate) fn forget(&mut self) {
        self.rules.clear();
    }

    /// Appends what `batch` becomes to `output`.
    pub(crate) fn rewrite(
        &mut self,
        batch: Batch,
        processes: &mut Processes,
        files: &mut Files,
        output: &mut Vec<u8>,
    ) {
        for mut rest in batch {
            let mut records = Records::new(rest);
            while let Some(Ok(record)) = records.next() {
                let passed = &rest[..rest.len() - records.rest().len()];
                rest = records.rest();
                match record {
                    Record::Sample(sample) => self.sample(&sample, processes, files, output),
                    _ => output.extend_from_slice(passed),
                }
            }
        }
    }

    fn sample(
        &mut self,
        sample: &Sample,
        processes: &mut Processes,
        files: &mut Files,
        output: &mut Vec<u8>,
    ) {
        let Some(copy) = sample.user_copy() else {
            return output.extend_from_slice(sample.as_bytes());
        };
        if self.rules.len() >= MAX_CACHED {
            self.forget();
        }
        self.frames.clear();
        self.frames.extend(sample.kernel_stack.clone());
        // In the kernel, the user's part already has the place where the task entered it.
        self.frames.extend(sample.user_stack.clone().take(1));

        let (key, layout) = processes.layout(sample.pid, sample.time);
        let mut look_up = |address| {
            let (object, offset) = processes.find_in(layout, address)?;
            Some(files.rule(sample.pid?, object, offset))
        };
        let rule =
            |address| *(self.rules.entry((key, address))).or_insert_with(|| look_up(address));
        let stack = Stack {
            registers: &copy.registers,
            memory: copy.memory,
            address_mask: *ADDRESS_MASK,
        };
        let limit = self.depth.saturating_sub(self.frames.len());
        let unwound = unwind(&stack, rule, limit, &mut self.frames);

        let (kernel, user) = self.frames.split_at(sample.kernel_stack.len());
        let chain = Chain {
            kernel,
            user,
            kernel_link: sample.kernel_link,
            user_link: unwound.link,
            end: Some(unwound.end),
        };
        let (start, front) = (output.len(), sample.before_extensions());
        output.extend_from_slice(front);
        chain.append_to(output);
        if let Some(mut raw) = pmi_sample::read_from(front) {
            raw.header.size = (output.len() - start) as u16;
            if unwound.end == StackEnd::Depth {
                raw.header.flags |= abi::PMI_SAMPLE_TRUNCATED as u8;
            }
            output[start..][..size_of_val(&raw)].copy_from_slice(raw.as_bytes());
        }
    }
}
