// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ring's real source on loom's atomics. An emulator on x86 never shows Arm's reorderings.

#![cfg(test)]
#![allow(dead_code)]

#[path = "../../../../src"]
mod module {
    pub(crate) mod abi;
    pub(crate) mod ring;
}

use abi::{PMI_RECORD_LOST, PMI_RECORD_SAMPLE};
use atomic::AtomicU64;
use loom::{cell::UnsafeCell, sync::atomic, sync::Arc, thread};
use module::{abi, ring};
use ring::{record::Header, Storage, Writer};

/// Two samples fill it, and the third wraps.
const WORDS: u64 = 16;
const SAMPLE_WORDS: usize = 5;
const SAMPLES: u64 = 5;

/// loom fails any access to a word that no barrier orders against the others.
struct Memory {
    head: AtomicU64,
    tail: AtomicU64,
    words: Vec<UnsafeCell<u64>>,
}

impl Storage for Memory {
    fn size(&self) -> u64 {
        WORDS * 8
    }

    fn head(&self) -> &AtomicU64 {
        &self.head
    }

    fn tail(&self) -> &AtomicU64 {
        &self.tail
    }

    fn read(&self, index: u64) -> u64 {
        // SAFETY: loom has checked for a race before it hands out the pointer.
        self.words[(index / 8 % WORDS) as usize].with(|word| unsafe { *word })
    }

    unsafe fn write(&self, index: u64, words: &[u64]) {
        let cells = &self.words[(index / 8 % WORDS) as usize..][..words.len()];
        for (cell, &value) in cells.iter().zip(words) {
            // SAFETY: As in `read`.
            cell.with_mut(|word| unsafe { *word = value });
        }
    }
}

/// Reads once. `next` is the number of the sample that must come, unless it is told as lost.
fn read(memory: &Memory, next: &mut u64) {
    let Some(run) = ring::peek(memory, u64::MAX).expect("a torn header") else {
        return;
    };
    let mut at = run.index;
    while at < run.index + run.length {
        let header = memory.read(at);
        match header as u32 >> 16 {
            PMI_RECORD_LOST => *next += memory.read(at + 16),
            PMI_RECORD_SAMPLE => {
                (1..SAMPLE_WORDS as u64).for_each(|n| assert_eq!(memory.read(at + 8 * n), *next));
                *next += 1;
            }
            _ => {}
        }
        at += Header(header).size();
    }
    ring::consume(memory, &run);
}

#[test]
fn every_sample_is_read_whole_or_told_as_lost() {
    loom::model(|| {
        let memory = Arc::new(Memory {
            head: AtomicU64::new(0),
            tail: AtomicU64::new(0),
            words: (0..WORDS).map(|_| UnsafeCell::new(0)).collect(),
        });
        let mut writer = Writer::new(memory.clone(), 0, 64);
        let sampler = thread::spawn(move || {
            for number in 0..SAMPLES {
                let mut sample = [number; SAMPLE_WORDS];
                sample[0] = Header::new(PMI_RECORD_SAMPLE, 0, SAMPLE_WORDS).0;
                writer.append(&sample, 0);
            }
            writer
        });

        let mut next = 0;
        (0..2).for_each(|_| read(&memory, &mut next));
        sampler.join().unwrap().flush(0);
        (0..2).for_each(|_| read(&memory, &mut next));
        assert_eq!(next, SAMPLES);
    });
}
