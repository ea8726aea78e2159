// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes sense of the activity monitors: what each CPU did, and why a counter says nothing.

mod activity;
mod registers;
mod voltage;

pub use activity::{Activity, Advice, EVENTS};
pub use registers::{activity, counters, skew, Counter, State, Unit};
pub use voltage::opp_voltage;
