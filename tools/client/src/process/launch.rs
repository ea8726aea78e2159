// SPDX-License-Identifier: MIT OR Apache-2.0

//! Forks a command and holds it before its exec, so that counters can be attached first.
//!
//! `std::process::Command` cannot do that: it returns only after the exec.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{access, Access};
use rustix::io::retry_on_intr;
use rustix::pipe::{pipe_with, PipeFlags};
use rustix::process::{kill_process, setrlimit, waitpid, Pid, Resource, Signal, WaitOptions};

/// Why a command did not start.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {program}: {cause}")]
pub struct LaunchError {
    program: String,
    cause: io::Error,
}

impl LaunchError {
    /// The status that a shell gives: 127 for a missing program, else 126.
    pub fn status(&self) -> u8 {
        match self.cause.kind() {
            io::ErrorKind::NotFound => 127,
            _ => 126,
        }
    }
}

/// A process that waits to exec its command. Dropping it ends the process.
#[derive(Debug)]
pub struct Held {
    pid: Pid,
    program: String,
    /// A byte lets the process go on. `None` once it has.
    gate: Option<OwnedFd>,
    /// Gives the errno of a failed exec, or nothing.
    verdict: File,
}

impl Held {
    /// Forks. Call it before catching signals, so that the command inherits what we did.
    pub fn spawn<T: AsRef<OsStr>>(command: &[T]) -> Result<Self, LaunchError> {
        Self::spawn_with_stdout(command, None)
    }

    /// As [`Self::spawn`], with `stdout` in place of our standard output.
    pub fn spawn_with_stdout<T: AsRef<OsStr>>(
        command: &[T],
        stdout: Option<BorrowedFd>,
    ) -> Result<Self, LaunchError> {
        let program = command.first().map_or(OsStr::new(""), AsRef::as_ref);
        let name = program.to_string_lossy().into_owned();
        Self::fork(program, command, stdout, name.clone()).map_err(|cause| LaunchError {
            program: name,
            cause,
        })
    }

    fn fork<T: AsRef<OsStr>>(
        program: &OsStr,
        command: &[T],
        stdout: Option<BorrowedFd>,
        name: String,
    ) -> io::Result<Self> {
        let path = CString::new(find_program(program)?.as_os_str().as_bytes())?;
        let words = command
            .iter()
            .map(|word| CString::new(word.as_ref().as_bytes()));
        let words = words.collect::<Result<Vec<_>, _>>()?;
        let variables = super::environment::variables();
        let (argv, envp) = (pointers(&words), pointers(&variables));
        let file_limit = crate::perf::original_file_limit();
        let (gate_out, gate_in) = pipe_with(PipeFlags::CLOEXEC)?;
        let (verdict_out, verdict_in) = pipe_with(PipeFlags::CLOEXEC)?;

        // SAFETY: The child neither allocates nor takes a lock that another thread may hold.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                drop(gate_in);
                let _ = setrlimit(Resource::Nofile, file_limit);
                if let Some(stdout) = stdout {
                    // SAFETY: Nothing in the child uses its standard output before the exec.
                    unsafe { libc::dup2(stdout.as_raw_fd(), libc::STDOUT_FILENO) };
                }
                // SAFETY: Both lists end with null, and `words` and `variables` keep their strings
                // alive.
                unsafe { wait_and_exec(&gate_out, verdict_in.as_raw_fd(), &path, &argv, &envp) }
            }
            pid => Ok(Self {
                pid: Pid::from_raw(pid).expect("fork gave a positive pid"),
                program: name,
                gate: Some(gate_in),
                verdict: verdict_out.into(),
            }),
        }
    }

    /// The pid, which the command keeps.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_nonzero().get() as u32
    }

    /// Lets the process exec, and waits until it has.
    pub fn release(mut self) -> Result<Child, LaunchError> {
        if let Some(gate) = self.gate.take() {
            // If a signal has ended the process already, its status will say so.
            let _ = retry_on_intr(|| rustix::io::write(&gate, &[1]));
        }
        let mut child = Child {
            pid: self.pid,
            status: None,
        };
        let mut errno = [0; 4];
        if self.verdict.read_exact(&mut errno).is_err() {
            return Ok(child);
        }
        let _ = child.wait();
        let mut cause = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
        // The program itself was found before the fork.
        if cause.kind() == io::ErrorKind::NotFound {
            let text = "its interpreter is missing; check its #! line, also for a CRLF ending";
            cause = io::Error::new(cause.kind(), text);
        }
        Err(LaunchError {
            program: std::mem::take(&mut self.program),
            cause,
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.gate.is_some() {
            let mut child = Child {
                pid: self.pid,
                status: None,
            };
            child.signal(libc::SIGKILL);
            let _ = child.wait();
        }
    }
}

/// A list of `strings` for exec, which ends with null.
fn pointers(strings: &[CString]) -> Vec<*const libc::c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr());
    pointers.chain([std::ptr::null()]).collect()
}

