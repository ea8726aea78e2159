// SPDX-License-Identifier: MIT OR Apache-2.0

//! Waits for a command to end, or for the user to ask us to stop.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Arc;
use std::time::{Duration, Instant};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGXFSZ};
use pmi_client::process::Child;
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use signal_hook::{flag, low_level, low_level::pipe};

/// How long a command has to act on a Ctrl-C that the terminal gave it too.
const GRACE: Duration = Duration::from_secs(1);

/// Catches SIGINT, SIGTERM, SIGHUP and SIGCHLD. Each makes the descriptor readable.
///
/// After a request to stop, SIGALRM interrupts system calls once a second, so that an
/// [`Outlet`](super::outlet::Outlet) that nobody reads cannot hold us for ever.
pub struct Signals {
    wakeups: UnixStream,
    stop: Arc<AtomicUsize>,
}

impl Signals {
    /// Starts catching. Spawn a held command first, so that it keeps what we inherited.
    pub fn catch() -> io::Result<Self> {
        let (wakeups, sender) = UnixStream::pair()?;
        wakeups.set_nonblocking(true)?;
        let stop = Arc::new(AtomicUsize::new(0));
        // Under nohup, a hang-up is no request to stop.
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            flag::register_usize(signal, Arc::clone(&stop), signal as usize)?;
            pipe::register(signal, sender.try_clone()?)?;
            // SAFETY: `alarm` may be called in a signal handler.
            unsafe { low_level::register(signal, || interrupt_in_a_second(0)) }?;
        }
        catch_alarm()?;
        // A file-size limit should fail the write, and not kill us.
        pipe::register(SIGXFSZ, sender.try_clone()?)?;
        pipe::register(SIGCHLD, sender)?;
        Ok(Self { wakeups, stop })
    }

    /// Whether a signal has asked us to stop.
    pub fn stop_requested(&self) -> bool {
        self.stop.load(Ordering::SeqCst) != 0
    }

    /// Empties the descriptor. Look at the command and at `stop_requested` afterwards.
    pub fn acknowledge(&self) {
        while (&self.wakeups)
            .read(&mut [0; 64])
            .is_ok_and(|length| length == 64)
        {}
    }

    /// Sleeps until a signal has come since the last call, or for `timeout`.
    pub fn wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(&mut [PollFd::new(self, PollFlags::IN)], timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => self.acknowledge(),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Ends the command if it still runs, and gives its status. It gets SIGTERM, and SIGKILL if
    /// we are asked to stop once more.
    pub fn end(&self, child: &mut Child) -> io::Result<u8> {
        let interrupted = self.stop.swap(0, Ordering::SeqCst) == SIGINT as usize;
        let mut terminate_at =
            Some(Instant::now() + if interrupted { GRACE } else { Duration::ZERO });
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if self.stop_requested() {
                child.signal(SIGKILL);
            } else if terminate_at.take_if(|at| *at <= Instant::now()).is_some() {
                child.signal(SIGTERM);
            }
            self.wait(terminate_at.map(|at| at.saturating_duration_since(Instant::now())))?;
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
    }
}

extern "C" fn interrupt_in_a_second(_signal: i32) {
    // SAFETY: It takes an integer, and touches no memory.
    unsafe { libc::alarm(1) };
}

/// Unlike signal-hook's handlers, this one does not restart the call that it interrupts.
fn catch_alarm() -> io::Result<()> {
    // SAFETY: All zeroes are a valid `sigaction`, and the handler calls only `alarm`, which a
    // handler may.
    let outcome = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = interrupt_in_a_second as extern "C" fn(i32) as usize;
        libc::sigaction(SIGALRM, &action, std::ptr::null_mut())
    };
    (outcome == 0)
        .then_some(())
        .ok_or_else(io::Error::last_os_error)
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: All zeroes are a valid `sigaction`, and without a new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
