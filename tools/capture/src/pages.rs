// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the pages of code that samples touch, so that only their names need be kept.
//!
//! This looks at every sample, so a repeated page must cost next to nothing: a small cache drops
//! it. An entry holds only until the next change to any mapping, which may give its address
//! another meaning.

use std::mem::offset_of;
use std::ops::Range;

use pmi_client::abi::{self, pmi_chain, pmi_sample};
use pmi_client::Wire;
use pmi_recording::{shared_words, Record, Records, Sample};

use crate::clock::SECOND;
use crate::source::Batch;

/// Names are kept for aligned blocks of this size.
pub(crate) const PAGE: u64 = 4096;
const CACHE_SIZE: usize = 1024;
const SIZE: usize = size_of::<pmi_sample>();
/// So many samples in one page are checked at once.
const RUN: usize = 10;

/// A page that a process ran in, or returns to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Hit {
    pub(crate) pid: Option<u32>,
    pub(crate) time: u64,
    /// The page's first address.
    pub(crate) address: u64,
}

impl Hit {
    pub(crate) fn is_in_kernel(&self) -> bool {
        self.address >> 63 != 0
    }
}

pub(crate) struct Pages {
    /// The times at which addresses changed their meaning.
    changes: Vec<u64>,
    /// The times between two changes in which the last sample lay, and a number for them.
    span: Range<u64>,
    generation: u32,
    /// A page's number, and its process with a generation.
    cache: Box<[(u64, u64); CACHE_SIZE]>,
    skid_sum: u64,
    samples: u64,
}

fn owner(generation: u32, pid: u32) -> u64 {
    (u64::from(generation) << 32) | u64::from(pid)
}

fn slot((page, owner): (u64, u64)) -> usize {
    (page ^ owner) as usize % CACHE_SIZE
}

/// The link registers and return addresses, if what `follows` the sample is one chain.
#[inline]
fn addresses_of<'a>(sample: &pmi_sample, follows: &'a [u8]) -> Option<&'a [u64]> {
    let extension = pmi_chain::read_from(follows)?.extension;
    let shape =
        u32::from(sample.header.flags) & (abi::PMI_SAMPLE_DETAIL | abi::PMI_SAMPLE_EXTENDED);
    let is_chain = shape == abi::PMI_SAMPLE_EXTENDED
        && u32::from(extension.tag) == abi::PMI_EXTENSION_CHAIN
        && usize::from(extension.size) == follows.len();
    is_chain.then_some(())?;
    zerocopy::FromBytes::ref_from_bytes(&follows[offset_of!(pmi_chain, kernel_link)..]).ok()
}

impl Default for Pages {
    fn default() -> Self {
        Self {
            changes: Vec::new(),
            span: 0..0,
            generation: 0,
            cache: Box::new([(u64::MAX, 0); CACHE_SIZE]),
            skid_sum: 0,
            samples: 0,
        }
    }
}

impl Pages {
    /// Notes that some address changed its meaning at `time`.
    pub(crate) fn changed(&mut self, time: u64) {
        let place = self.changes.partition_point(|&change| change <= time);
        self.changes.insert(place, time);
        self.forget();
    }

    /// Makes every page new again.
    pub(crate) fn forget(&mut self) {
        self.span = 0..0;
    }

    /// Says that no sample from well before `time` is to come.
    pub(crate) fn settle(&mut self, time: u64) {
        self.changes.retain(|&change| change + SECOND >= time);
    }

