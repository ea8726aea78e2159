// SPDX-License-Identifier: MIT OR Apache-2.0

//! The subcommands. Each parses its flags, calls the libraries and prints.

pub mod amu;
pub mod annotate;
pub mod diff;
pub mod doctor;
pub mod dump;
pub mod events;
pub mod export;
pub mod manuals;
mod measure;
pub mod record;
pub mod report;
pub mod script;
pub mod stat;
pub mod top;
pub mod topdown;
