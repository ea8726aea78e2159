// SPDX-License-Identifier: MIT OR Apache-2.0

//! Spends its time in a Rust method, with a function inlined.

use std::hint::black_box;

struct Walker(u64);

#[inline(always)]
fn step(x: u64) -> u64 {
    x.wrapping_mul(x) ^ (x >> 3)
}

impl Walker {
    #[inline(never)]
    fn walk(&mut self, turns: u32) {
        for _ in 0..turns {
            self.0 = step(self.0);
        }
    }
}

fn main() {
    black_box(&mut Walker(black_box(99))).walk(black_box(300_000));
}
