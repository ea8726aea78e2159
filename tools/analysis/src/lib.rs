// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns recordings into named, weighted profiles and exports them.
//!
//! A [`Profile`] adds up samples by thread and raw stack, and names each distinct address once,
//! on demand. So reading costs one hash look-up a sample, and memory grows only with the distinct
//! stacks. [`report`], [`tree`], [`diff`], [`annotate`], [`script`] and [`export`] are views of it.
//!
//! Imports run one way. Each of these uses only those before it: the crate `pmi-processes`,
//! `symbols`, `unwind`, `profile`, and the views.

pub mod annotate;
pub mod diff;
pub mod export;
mod profile;
pub mod report;
pub mod script;
mod symbols;
pub mod tree;
mod unwind;

pub use profile::{About, Operations, Options, Profile, Times};
pub use symbols::{
    functions_of, unwind_rules_of, DebugServers, GuestSymbols, Problem, Progress, Sources,
};
