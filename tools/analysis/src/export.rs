// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes a profile in other tools' formats.

mod bolt;
mod counts;
mod firefox;
mod folded;
mod llvm;
mod perf;
mod pprof;
mod text;

pub use self::bolt::bolt;
pub use self::firefox::firefox;
pub use self::folded::{flame_graph, folded};
pub use self::llvm::llvm;
pub use self::perf::perf;
pub use self::pprof::pprof;
