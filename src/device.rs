// SPDX-License-Identifier: GPL-2.0

//! The file operations of `/dev/pmi_samples`.

mod info;
mod reader;

use crate::{
    abi::*,
    amu,
    driver::{self, Driver},
    stream::{plan::Opener, Stream},
    sys::{
        bell::Bell,
        errno, memory,
        misc::{Operations, Readiness},
        perf,
        task::Namespace,
        ticker::Ticker,
        user::{Request, Wire},
    },
};
use kernel::{
    mm::virt::VmaNew,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, SetOnce},
};
use reader::Reader;

/// One open file.
#[pin_data]
pub(crate) struct Device {
    /// Set once, so that `mmap` and `poll` need no lock. Dropped first: it has the counters.
    stream: SetOnce<Ticker<Stream>>,
    #[pin]
    reader: Mutex<Reader>,
    opener: Opener,
    driver: Arc<Driver>,
}

/// Reads a request, and overwrites it with the answer.
fn exchange<T: Wire>(argument: usize, answer: impl FnOnce(T) -> Result<T>) -> Result {
    let (request, value) = Request::read(argument)?;
    request.answer(answer(value)?)
}

impl Device {
    fn stream(&self) -> Result<&Ticker<Stream>> {
        self.stream.as_ref().ok_or(EINVAL)
    }

    /// Configures the stream, unless `tell` cannot pass on the full configuration.
    fn configure(&self, request: &pmi_config, tell: impl FnOnce(&pmi_config) -> Result) -> Result {
        let config = driver::validate(request)?;
        if self.stream.as_ref().is_some() {
            return Err(errno::already());
        }
        let stream = self.driver.stream(&config, self.opener.clone())?;
        tell(&config)?;
        self.stream
            .populate(stream)
            .then_some(())
            .ok_or_else(errno::already)
    }

    /// The stream to read. If there is none, one for all CPUs is made and started.
    fn stream_to_read(&self, reader: &mut Reader) -> Result<&Ticker<Stream>> {
        if self.stream.as_ref().is_none() {
            match self.configure(&self.driver.default_request, |_| Ok(())) {
                Ok(()) => reader.must_start = true,
                // Another thread is configuring it just now.
                Err(error) if error == errno::already() => {}
                Err(error) => return Err(error),
            }
        }
        let stream = self.stream.as_ref().ok_or(EAGAIN)?;
        if reader.must_start {
            Stream::start(stream)?;
            reader.must_start = false;
        }
        Ok(stream)
    }

    fn stats(&self, cpu: u32) -> Result<pmi_stats> {
        match self.stream.as_ref() {
            Some(stream) => stream.stats(cpu),
            None => Ok(pmi_stats {
                cpu,
                state: PMI_STATE_NEW,
                ..Default::default()
            }),
        }
    }
}

impl Operations for Device {
    type Shared = Arc<Driver>;

    fn open(driver: &Arc<Driver>, bell: Arc<Bell>) -> Result<Pin<KBox<Self>>> {
        perf::check_privilege()?;
        let namespace = Namespace::of_current()?;
        let device = try_pin_init!(Self {
            stream: SetOnce::new(),
            reader <- new_mutex!(Reader::default()),
            opener: Opener { bell, namespace },
            driver: driver.clone(),
        });
        KBox::try_pin_init(device, GFP_KERNEL)
    }

    fn read(&self, to: UserPtr, length: usize, may_block: bool) -> Result<usize> {
        if length == 0 {
            return Ok(0);
        }
        loop {
            let mut reader = self.reader.lock();
            let stream = self.stream_to_read(&mut reader)?;
            if let Some(count) = reader.read(stream, &self.driver, to, length)? {
                return Ok(count);
            }
            drop(reader);
            if !may_block {
                return Err(EAGAIN);
            }
            // Another thread that rewrites the tail could keep us from ever sleeping.
            if current!().signal_pending() {
                return Err(ERESTARTSYS);
            }
            self.opener.bell.wait(|| stream.wants_reader())?;
        }
    }

    fn ioctl(&self, request: u32, argument: usize) -> Result {
        match request {
            PMI_IOC_INFO => exchange(argument, |_| Ok(info::of_module(&self.driver))),
            PMI_IOC_CPU_INFO => exchange(argument, |asked: pmi_cpu_info| info::of_cpu(asked.cpu)),
            PMI_IOC_ENTRY => exchange(argument, |asked: pmi_entry| info::of_entry(asked.cpu)),
            PMI_IOC_CONFIGURE => {
                let (request, config) = Request::read(argument)?;
                self.configure(&config, |full| request.answer(*full))
            }
            PMI_IOC_START | PMI_IOC_STOP if argument != 0 => Err(EINVAL),
            PMI_IOC_START => Stream::start(self.stream()?),
            PMI_IOC_STOP => self.stream().map(|stream| stream.stop()),
            PMI_IOC_SET_PERIOD => {
                let (_, period) = Request::read(argument)?;
                self.stream()?.set_period(&period)
            }
            PMI_IOC_STATS => exchange(argument, |asked: pmi_stats| self.stats(asked.cpu)),
            PMI_IOC_REFUSAL => exchange(argument, |_| {
                Ok(self
                    .stream
                    .as_ref()
                    .map(|stream| stream.refusal())
                    .unwrap_or_default())
            }),
            PMI_IOC_AMU => exchange(argument, amu::read),
            _ => Err(ENOTTY),
        }
    }

    fn mmap(&self, vma: &VmaNew) -> Result {
        let offset = memory::offset_of(vma);
        let cpu = u32::try_from(offset >> PMI_MMAP_CPU_SHIFT)?;
        let memory = &self.stream()?.buffer(cpu)?.memory;
        match offset as u32 & ((1 << PMI_MMAP_CPU_SHIFT) - 1) {
            0 => memory.map_control(vma),
            PMI_MMAP_DATA => memory.map_data(vma),
            _ => Err(EINVAL),
        }
    }

    fn poll(&self) -> Readiness {
        match self.stream.as_ref() {
            // A read would start it, and return at once.
            None => Readiness::Readable,
            Some(stream) if stream.phase().state() == PMI_STATE_STOPPED => Readiness::Ended,
            Some(stream) if stream.wants_reader() => Readiness::Readable,
            Some(_) => Readiness::Empty,
        }
    }
}
