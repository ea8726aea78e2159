// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns on the derives in `abi.rs` that the module, which shares the file, must do without.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=pmi_client");
}
