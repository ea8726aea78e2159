// SPDX-License-Identifier: GPL-2.0

//! A window: the short period in which companions are counted for one piece of code.

use super::{period::Overflow, place::Place};
use crate::{
    abi::PMI_SAMPLE_WINDOW,
    stream::mode::Mode,
    sys::interrupted::{Interrupted, Tenure},
};

/// The window that was opened last on this CPU.
#[derive(Default)]
pub(super) struct Window(Option<Opening>);

struct Opening {
    pc: u64,
    mode: Mode,
    weight: u64,
    tenure: Tenure,
}

pub(super) struct Closed {
    pub(super) pc: u64,
    pub(super) length: u32,
}

impl Window {
    /// `weight` is what the counter carries into the window.
    pub(super) fn open(place: &Place, weight: u64, at: &Interrupted<'_>) -> Self {
        Self(Some(Opening {
            pc: place.pc,
            mode: place.mode,
            weight,
            tenure: at.tenure(),
        }))
    }

    /// The window that `overflow` ends. After a task switch or a change of mode, its counts and
    /// its two ends do not belong together, and there is none.
    pub(super) fn close(
        &mut self,
        overflow: &Overflow,
        place: &Place,
        at: &Interrupted<'_>,
    ) -> Option<Closed> {
        let opening = self
            .0
            .take()
            .filter(|_| overflow.flags & PMI_SAMPLE_WINDOW != 0)?;
        let length = overflow
            .weight
            .checked_sub(opening.weight)?
            .try_into()
            .ok()?;
        let whole = opening.mode == place.mode && opening.tenure == at.tenure();
        whole.then_some(Closed {
            pc: opening.pc,
            length,
        })
    }
}
