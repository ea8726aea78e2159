// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes a profile in other tools' formats.

mod bolt;
mod counts;
mod firefox;
mod flame;
mod folded;
mod llvm;
mod perf;
mod pprof;
mod text;

pub use self::bolt::bolt;
pub use self::firefox::firefox;
pub use self::flame::{flame_graph, flame_graph_of_change};
pub use self::folded::folded;
pub use self::llvm::llvm;
pub use self::perf::perf;
pub use self::pprof::pprof;