/// Searches `PATH` now, so that a mistyped command fails before anything else is touched.
fn find_program(program: &OsStr) -> io::Result<PathBuf> {
    let runnable = |path: &Path| match path.is_dir() {
        true => Err(io::Error::from_raw_os_error(libc::EISDIR)),
        false => access(path, Access::EXEC_OK).map_err(io::Error::from),
    };
    if program.as_bytes().contains(&b'/') {
        return runnable(Path::new(program)).map(|()| program.into());
    }
    let folders = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    let mut paths = std::env::split_paths(&folders).map(|f| Path::new(".").join(f).join(program));
    let found = paths.find(|path| runnable(path).is_ok());
    found.ok_or(io::Error::new(
        io::ErrorKind::NotFound,
        "command not found in PATH",
    ))
}

/// # Safety
///
/// `argv` and `envp` hold pointers to C strings, and then a null.
unsafe fn wait_and_exec(
    gate: &OwnedFd,
    verdict: RawFd,
    path: &CString,
    argv: &[*const libc::c_char],
    envp: &[*const libc::c_char],
) -> ! {
    let released = retry_on_intr(|| rustix::io::read(gate, &mut [0u8; 1])) == Ok(1);
    // SAFETY: The caller vouches for the lists, and `errno` has the length that is written.
    unsafe {
        if released {
            // Rust's runtime ignores SIGPIPE, and an exec would keep it so.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::execvpe(path.as_ptr(), argv.as_ptr(), envp.as_ptr());
            let errno = io::Error::last_os_error()
                .raw_os_error()
                .unwrap_or(0)
                .to_ne_bytes();
            libc::write(verdict, errno.as_ptr().cast(), errno.len());
        }
        libc::_exit(127)
    }
}

/// A running command. Its status is a shell's: the exit code, or 128 plus the fatal signal.
#[derive(Debug)]
pub struct Child {
    pid: Pid,
    status: Option<u8>,
}

impl Child {
    /// The command's pid.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_nonzero().get() as u32
    }

    /// The status, if the command has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<u8>> {
        self.reap(WaitOptions::NOHANG)
    }

    /// Waits for the command to end.
    pub fn wait(&mut self) -> io::Result<u8> {
        loop {
            if let Some(status) = self.reap(WaitOptions::empty())? {
                return Ok(status);
            }
        }
    }

    /// Sends a signal, unless the command was reaped and its pid may be another's.
    pub fn signal(&self, signal: i32) {
        if let (None, Some(signal)) = (self.status, Signal::from_named_raw(signal)) {
            let _ = kill_process(self.pid, signal);
        }
    }

    fn reap(&mut self, options: WaitOptions) -> io::Result<Option<u8>> {
        if self.status.is_none() {
            if let Some((_, status)) = retry_on_intr(|| waitpid(Some(self.pid), options))? {
                let killed = status.terminating_signal().map(|signal| 128 + signal as u8);
                self.status = killed.or(status.exit_status().map(|code| code as u8));
            }
        }
        Ok(self.status)
    }
}
