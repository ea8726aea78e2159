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

    /// Looks after a running source, up to 25 times a second.
    fn audit(&mut self) -> Audit {
        Audit::Settled
    }

    /// Tells the source that the plan has a new `rate` for event `index`.
    fn set_rate(&mut self, _index: usize, _rate: Rate) {}
}

/// What an audit found, from the least to the most pressing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Audit {
    /// The next one can wait.
    Settled,
    Watchful,
    /// No more samples can come.
    Over,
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
