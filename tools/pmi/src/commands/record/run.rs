// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ties a live session to the command and the signals that end it.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use anyhow::Result;
use pmi_capture::Session;
use pmi_client::process::{Child, Held};
use pmi_recording::{Metadata, Sink, Totals};
use rustix::process::{getpriority_process, setpriority_process};

use crate::ui::signals::Signals;

/// Puts this thread ahead of the programs that it samples, where that is allowed, until dropped.
/// Otherwise one that shares its CPU can end, and take its files along, before we get to look.
pub(super) struct Precedence {
    usual: i32,
}

impl Precedence {
    pub(super) fn take() -> Option<Self> {
        let usual = getpriority_process(None).ok()?;
        setpriority_process(None, usual - 20).ok()?;
        Some(Self { usual })
    }
}

impl Drop for Precedence {
    fn drop(&mut self) {
        // Anyone may lower their own priority.
        let _ = setpriority_process(None, self.usual);
    }
}

/// One run of the sampler. Dropping it ends the command.
pub struct Run {
    session: Session,
    signals: Signals,
    held: Option<Held>,
    child: Option<Child>,
    precedence: Option<Precedence>,
}

impl Run {
    pub(super) fn new(
        session: Session,
        signals: Signals,
        held: Option<Held>,
        precedence: Option<Precedence>,
    ) -> Self {
        Self {
            session,
            signals,
            held,
            child: None,
            precedence,
        }
    }

    pub(super) fn session(&self) -> &Session {
        &self.session
    }

    /// What is being sampled.
    pub fn metadata(&self) -> &Metadata {
        self.session.metadata()
    }

    /// The accounts so far.
    pub fn totals(&self) -> Result<Totals> {
        Ok(self.session.running_totals()?)
    }

    /// Starts sampling, and then the command.
    pub fn start(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.arm(sink)?;
        self.release()
    }

    pub(super) fn arm(&mut self, sink: &mut dyn Sink) -> Result<()> {
        // Ctrl-C during the preparations ends a held command too, and the device would miss it.
        anyhow::ensure!(
            !self.signals.stop_requested(),
            "interrupted before sampling began"
        );
        Ok(self.session.start(sink)?)
    }

    pub(super) fn release(&mut self) -> Result<()> {
        self.child = self.held.take().map(Held::release).transpose()?;
        Ok(())
    }

    /// Waits for records, for `input` or for `timeout`, feeds `sink`, and says whether to go on.
    pub fn step(
        &mut self,
        sink: &mut dyn Sink,
        timeout: Option<Duration>,
        input: Option<BorrowedFd>,
    ) -> Result<bool> {
        let others: Vec<_> = [self.signals.as_fd()].into_iter().chain(input).collect();
        let step = self.session.step(sink, timeout, &others)?;
        if step.woken {
            self.signals.acknowledge();
        }
        let ended = match &mut self.child {
            // A command outlives its sampling when it runs a setuid program.
            Some(child) => step.woken && child.try_wait()?.is_some(),
            None => step.stopped,
        };
        Ok(!ended && !self.signals.stop_requested())
    }

    pub(super) fn cut(&mut self, sink: &mut dyn Sink) -> Result<Totals> {
        Ok(self.session.cut(sink)?)
    }

    /// Stops sampling, and feeds `sink` the rest.
    pub fn finish(&mut self, sink: &mut dyn Sink) -> Result<Totals> {
        self.precedence = None;
        Ok(self.session.finish(sink)?)
    }

    /// Ends the command if it still runs, and gives its status, or 0 without one.
    pub fn status(&mut self) -> Result<u8> {
        Ok(self
            .child
            .as_mut()
            .map_or(Ok(0), |child| self.signals.end(child))?)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // After an error, which is the one to report.
        let _ = self.session.stop();
        let _ = self.status();
    }
}
