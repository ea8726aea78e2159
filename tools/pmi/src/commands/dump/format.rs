// SPDX-License-Identifier: MIT OR Apache-2.0

//! What each layout of `pmi dump` provides.

use std::io::{self, Write};

use pmi_recording::{Item, Metadata, Summary};

/// One way to print a recording.
pub(super) trait Format {
    fn metadata(&self, out: &mut dyn Write, metadata: &Metadata) -> io::Result<()>;
    fn item(&self, out: &mut dyn Write, item: Item) -> io::Result<()>;
    fn summary(
        &self,
        out: &mut dyn Write,
        metadata: &Metadata,
        summary: &Summary,
    ) -> io::Result<()>;
}
