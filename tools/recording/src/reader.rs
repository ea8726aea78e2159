// SPDX-License-Identifier: MIT OR Apache-2.0

//! Opens a recording: one file, the files of a rotation, or the device's raw stream.

mod input;
mod item;
mod part;

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use pmi_client::Sample;

use crate::{series, Error, Metadata, Result};
pub use item::{Context, Item, Summary};
use part::{Part, Pass};

/// An open recording. Each pass starts from its beginning, so a pipe allows only one.
///
/// A recording that ends early is no error: see [`Summary::complete`]. A corrupt one gives
/// [`Error::Corrupt`] after all that precedes the damage, and [`Reader::summary`] covers that.
#[derive(Debug)]
pub struct Reader {
    first: Part,
    /// Every file of a series, the first included. They are opened one at a time.
    series: Vec<PathBuf>,
    summary: Summary,
}

/// Tells the reader's own errors from the visitor's, so that they can name a series' file.
enum Failure<E> {
    Reader(Error),
    Visitor(E),
}

impl<E> From<Error> for Failure<E> {
    fn from(error: Error) -> Self {
        Self::Reader(error)
    }
}

fn open_file(path: &Path) -> io::Result<File> {
    if path == Path::new("-") {
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    File::open(path)
}

fn open_part(path: &Path) -> Result<Part> {
    let part = File::open(path).map_err(Error::Io).and_then(Part::new);
    part.map_err(|error| in_series(path, error))
}

fn in_series(path: &Path, error: Error) -> Error {
    let (path, error) = (path.into(), Box::new(error));
    Error::InSeries { path, error }
}

impl Reader {
    /// Opens a recording for several passes. `-` is standard input; a pipe is first copied, to
    /// its end, into a temporary file. Where there is no file `path`, it opens the latest
    /// [series] of that name as one recording.
    pub fn open(path: &Path) -> Result<Self> {
        match Self::seekable(path) {
            Err(Error::Io(error)) => Self::open_series(path, error),
            file => Self::new(file?),
        }
    }

    /// The file that [`Reader::open`] reads. It may also be a perf.data.
    pub fn seekable(path: &Path) -> Result<File> {
        let mut file = open_file(path)?;
        if file.metadata()?.is_file() {
            return Ok(file);
        }
        // Refuse what is no recording before copying it without end.
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut io::Read::take(&mut file, 1 << 16), &mut copy)?;
        copy.rewind()?;
        match Self::new(copy.try_clone()?) {
            Ok(_) | Err(Error::NoMetadata | Error::Perf) => copy.seek(io::SeekFrom::End(0))?,
            Err(error) => return Err(error),
        };
        io::copy(&mut file, &mut copy)?;
        copy.rewind()?;
        Ok(copy)
    }

    /// Opens a recording for one pass, which follows a pipe or the device as it is written.
    pub fn open_streaming(path: &Path) -> Result<Self> {
        open_file(path).map_or_else(|error| Self::open_series(path, error), Self::new)
    }

    /// Opens the last run's files, back to its start or to a missing one. Opening `path` itself
    /// gave `error`.
    fn open_series(path: &Path, error: io::Error) -> Result<Self> {
        let parts = series::parts(path);
        let run = parts.chunk_by(|a, b| a + 1 == *b).next_back();
        let (Some(run @ &[.., last]), io::ErrorKind::NotFound) = (run, error.kind()) else {
            return Err(error.into());
        };
        let latest = open_part(&series::part_path(path, last))?;
        let first = latest.metadata.first_part.unwrap_or(1).min(last);
        let run = run.iter().filter(|&&part| part >= first);
        let series: Vec<_> = run.map(|&part| series::part_path(path, part)).collect();
        Ok(Self {
            first: open_part(&series[0])?,
            series,
            summary: Summary::default(),
        })
    }

    /// Reads the start of the recording in `file`.
    pub fn new(file: File) -> Result<Self> {
        Ok(Self {
            first: Part::new(file)?,
            series: Vec::new(),
            summary: Summary::default(),
        })
    }

    /// What was recorded.
    pub fn metadata(&self) -> &Metadata {
        &self.first.metadata
    }

    /// The recording's size in bytes, unless it is a pipe.
    pub fn size(&self) -> Option<u64> {
        let later = self.series.iter().skip(1).flat_map(|path| path.metadata());
        Some(self.first.size()? + later.map(|file| file.len()).sum::<u64>())
    }

    /// Collects everything but the samples, which it seeks over.
    ///
    /// It stops quietly at damage, which the pass over the samples then reports.
    pub fn context(&mut self) -> Result<Context> {
        let mut context = context_of(&mut self.first)?;
        let later = self.series.iter().skip(1);
        for mut part in later.map_while(|path| open_part(path).ok()) {
            context.extend(context_of(&mut part)?);
        }
        Ok(context)
    }

    /// Visits the samples in the file's order, which is by time only within a CPU. Each one's
    /// `event` is an index into the metadata's events. `progress` gets the offset reached.
    pub fn samples(
        &mut self,
        progress: impl FnMut(u64),
        mut visit: impl FnMut(&Sample),
    ) -> Result<Summary> {
        self.pass(Pass::Samples, progress, |item| {
            if let Item::Sample(sample) = item {
                visit(sample);
            }
            Ok(())
        })
    }

    /// Visits everything in the file's order, until `visit` fails. `pause` is called whenever
    /// the reader may have to wait for its input.
    pub fn items<E: From<Error>>(
        &mut self,
        mut pause: impl FnMut(),
        visit: impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<Summary, E> {
        self.pass(Pass::Everything, |_| pause(), visit)
    }

    /// The accounts of the last pass over the samples, as far as it got.
    pub fn summary(&self) -> Summary {
        self.summary.clone()
    }

    fn pass<E: From<Error>>(
        &mut self,
        pass: Pass,
        mut progress: impl FnMut(u64),
        mut visit: impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<Summary, E> {
        let mut visit = |item: Item| visit(item).map_err(Failure::Visitor);
        let mut done = 0;
        for index in 0..self.series.len().max(1) {
            let was_complete = std::mem::take(&mut self.summary.complete);
            let mut later = (index > 0).then(|| self.open_later(index)).transpose()?;
            let part = later.as_mut().unwrap_or(&mut self.first);
            let outcome = part.pass(pass, &mut |offset| progress(done + offset), &mut visit);
            done += part.size().unwrap_or(0);

            let mut summary = part.summary();
            if index > 0 {
                summary.totals = self.summary.totals.plus(&summary.totals);
                summary.complete &= was_complete;
            }
            self.summary = summary;
            outcome.map_err(|failure| match (failure, self.series.get(index)) {
                (Failure::Visitor(error), _) => error,
                (Failure::Reader(error), Some(path)) => in_series(path, error).into(),
                (Failure::Reader(error), None) => error.into(),
            })?;
        }
        Ok(self.summary())
    }

    fn open_later(&self, index: usize) -> Result<Part> {
        let (path, first) = (&self.series[index], self.metadata());
        let part = open_part(path)?;
        if part.metadata.events != first.events || part.metadata.command_line != first.command_line
        {
            let error = Error::corrupt(0, "it is of another run than the files before it");
            return Err(in_series(path, error));
        }
        Ok(part)
    }
}

fn context_of(part: &mut Part) -> Result<Context> {
    let mut context = Context::default();
    let outcome = part.pass(Pass::Context, &mut |_| {}, &mut |item| {
        match item {
            Item::Sideband(record) => context.sideband.push(record),
            Item::KernelSymbols(symbols) => context.kernel_symbols.push(symbols),
            Item::Binary(binary) => context.binaries.push(binary),
            Item::Sample(_) | Item::Lost(_) => {}
        }
        Ok(())
    });
    if let Err(error @ Error::Io(_)) = outcome {
        return Err(error);
    }
    context.put_in_order();
    Ok(context)
}
