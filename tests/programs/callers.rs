// SPDX-License-Identifier: MIT OR Apache-2.0

//! Two callers share some work in the standard library as three to one.

use std::collections::BTreeMap;
use std::hint::black_box;

#[inline(never)]
fn work() {
    let mut counts = BTreeMap::new();
    for n in 0..15000u32 {
        let word = format!("{}", n.wrapping_mul(2_654_435_761) % 1009);
        *counts.entry(word).or_insert(0) += 1;
    }
    black_box(counts);
}

#[no_mangle]
#[inline(never)]
fn three() {
    (0..3).for_each(|_| work());
    black_box(3);
}

#[no_mangle]
#[inline(never)]
fn one() {
    work();
    black_box(1);
}

fn main() {
    work();
    three();
    one();
    black_box(0);
}
