// SPDX-License-Identifier: GPL-2.0

//! What a stream needs from the hardware that fills its rings.

use super::rate::Rate;
use crate::abi::pmi_refusal;
use kernel::prelude::*;

/// A producer of samples. The stream calls one method at a time, in process context.
pub(crate) trait Source: Send {
    /// Takes the hardware and starts sampling. If it fails, nothing stays taken.
    fn start(&mut self) -> Result<(), Refused>;

    /// Gives the hardware back. Every record is in its ring when this returns.
    fn stop(&mut self);

    /// Looks after a running source, some 25 times a second. Returns whether more samples can come.
    fn audit(&mut self) -> bool {
        true
    }

    /// Tells the source that the plan has a new `rate` for event `index`.
    fn set_rate(&mut self, _index: usize, _rate: Rate) {}
}

/// Why a start failed.
pub(crate) struct Refused {
    pub(crate) error: Error,
    /// For `PMI_IOC_REFUSAL`.
    pub(crate) details: pmi_refusal,
}

impl<E: Into<Error>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self {
            error: error.into(),
            details: pmi_refusal::default(),
        }
    }
}