    pub(crate) fn mean_skid(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.skid_sum as f64 / self.samples as f64)
    }

    /// The pages of `batch`, less most of those that it has given before.
    pub(crate) fn scan(&mut self, batch: Batch) -> Vec<Hit> {
        let mut hits = Vec::new();
        for mut rest in batch {
            loop {
                let after_plain = self.skip_plain(rest);
                let mut records = Records::new(self.skip_chains(after_plain));
                match records.next() {
                    Some(Ok(Record::Sample(sample))) => self.add(sample, &mut hits),
                    Some(Ok(_)) => {}
                    _ => break,
                }
                rest = records.rest();
            }
        }
        hits
    }

    fn is_cached(&self, page: u64, pid: u32) -> bool {
        let key = (page, owner(self.generation, pid));
        self.cache[slot(key)] == key
    }

    /// Passes over the samples without details whose page is in the cache, and returns the rest.
    /// Most are such, and decoding each would cost as much as taking it.
    #[inline(never)]
    fn skip_plain<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (samples, _) =
            <[pmi_sample] as zerocopy::FromBytes>::ref_from_prefix(bytes).unwrap_or((&[], &[]));
        let is_plain = |sample: &pmi_sample| {
            let start = u32::read_from(sample.as_bytes()).unwrap_or(0) & 0xff_ffff;
            start == (abi::PMI_RECORD_SAMPLE << 16) | SIZE as u32
        };
        let (start, length) = (self.span.start, self.span.end - self.span.start);
        let (mut rest, mut skid) = (samples, 0);
        while let [first, ..] = rest {
            let is_known = is_plain(first)
                && first.time.wrapping_sub(start) < length
                && self.is_cached(first.pc / PAGE, first.pid);
            if !is_known {
                break;
            }
            (rest, skid) = (&rest[1..], skid + u64::from(first.skid));
            // A hot loop stays in its page. A record of another size would move the ids of those
            // after it, and a ring is in order of time, so only a run's last needs a closer look.
            let place = |sample: &pmi_sample| {
                let bytes = &sample.as_bytes()[offset_of!(pmi_sample, pc)..];
                <[u64; 2]>::read_from(bytes).unwrap_or_default()
            };
            let [own_pc, own_ids] = place(first);
            let differs = |samples: &[pmi_sample]| {
                let add =
                    |(pcs, all), [pc, ids]: [u64; 2]| (pcs | (pc ^ own_pc), all | (ids ^ own_ids));
                let (pcs, ids) = samples.iter().map(place).fold((0, 0), add);
                (pcs / PAGE) | ids != 0
            };
            if rest.get(..1).is_none_or(differs) {
                continue;
            }
            while let Some((run, after)) = rest.split_first_chunk::<RUN>() {
                let last = &run[RUN - 1];
                if differs(run) || !is_plain(last) || last.time.wrapping_sub(start) >= length {
                    break;
                }
                // Only a rough mean is shown, so one stands for all.
                skid += u64::from(run[0].skid) * RUN as u64;
                rest = after;
            }
        }
        let count = samples.len() - rest.len();
        self.samples += count as u64;
        self.skid_sum += skid;
        &bytes[count * SIZE..]
    }

    /// The same for samples that have only a chain.
    #[inline(never)]
    fn skip_chains<'a>(&mut self, mut bytes: &'a [u8]) -> &'a [u8] {
        let (mut last_pid, mut last) = (0, &[][..]);
        while let Some(sample) = pmi_sample::read_from(bytes) {
            let (size, page) = (sample.header.size.into(), sample.pc / PAGE);
            // An address at the start of a page needs the one before too.
            let is_known = |address: u64| match address % PAGE {
                0 => address == 0,
                _ => address / PAGE == page || self.is_cached(address / PAGE, sample.pid),
            };
            let Some(words) = bytes.get(SIZE..size).and_then(|c| addresses_of(&sample, c)) else {
                break;
            };
            // The outer callers of one sample are mostly those of the one before.
            let shared = match sample.pid == last_pid {
                true => shared_words(words, last),
                false => 0,
            };
            if u32::from(sample.header.kind) != abi::PMI_RECORD_SAMPLE
                || !self.span.contains(&sample.time)
                || !self.is_cached(page, sample.pid)
                || !words[..words.len() - shared].iter().copied().all(is_known)
            {
                break;
            }
            (last_pid, last) = (sample.pid, words);
            self.samples += 1;
            self.skid_sum += u64::from(sample.skid);
            bytes = &bytes[size..];
        }
        bytes
    }

    #[inline]
    fn add(&mut self, sample: Sample, hits: &mut Vec<Hit>) {
        let Sample { pid, time, .. } = sample;
        self.skid_sum += u64::from(sample.skid);
        self.samples += 1;
        if !self.span.contains(&time) {
            self.enter_span(time);
        }
        let owner = owner(self.generation, pid.unwrap_or(u32::MAX));
        let mut touch = |address: u64| {
            let page = address / PAGE;
            let slot = &mut self.cache[slot((page, owner))];
            if *slot != (page, owner) {
                *slot = (page, owner);
                hits.push(Hit {
                    pid,
                    time,
                    address: page * PAGE,
                });
            }
        };
        if sample.mode.is_guest() {
            return;
        }
        touch(sample.pc);
        if let Some(window) = sample.window {
            touch(window.pc);
        }
        let links = sample.kernel_link.into_iter().chain(sample.user_link);
        for address in sample.kernel_stack.chain(sample.user_stack).chain(links) {
            touch(address);
            // A return address is named by the call before it.
            if address % PAGE == 0 {
                touch(address.wrapping_sub(1));
            }
        }
    }

    #[cold]
    fn enter_span(&mut self, time: u64) {
        let (before, after) = self
            .changes
            .split_at(self.changes.partition_point(|&change| change <= time));
        self.span = *before.last().unwrap_or(&0)..*after.first().unwrap_or(&u64::MAX);
        self.generation = self.generation.wrapping_add(1);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use pmi_client::abi::pmi_header;
    use pmi_client::Chain;

    use super::*;

    #[test]
    fn a_page_is_given_again_for_another_process_or_after_a_change() {
        let header = pmi_header {
            size: 48,
            kind: abi::PMI_RECORD_SAMPLE as u8,
            ..Default::default()
        };
        let samples = [
            (1, 7, 0x1004),
            (2, 7, 0x1ff0),
            (3, 8, 0x1004),
            (5, 7, 0x1004),
            (6, 7, 0x1004),
        ];
        let encode = |(time, pid, pc)| pmi_sample {
            header,
            time,
            pid,
            pc,
            ..Default::default()
        };
        let bytes = samples
            .map(|sample| encode(sample).as_bytes().to_vec())
            .concat();
        let mut pages = Pages::default();
        pages.changed(5);
        let hit = |(time, pid)| Hit {
            pid: Some(pid),
            time,
            address: 0x1000,
        };
        assert_eq!(pages.scan([&bytes, &[]]), [(1, 7), (3, 8), (5, 7)].map(hit));
    }

    #[test]
    fn no_page_is_missed_in_long_runs_between_other_records() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut bytes, mut expected) = (Vec::new(), BTreeSet::new());
        let mut sample = pmi_sample::default();
        (sample.header.size, sample.header.kind) = (48, abi::PMI_RECORD_SAMPLE as u8);
        (sample.pid, sample.pc) = (1, PAGE);
        for time in 0..20_000 {
            let mut odd = pmi_sample { time, ..sample };
            match random.u32(..150) {
                0 => odd.pc = PAGE * time + 4,
                1 => odd.pid = time as u32,
                2 => {
                    let (size, kind) = (8 * random.u16(1..14), 200);
                    bytes.extend(
                        pmi_header {
                            size,
                            kind,
                            ..odd.header
                        }
                        .as_bytes(),
                    );
                    bytes.resize(bytes.len() + usize::from(size) - 8, 0);
                }
                _ => {}
            }
            bytes.extend(odd.as_bytes());
            expected.insert((Some(odd.pid), odd.pc / PAGE * PAGE));
        }
        let mut pages = Pages::default();
        let hits = pages.scan([&bytes, &[]]);
        let found: BTreeSet<_> = hits.iter().map(|hit| (hit.pid, hit.address)).collect();
        assert_eq!((found, pages.samples), (expected, 20_000));
    }

    #[test]
    fn every_page_of_every_chain_is_given() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut bytes, mut expected) = (Vec::new(), BTreeSet::new());
        let mut frames = [PAGE; 9];
        for time in 0..3000 {
            // Most pages repeat, so most samples are passed over. So do most outer callers.
            let (pid, changed) = (random.u32(1..3), random.usize(..=frames.len()));
            let mut address = || PAGE * random.u64(1..2 + time / 20) + 64 * random.u64(0..64);
            let (pc, link) = (address(), address());
            frames[..changed].fill_with(address);
            let chain = Chain {
                user: &frames,
                user_link: Some(link),
                ..Chain::default()
            };
            let header = pmi_header {
                size: 144,
                kind: abi::PMI_RECORD_SAMPLE as u8,
                flags: abi::PMI_SAMPLE_EXTENDED as u8,
                ..Default::default()
            };
            let sample = pmi_sample {
                header,
                time,
                pid,
                pc,
                ..Default::default()
            };
            bytes.extend(sample.as_bytes());
            chain.append_to(&mut bytes);
            let calls = frames.into_iter().chain([link]).flat_map(|a| [a, a - 1]);
            expected.extend(calls.chain([pc]).map(|a| (Some(pid), a / PAGE * PAGE)));
        }
        let mut pages = Pages::default();
        let hits = pages.scan([&bytes, &[]]);
        let found: BTreeSet<_> = hits.iter().map(|hit| (hit.pid, hit.address)).collect();
        assert_eq!((found, pages.samples), (expected, 3000));
    }
}
