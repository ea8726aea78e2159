// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns recordings into named, weighted profiles and exports them.
//!
//! A [`Profile`] adds up samples by thread and raw stack, and names each distinct address once,
//! on demand. So reading costs one hash look-up a sample, and memory follows the distinct stacks.
//! [`report`], [`diff`], [`annotate`] and [`export`] are views of it.

pub mod annotate;
pub mod diff;
pub mod export;
mod machine;
mod names;
mod profile;
pub mod report;
mod symbols;

pub use names::{GuestSymbols, Problem, Sources};
pub use profile::{About, Profile};
