// SPDX-License-Identifier: MIT OR Apache-2.0

//! Opens the device and makes its requests.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::abi::{self, pmi_cpu_info, pmi_info, pmi_period, pmi_refusal, pmi_stats};
use crate::{Config, Error, Refusal, Result, Ring, Wire, DEVICE_PATH};

/// An open file of the device, not yet configured.
#[derive(Debug)]
pub struct Device {
    file: File,
    info: pmi_info,
}

impl Device {
    /// Opens the device, and checks that it speaks our ABI.
    pub fn open() -> Result<Self> {
        let file = File::options().read(true).write(true).open(DEVICE_PATH);
        let file = file.map_err(|error| match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => Error::NotLoaded,
            _ => Error::system("open the device", error),
        })?;
        let mut device = Self {
            file,
            info: pmi_info::default(),
        };
        let info = pmi_info {
            size: size::<pmi_info>(),
            ..device.info
        };
        device.info = device
            .request(abi::PMI_IOC_INFO, info)
            .map_err(|error| Error::system("query the device", error))?;
        match device.info.abi_version {
            abi::PMI_ABI_VERSION => Ok(device),
            other => Err(Error::Version(other)),
        }
    }

    /// What the module said about itself when the device was opened.
    pub fn info(&self) -> &pmi_info {
        &self.info
    }

    /// The PMU and ID registers of one CPU.
    pub fn cpu_info(&self, cpu: u32) -> Result<pmi_cpu_info> {
        let info = pmi_cpu_info {
            size: size::<pmi_cpu_info>(),
            cpu,
            ..Default::default()
        };
        self.request(abi::PMI_IOC_CPU_INFO, info)
            .map_err(|e| Error::system("query a CPU", e))
    }

    /// How `delivery=entry` serves one CPU.
    pub fn entry(&self, cpu: u32) -> Result<abi::pmi_entry> {
        let entry = abi::pmi_entry {
            size: size::<abi::pmi_entry>(),
            cpu,
            ..Default::default()
        };
        self.request(abi::PMI_IOC_ENTRY, entry)
            .map_err(|e| Error::system("query a CPU's early hook", e))
    }

    /// Every online CPU's activity monitors, and the frequency of their constant cycles.
    /// It needs `PMI_INFO_AMU`.
    pub fn read_amu(&self) -> Result<(Vec<abi::pmi_amu_cpu>, u32)> {
        let mut cpus = vec![abi::pmi_amu_cpu::default(); self.info.nr_cpus as usize];
        let mut request = abi::pmi_amu {
            size: size::<abi::pmi_amu>(),
            cpu_size: size::<abi::pmi_amu_cpu>(),
            nr_cpus: self.info.nr_cpus,
            timer_frequency: 0,
            cpus: cpus.as_mut_ptr() as u64,
        };
        let file = self.file.as_raw_fd();
        // SAFETY: The device writes `request` and at most `nr_cpus` entries of `cpus`, which are
        // made of integers alone.
        retry(|| unsafe { libc::ioctl(file, abi::PMI_IOC_AMU as _, &raw mut request) })
            .map_err(|error| Error::system("read the activity monitors", error))?;
        cpus.truncate(request.nr_cpus as usize);
        Ok((cpus, request.timer_frequency))
    }

    /// Allocates the rings. No counter is taken before [`Stream::start`].
    pub fn configure(self, config: &Config) -> Result<Stream> {
        if config.pcsr && self.info.flags & abi::PMI_INFO_PCSR == 0 {
            return Err(Error::NoPcSampleFrame);
        }
        let effective = self
            .request(abi::PMI_IOC_CONFIGURE, config.to_raw()?)
            .map_err(|error| self.explain("configure the stream", error, config))?;
        Ok(Stream {
            device: self,
            config: Config::from(&effective),
            mapped: false,
        })
    }

    fn explain(&self, action: &'static str, error: io::Error, config: &Config) -> Error {
        let refusal = pmi_refusal {
            size: size::<pmi_refusal>(),
            ..Default::default()
        };
        match self.request(abi::PMI_IOC_REFUSAL, refusal) {
            Ok(raw) if raw.reason != abi::PMI_REFUSED_NONE => {
                Error::Refused(Refusal::new(&raw, &config.events))
            }
            _ => Error::of_request(action, error, &config.pids),
        }
    }

    /// Makes a request whose `argument` starts with its own size.
    fn request<T: Wire>(&self, number: u32, mut argument: T) -> io::Result<T> {
        assert!(Wire::as_bytes(&argument).starts_with(&size::<T>().to_ne_bytes()));
        // SAFETY: The device touches no more than the size in the first field, which is that of
        // `argument`, and whatever it writes there is a `T`.
        retry(|| unsafe { libc::ioctl(self.file.as_raw_fd(), number as _, &raw mut argument) })?;
        Ok(argument)
    }

    fn command(&self, number: u32) -> io::Result<()> {
        // SAFETY: A null argument names none of our memory.
        retry(|| unsafe { libc::ioctl(self.file.as_raw_fd(), number as _, 0usize) })
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn size<T>() -> u32 {
    size_of::<T>() as u32
}

fn retry(mut call: impl FnMut() -> libc::c_int) -> io::Result<()> {
    while call() < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

/// What [`Stream::poll`] found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    /// The time ran out, or a signal came.
    Idle,
    /// Records are waiting.
    Readable,
    /// The stream has stopped. Drain it once more.
    Stopped,
}

/// A configured stream. It ends when it and its rings have been dropped.
#[derive(Debug)]
pub struct Stream {
    device: Device,
    config: Config,
    /// A ring has one consumer: a second would free bytes that the first still borrows.
    mapped: bool,
}

impl Stream {
    /// The device behind the stream.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The configuration with its defaults filled in. `cpus` are those that have a ring.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Reserves the counters and starts sampling. It may be repeated after a stop.
    pub fn start(&self) -> Result<()> {
        let started = self.device.command(abi::PMI_IOC_START);
        started.map_err(|error| self.device.explain("start sampling", error, &self.config))
    }

    /// Gives the counters back. What is in the rings stays readable.
    pub fn stop(&self) -> Result<()> {
        self.device
            .command(abi::PMI_IOC_STOP)
            .map_err(|e| Error::system("stop sampling", e))
    }

    /// Changes the period, or the rate, of the event with this index.
    pub fn set_period(&self, event: u32, period: u64) -> Result<()> {
        let request = pmi_period {
            size: size::<pmi_period>(),
            event,
            period,
        };
        let answer = self.device.request(abi::PMI_IOC_SET_PERIOD, request);
        answer
            .map(drop)
            .map_err(|error| Error::system("change the period", error))
    }

    /// The statistics of all CPUs together. They balance once the stream has stopped.
    pub fn stats(&self) -> Result<pmi_stats> {
        self.cpu_stats(abi::PMI_ALL_CPUS)
    }

    /// The statistics of one CPU.
    pub fn cpu_stats(&self, cpu: u32) -> Result<pmi_stats> {
        let request = pmi_stats {
            size: size::<pmi_stats>(),
            cpu,
            ..Default::default()
        };
        let answer = self.device.request(abi::PMI_IOC_STATS, request);
        answer.map_err(|error| Error::system("read the statistics", error))
    }

    /// Waits for records and copies whole ones. It gives none at the end of a stopped stream.
    ///
    /// `buffer` must hold `PMI_MAX_RECORD_SIZE` bytes, or with extensions `PMI_MAX_EXTENDED_SIZE`.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        if self.mapped {
            return Err(Error::AlreadyMapped);
        }
        loop {
            match (&self.device.file).read(buffer) {
                Ok(length) => return Ok(&buffer[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::system("read samples", error)),
            }
        }
    }

    /// Maps every CPU's ring, once. From then on, the rings take the place of [`Self::read`].
    pub fn map_rings(&mut self) -> Result<Vec<Ring>> {
        if self.mapped {
            return Err(Error::AlreadyMapped);
        }
        let size = self.config.ring_size.unwrap_or(abi::PMI_DEFAULT_RING_SIZE) as usize;
        let rings = self
            .config
            .cpus
            .iter()
            .map(|&cpu| Ring::map(self.as_fd(), cpu, size));
        let rings = rings
            .collect::<io::Result<_>>()
            .map_err(|e| Error::system("map a ring", e))?;
        self.mapped = true;
        Ok(rings)
    }

    /// Waits for records or a stop; without a `timeout`, for ever.
    pub fn poll(&self, timeout: Option<Duration>) -> Result<Readiness> {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let mut fds = [PollFd::new(self, PollFlags::IN)];
        match rustix::event::poll(&mut fds, timeout.as_ref()) {
            Ok(0) | Err(rustix::io::Errno::INTR) => Ok(Readiness::Idle),
            Ok(_) if fds[0].revents().contains(PollFlags::HUP) => Ok(Readiness::Stopped),
            Ok(_) => Ok(Readiness::Readable),
            Err(error) => Err(Error::system("wait for samples", error)),
        }
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}
