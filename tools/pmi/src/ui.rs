// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the subcommands share to deal with the user: the terminal, output files and signals.

pub mod outlet;
pub mod output;
pub mod output_file;
pub mod perf_flags;
mod place;
pub mod signals;
pub mod table;
pub mod terminal;
