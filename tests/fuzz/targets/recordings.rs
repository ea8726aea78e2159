// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whatever the bytes, the reader does not panic, and a sample's event is one that it listed.

#![no_main]

use std::fs::File;
use std::os::unix::fs::FileExt;

use pmi_recording::{Error, Item, Reader};
use rustix::fs::{memfd_create, MemfdFlags};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = File::from(memfd_create("recording", MemfdFlags::empty()).unwrap());
    file.write_all_at(bytes, 0).unwrap();
    let Ok(mut reader) = Reader::new(file) else {
        return;
    };
    let events = reader.metadata().events.len();
    let _ = reader.context();
    let _ = reader.items(
        || (),
        |item| {
            if let Item::Sample(sample) = item {
                assert!(sample.event < events);
            }
            Ok::<(), Error>(())
        },
    );
});
