// SPDX-License-Identifier: MIT OR Apache-2.0

//! Leaves out the samples from before a chosen time, and counts them as filtered.
//!
//! Starting the sources late would miss the processes that the target has forked by then.

use pmi_recording::{Counts, Record, Records};

use crate::source::Batch;

#[derive(Default)]
pub(crate) struct Delay {
    pub(crate) until: u64,
    /// What the sources counted as samples, lost or throttled, and we did not pass on.
    dropped: Counts,
}

impl Delay {
    /// `batch` without its records from before the time.
    pub(crate) fn trim<'a>(&mut self, batch: Batch<'a>) -> Batch<'a> {
        batch.map(|slice| {
            let (mut records, mut rest) = (Records::new(slice), slice);
            loop {
                match records.next() {
                    Some(Ok(Record::Sample(sample))) if sample.time < self.until => {
                        self.dropped.samples += 1;
                        self.dropped.throttled += u64::from(sample.throttled());
                    }
                    Some(Ok(Record::Lost(lost))) if lost.time < self.until => {
                        self.dropped.lost += lost.count
                    }
                    _ => return rest,
                }
                rest = records.rest();
            }
        })
    }

    /// The sources' `counts`, as the recording has them.
    pub(crate) fn correct(&self, counts: Counts) -> Counts {
        Counts {
            filtered: counts.filtered + self.dropped.samples + self.dropped.lost,
            direct: counts.direct,
            ..counts.since(&self.dropped)
        }
    }
}
