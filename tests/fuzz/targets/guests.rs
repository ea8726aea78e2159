// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Walks the stacks of guests with made-up tables, by the module's own code.

#![no_main]
#![allow(dead_code, clippy::precedence)]

#[path = "../../../src"]
mod module {
    pub(crate) mod guest;

    pub(crate) mod arch {
        pub(crate) mod frames;
        pub(crate) mod pstate;
    }
}
#[path = "../../host/module/src/made_up.rs"]
mod made_up;

use module::{arch, guest};
use pmi_client::abi;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    made_up::walk_anything(bytes);
});
