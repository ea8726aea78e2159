// SPDX-License-Identifier: MIT OR Apache-2.0

//! Where a recording goes: one file, a stream, or the files of a rotation.

use std::fs::File;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use pmi_recording::{series, Metadata, Writer};

use crate::ui::outlet::Outlet;
use crate::ui::output_file::{self, Pending, PRIVATE};

const DEFAULT: &str = "pmi.data";

pub(super) type Recording = Writer<Outlet<File>>;

pub(super) struct Destination {
    path: PathBuf,
    /// Whether the user named it. Only then may it be a pipe or a device.
    is_named: bool,
    /// The number of a rotation's first file.
    pub(super) first_part: Option<u32>,
}

impl Destination {
    pub(super) fn new(output: Option<&Path>, rotates: bool) -> Result<Self> {
        let mut destination = Self {
            path: output.unwrap_or(Path::new(DEFAULT)).into(),
            is_named: output.is_some(),
            first_part: None,
        };
        ensure!(
            !(rotates && (destination.is_stdout() || destination.path.starts_with("/dev/null"))),
            "--rotate makes files; give -o a file's name"
        );
        ensure!(
            !(destination.is_stdout() && std::io::stdout().is_terminal()),
            "a recording is binary; pipe it into `pmi dump -i -`, or give -o a file's name"
        );
        if rotates {
            let last = series::parts(&destination.path).pop().unwrap_or(0);
            ensure!(
                last < 1 << 31,
                "{} has too high a number to go on from",
                destination.file(Some(last)).display()
            );
            output_file::require_unused(&destination.file(Some(last)))?;
            output_file::require_unused(&destination.path)?;
            destination.first_part = Some(last + 1);
        }
        Ok(destination)
    }

    pub(super) fn is_stdout(&self) -> bool {
        self.path == Path::new("-") || self.path == Path::new("/dev/stdout")
    }

    fn file(&self, part: Option<u32>) -> PathBuf {
        part.map_or(self.path.clone(), |part| {
            series::part_path(&self.path, part)
        })
    }

    /// Begins the file that `metadata` describes.
    pub(super) fn begin(&self, metadata: &Metadata) -> Result<(Recording, Pending)> {
        let path = self.file(metadata.part);
        let (file, pending) = match self.is_named && metadata.part.is_none() {
            true => output_file::create(&path, PRIVATE)?,
            false => output_file::create_regular(&path, PRIVATE)?,
        };
        let writer = Writer::new(file, metadata);
        Ok((
            writer.with_context(|| format!("cannot write {}", path.display()))?,
            pending,
        ))
    }

    /// Gives the first file its name. An earlier recording of a series' name would hide the series.
    pub(super) fn take_over(&self, pending: Pending) -> Result<()> {
        pending.commit()?;
        self.first_part
            .map_or(Ok(()), |_| output_file::set_aside(&self.path))
    }

    /// Names the files up to `last_part`.
    pub(super) fn describe(&self, last_part: Option<u32>) -> String {
        let (first, last) = (self.file(self.first_part), self.file(last_part));
        match first == last {
            true => first.display().to_string(),
            false => format!("{} to {}", first.display(), last.display()),
        }
    }
}
