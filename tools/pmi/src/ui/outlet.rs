// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes to what may block for ever, such as a pipe, so that a request to stop still ends us.
//!
//! After such a request, [`Signals`](super::signals::Signals) interrupts system calls once a
//! second. One that is interrupted twice in a row has made no progress for a second.

use std::io::{self, IoSlice, Write};
use std::os::fd::AsFd;

use rustix::io::Errno;

/// Makes `call`, and gives up if it is still blocked after a request to stop.
pub fn unless_stuck<T>(mut call: impl FnMut() -> rustix::io::Result<T>) -> io::Result<T> {
    for _ in 0..2 {
        match call() {
            Err(Errno::INTR) => {}
            outcome => return Ok(outcome?),
        }
    }
    Err(io::Error::new(
        io::ErrorKind::TimedOut,
        "nothing reads it, and we were asked to stop",
    ))
}

/// An unbuffered writer that gives up as [`unless_stuck`] does.
pub struct Outlet<F>(pub F);

impl<F: AsFd> Write for Outlet<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_stuck(|| rustix::io::write(&self.0, bytes))
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        unless_stuck(|| rustix::io::writev(&self.0, parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
