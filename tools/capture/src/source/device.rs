// SPDX-License-Identifier: MIT OR Apache-2.0

//! Samples from the module: of overflows, or of polled PC-sample registers.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use pmi_client::{Readiness, Ring, Stream};
use pmi_recording::{Metadata, Totals};

use super::producer::{Batch, Source};
use crate::Result;

/// A configured stream and its rings. The module numbers events from 0, so this must be a
/// session's first source.
pub struct DeviceSource {
    stream: Stream,
    rings: Vec<Ring>,
}

impl DeviceSource {
    /// Maps the stream's rings.
    pub fn new(mut stream: Stream) -> Result<Self> {
        let rings = stream.map_rings()?;
        Ok(Self { stream, rings })
    }
}

impl Source for DeviceSource {
    fn describe(&mut self, metadata: &mut Metadata) {
        assert!(metadata.events.is_empty(), "the device is the first source");
        let info = self.stream.device().info();
        *metadata = Metadata::new(self.stream.config(), info.delivery);
        metadata.vmid_bits = Some(info.vmid_bits).filter(|&bits| bits != 0);
    }

    fn start(&mut self) -> Result<()> {
        Ok(self.stream.start()?)
    }

    fn stop(&mut self) -> Result<()> {
        Ok(self.stream.stop()?)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.stream.as_fd()]
    }

    fn has_ended(&mut self) -> Result<bool> {
        Ok(self.stream.poll(Some(Duration::ZERO))? == Readiness::Stopped)
    }

    fn drain(&mut self, take: &mut dyn FnMut(&[Batch]) -> Result<()>) -> Result<()> {
        let mut batches: Vec<_> = self.rings.iter_mut().map(Ring::batch).collect();
        batches.retain(|batch| !batch.is_empty());
        take(
            &batches
                .iter()
                .map(|batch| batch.slices())
                .collect::<Vec<_>>(),
        )?;
        batches.into_iter().for_each(|batch| batch.consume());
        Ok(())
    }

    fn totals(&self) -> Result<Totals> {
        Ok(Totals::from(&self.stream.stats()?))
    }
}
