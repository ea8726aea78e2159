// SPDX-License-Identifier: MIT OR Apache-2.0

//! Any bytes decode as SPE data, and cutting them changes no record before the cut.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let whole = |bytes| pmi_spe::records(bytes, 0).flatten().collect::<Vec<_>>();
    assert!(whole(bytes).starts_with(&whole(&bytes[..bytes.len() / 2])));
});
