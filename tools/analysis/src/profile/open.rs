// SPDX-License-Identifier: MIT OR Apache-2.0

//! Opens a file of samples, whether pmi or perf wrote it.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use pmi_recording::{Bytes, Error, Reader};

use super::options::Options;
use super::Profile;
use crate::symbols::map_file;

impl Profile {
    /// Reads a recording or a perf.data, as far as it can be read: see [`Profile::problems`].
    ///
    /// `progress` gets the bytes read so far, and the file's size.
    pub fn open(path: &Path, options: Options, mut progress: impl FnMut(u64, u64)) -> Result<Self> {
        Self::read(path, options, &mut progress)
    }

    /// Not generic, or the loop over the samples would be compiled in the caller's crate, for size.
    fn read(path: &Path, options: Options, progress: &mut dyn FnMut(u64, u64)) -> Result<Self> {
        let cannot_read = || format!("cannot read {}", path.display());
        let reader = match Reader::seekable(path) {
            Ok(file) if is_perf_data(&file) => {
                let read = |bytes: Bytes| Self::read_perf_data(&bytes, path, options, progress);
                return map_file(&file)
                    .and_then(read)
                    .with_context(cannot_read)?
                    .finish();
            }
            // The name may be that of a series.
            Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => Reader::open(path),
            file => file.and_then(Reader::new),
        };
        Self::read_recording(reader.with_context(cannot_read)?, path, options, progress)?.finish()
    }

    fn finish(mut self) -> Result<Self> {
        self.settle();
        if self.about.off_cpu.is_some() {
            self.settle_wall_clock();
        }
        self.check_guest_symbols()?;
        Ok(self)
    }
}

fn is_perf_data(file: &File) -> bool {
    let mut magic = [0; 8];
    file.read_exact_at(&mut magic, 0).is_ok() && &magic == b"PERFILE2"
}
