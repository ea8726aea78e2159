// SPDX-License-Identifier: GPL-2.0 OR MIT

use crate::{
    abi::*,
    atomic::{AtomicU64, Ordering::Relaxed},
    ring::record::{Header, Sample},
    ring::{consume, fill, peek, Appended, Storage, Writer},
};
use std::cell::RefCell;

const SIZE: u64 = 4096;
const MAX_WORDS: usize = PMI_MAX_RECORD_SIZE as usize / 8;

struct Memory {
    head: AtomicU64,
    tail: AtomicU64,
    words: RefCell<Vec<u64>>,
}

impl Memory {
    fn starting_at(index: u64) -> Self {
        Self {
            head: index.into(),
            tail: index.into(),
            words: vec![0; SIZE as usize / 8].into(),
        }
    }

    /// Reads at most `room` bytes, and adds what they tell to `told`: numbers, and gaps for losses.
    fn read_into(&self, told: &mut Vec<Option<u64>>, room: u64) -> bool {
        let Some(run) = peek(self, room).unwrap() else {
            return false;
        };
        let mut at = 0;
        while at < run.length {
            let word = |n: u64| self.read(run.index.wrapping_add(at + 8 * n));
            let size = Header(word(0)).size();
            match word(0) as u32 >> 16 {
                PMI_RECORD_PADDING => {}
                PMI_RECORD_LOST => told.extend((0..word(2)).map(|_| None)),
                _ => {
                    assert!((2..size / 8).all(|n| word(n) == word(1)), "a torn record");
                    told.push(Some(word(1)));
                }
            }
            at += size;
        }
        assert!(at == run.length && at <= room);
        consume(self, &run);
        true
    }
}

impl Storage for Memory {
    fn size(&self) -> u64 {
        SIZE
    }
    fn head(&self) -> &AtomicU64 {
        &self.head
    }
    fn tail(&self) -> &AtomicU64 {
        &self.tail
    }
    fn read(&self, index: u64) -> u64 {
        self.words.borrow()[(index % SIZE / 8) as usize]
    }
    unsafe fn write(&self, index: u64, words: &[u64]) {
        self.words.borrow_mut()[(index % SIZE / 8) as usize..][..words.len()]
            .copy_from_slice(words);
    }
}

fn record(number: u64, words: usize) -> Vec<u64> {
    let mut record = vec![number; words];
    record[0] = Header::new(PMI_RECORD_SAMPLE, 0, words).0;
    record
}

#[test]
fn nothing_is_lost_unsaid_or_repeated_as_the_indices_wrap() {
    for (seed, start) in (0..60).zip(
        [0, (1 << 32) - 2 * SIZE, 0u64.wrapping_sub(2 * SIZE)]
            .into_iter()
            .cycle(),
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let memory = Memory::starting_at(start);
        let mut writer = Writer::new(&memory, 0, SIZE / 4);
        let (mut written, mut told) = (Vec::new(), Vec::new());
        let (longest, laziness) = (random.usize(6..=MAX_WORDS), random.u32(2..200));
        for number in 0..3000 {
            let outcome = writer.append(&record(number, random.usize(6..=longest)), 0);
            if random.bool() {
                writer.limit_room(random.u64(..) >> random.u32(50..64));
            }
            written.push((outcome != Appended::Lost).then_some(number));
            if random.u32(..laziness) == 0 {
                memory.read_into(&mut told, random.u64(0..2 * SIZE));
            }
        }
        writer.flush(0);
        while memory.read_into(&mut told, SIZE) {}
        assert_eq!(told, written, "seed {seed}");
    }
}

#[test]
fn the_reader_is_called_as_soon_as_the_mark_is_reached() {
    let memory = Memory::starting_at(0);
    let mut writer = Writer::new(&memory, 0, 1000);
    for number in 0..2000 {
        let called = writer.append(&record(number, 6), 0) == Appended::Filling;
        assert_eq!(called, fill(&memory) >= 1000, "record {number}");
        while called && memory.read_into(&mut Vec::new(), SIZE) {}
    }
}

#[test]
fn a_new_limit_replaces_the_old_one() {
    let memory = Memory::starting_at(0);
    let mut writer = Writer::new(&memory, 0, 1000);
    writer.append(&record(0, 6), 0);
    let mut taken = |limits: &[u64]| {
        limits.iter().for_each(|&words| writer.limit_room(words));
        (0..)
            .take_while(|&n| writer.try_append(&record(n, 6)))
            .count()
    };
    assert_eq!(taken(&[12, 30]), 5);
    assert_eq!(taken(&[30, 12]), 2);
    // The 21st record would pass the wake-up mark.
    assert_eq!(taken(&[u64::MAX]), 20 - 8);
}

#[test]
fn no_index_from_user_space_leads_outside_the_ring() {
    let mut random = fastrand::Rng::with_seed(5);
    let memory = Memory::starting_at(0);
    let mut writer = Writer::new(&memory, 0, SIZE / 4);
    let mut stored = 0;
    for number in 0..200_000 {
        let head = memory.head.load(Relaxed);
        let mut near = || head.wrapping_add_signed(random.i64(..) >> random.u32(0..64));
        memory.tail.store(near(), Relaxed);
        memory.head.store(near(), Relaxed);
        if let Ok(Some(run)) = peek(&memory, SIZE) {
            assert!(run.index % SIZE + run.length <= SIZE);
        }
        memory.head.store(head, Relaxed);
        // `Memory::write` panics outside the ring.
        stored += u32::from(
            writer.append(&record(number, random.usize(6..=MAX_WORDS)), 0) != Appended::Lost,
        );
    }
    assert!(stored > 1000);
}

#[test]
fn packed_words_are_the_headers_structure() {
    let header = Header::new(PMI_RECORD_SAMPLE, 1023, 6)
        .with_flags(0x41)
        .with_event(7)
        .with_mode(3);
    let sample = Sample {
        header,
        time: 1,
        pc: 2,
        ids: (3, 4),
        period: 5,
        sequence: 6,
        cgroup: 7,
        vmid: 8,
        skid: 9,
    };
    // SAFETY: Both are 48 bytes of integers.
    let packed: pmi_sample = unsafe { std::mem::transmute(sample.words()) };
    let header = pmi_header {
        size: 48,
        kind: 2,
        flags: 0x41,
        cpu: 1023,
        event: 7,
        mode: 3,
    };
    let expected = pmi_sample {
        header,
        time: 1,
        pc: 2,
        pid: 3,
        tid: 4,
        period: 5,
        sequence: 6,
        cgroup: 7,
        vmid: 8,
        skid: 9,
    };
    assert_eq!(packed, expected);
}
