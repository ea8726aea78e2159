// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes what was made from a recording to a file, so that a failure leaves what was there.

use std::fs;
use std::io::{BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{ensure, Context, Result};

use crate::ui::output_file;

/// Has `fill` write `path`, unless that would cost one of the `inputs`.
pub fn write(
    path: &Path,
    inputs: &[&Path],
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let mut old = path.as_os_str().to_owned();
    old.push(".old");
    let is_input = |path: &Path| {
        identity(path).is_some_and(|id| inputs.iter().any(|input| Some(id) == identity(input)))
    };
    ensure!(
        !(is_input(path) || (path.exists() && is_input(old.as_ref()))),
        "writing {} would replace the recording; choose another name",
        path.display()
    );

    // It holds what the recording does, such as kernel addresses, so it is as private.
    let mode = inputs.iter().fold(u32::MAX, |mode, input| {
        mode & (fs::metadata(input).map_or(0, |file| file.mode()) | output_file::PRIVATE)
    });
    let (file, pending) = output_file::create(path, mode & output_file::ORDINARY)?;
    let mut out = BufWriter::with_capacity(1 << 16, file);
    let written = fill(&mut out).and_then(|()| Ok(out.flush()?));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    pending.commit()
}
