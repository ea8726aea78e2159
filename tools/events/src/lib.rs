// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names, numbers and descriptions of PMU events.
//!
//! ```
//! let catalog = pmi_events::Catalog::new([0x410f_d034]); // a Cortex-A53's MIDR
//! let specs = catalog.parse("Cycles:u,r08,ld_dep_stall")?;
//! assert_eq!((specs[0].code, specs[0].exclude_kernel), (0x11, true));
//! assert_eq!((specs[1].code, specs[2].code), (0x08, 0xe7));
//! # Ok::<(), pmi_events::Error>(())
//! ```

mod aliases;
mod catalog;
mod cores;
mod error;
mod event;
mod file;
mod kernel;
pub mod pmuv2;
mod spec;
mod table;

pub use aliases::{Preset, PRESETS};
pub use catalog::Catalog;
pub use cores::Core;
pub use error::{Error, MAX_LIST_EVENTS, MAX_LIST_LENGTH};
pub use event::{is_in_pmceid_range, parse_code, Event, Kind};
pub use file::MAX_FILE_SIZE;
pub use kernel::{KernelEvent, Software, SOFTWARE_EVENTS};
pub use spec::Spec;

/// The number of CPU_CYCLES.
pub const CYCLES: u16 = 0x11;
/// The number of INST_RETIRED.
pub const INSTRUCTIONS: u16 = 0x08;
