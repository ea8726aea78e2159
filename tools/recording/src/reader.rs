// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads pmi.data, or the device's raw stream, in memory that does not follow the samples.

mod input;

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::Path;

use pmi_client::abi::{self, pmi_header, pmi_lost};
use pmi_client::{Config, DecodeError, Record, Records, Sample, Wire};
use serde::de::DeserializeOwned;

use crate::chunk::{self, Header, HEADER_SIZE};
use crate::{Binary, Error, KernelSymbols, Metadata, Result, Sideband, Tally, Totals};
use input::{Input, BLOCK};

/// One thing in a recording.
#[derive(Debug)]
#[allow(missing_docs)] // Each type says it.
pub enum Item<'a> {
    Sample(&'a Sample<'a>),
    Lost(pmi_lost),
    Sideband(Sideband),
    KernelSymbols(KernelSymbols),
    Binary(Binary),
}

/// All that a recording holds to name its samples.
#[derive(Debug, Clone, Default)]
pub struct Context {
    /// Ordered by time.
    pub sideband: Vec<Sideband>,
    /// The kernel's image and its modules.
    pub kernel_symbols: Vec<KernelSymbols>,
    /// Saved files.
    pub binaries: Vec<Binary>,
}

/// The accounts of what has been read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Summary {
    /// The recorded totals, or else what the records imply.
    pub totals: Totals,
    /// Whether a file reached its totals, or a raw stream ended between two records.
    pub complete: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Context,
    Samples,
    Everything,
}

/// An open recording. Each pass starts from its beginning, so a pipe allows only one.
///
/// A recording that ends early is no error: see [`Summary::complete`]. A corrupt one gives
/// [`Error::Corrupt`] after all that precedes the damage, and [`Reader::summary`] covers that.
#[derive(Debug)]
pub struct Reader {
    input: Input,
    metadata: Metadata,
    raw: bool,
    /// Where passes start.
    body: u64,
    tally: Tally,
    totals: Option<Totals>,
    complete: bool,
}

fn open_file(path: &Path) -> io::Result<File> {
    if path == Path::new("-") {
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    File::open(path)
}

fn corrupt(offset: u64, what: impl ToString) -> Error {
    Error::Corrupt {
        offset,
        what: what.to_string(),
    }
}

/// Splits a payload into its first line, parsed, and the rest.
fn described<T: DeserializeOwned>(payload: &[u8], offset: u64) -> Result<(T, &[u8])> {
    let length = payload
        .iter()
        .position(|&byte| byte == b'\n')
        .map_or(payload.len(), |at| at + 1);
    let (line, rest) = payload.split_at(length);
    Ok((
        serde_json::from_slice(line).map_err(|error| corrupt(offset, error))?,
        rest,
    ))
}

impl Reader {
    /// Opens a recording for several passes. `-` is standard input; a pipe is first copied, to
    /// its end, into a temporary file.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = open_file(path)?;
        if file.metadata()?.is_file() {
            return Self::new(file);
        }
        // Refuse what is no recording before copying it without end.
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut io::Read::take(&mut file, 1 << 16), &mut copy)?;
        copy.rewind()?;
        match Self::new(copy.try_clone()?) {
            Ok(_) | Err(Error::NoMetadata) => copy.seek(io::SeekFrom::End(0))?,
            Err(error) => return Err(error),
        };
        io::copy(&mut file, &mut copy)?;
        copy.rewind()?;
        Self::new(copy)
    }

    /// Opens a recording for one pass, which follows a pipe or the device as it is written.
    pub fn open_streaming(path: &Path) -> Result<Self> {
        Self::new(open_file(path)?)
    }

    /// Reads the start of the recording in `file`.
    pub fn new(file: File) -> Result<Self> {
        let mut input = Input::new(file);
        let whole = input.fill(HEADER_SIZE, BLOCK)?;
        let start = input.available();
        let raw = start.get(8..12) == Some(&abi::PMI_STREAM_MAGIC.to_le_bytes());
        let metadata = match start {
            [] => return Err(Error::Empty),
            _ if raw => Self::raw_metadata(&mut input)?,
            _ if start.starts_with(b"PERFILE2") => return Err(Error::Perf),
            _ if !chunk::MAGIC.iter().zip(start).all(|(a, b)| a == b) => {
                return Err(Error::Foreign)
            }
            _ if !whole => return Err(Error::NoMetadata),
            _ => Self::file_metadata(&mut input)?,
        };
        let (body, tally) = (input.offset(), Tally::default());
        Ok(Self {
            input,
            metadata,
            raw,
            body,
            tally,
            totals: None,
            complete: false,
        })
    }

    fn raw_metadata(input: &mut Input) -> Result<Metadata> {
        let size = pmi_header::read_from(input.available())
            .ok_or(Error::Foreign)?
            .size
            .into();
        if !input.fill(size, BLOCK)? {
            return Err(Error::NoMetadata);
        }
        match Records::new(input.take(size)).next() {
            Some(Ok(Record::Stream(stream))) => match stream.abi_version.into() {
                abi::PMI_ABI_VERSION => Ok(Metadata::new(
                    &Config::from(&stream.config),
                    stream.delivery.into(),
                )),
                other => Err(Error::Version(other)),
            },
            _ => Err(Error::Foreign),
        }
    }

    fn file_metadata(input: &mut Input) -> Result<Metadata> {
        let version = input
            .take(HEADER_SIZE)
            .first_chunk()
            .map(|header| chunk::field(header, 2));
        if let Some(other) = version.filter(|&version| version != chunk::VERSION) {
            return Err(Error::Version(other));
        }
        let offset = input.offset();
        let header = next_header(input)?.ok_or(Error::NoMetadata)?;
        if header.kind != chunk::METADATA {
            return Err(corrupt(offset, "the first chunk is not the metadata"));
        }
        Ok(described(payload(input, header)?.ok_or(Error::NoMetadata)?, offset)?.0)
    }

    /// What was recorded.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The recording's size in bytes, unless it is a pipe.
    pub fn size(&self) -> Option<u64> {
        self.input.size()
    }

    /// Collects everything but the samples, which it seeks over.
    ///
    /// It stops quietly at damage, which the pass over the samples then reports.
    pub fn context(&mut self) -> Result<Context> {
        let mut context = Context::default();
        let outcome = self.pass(Pass::Context, &mut |_| {}, &mut |item| {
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
        context.sideband.sort_by_key(Sideband::time);
        Ok(context)
    }

    /// Visits the samples in the file's order, which is by time only within a CPU. Each one's
    /// `event` is an index into the metadata's events. `progress` gets the offset reached.
    pub fn samples(
        &mut self,
        mut progress: impl FnMut(u64),
        mut visit: impl FnMut(&Sample),
    ) -> Result<Summary> {
        self.pass::<Error>(Pass::Samples, &mut progress, &mut |item| {
            if let Item::Sample(sample) = item {
                visit(sample);
            }
            Ok(())
        })?;
        Ok(self.summary())
    }

    /// Visits everything in the file's order, until `visit` fails. `pause` is called whenever
    /// the reader may have to wait for its input.
    pub fn items<E: From<Error>>(
        &mut self,
        mut pause: impl FnMut(),
        mut visit: impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<Summary, E> {
        self.pass(Pass::Everything, &mut |_| pause(), &mut visit)?;
        Ok(self.summary())
    }

    /// The accounts of the last pass over the samples, as far as it got.
    pub fn summary(&self) -> Summary {
        let implied = || Totals {
            counts: self.tally.counts(),
            ..Totals::default()
        };
        Summary {
            totals: self.totals.clone().unwrap_or_else(implied),
            complete: self.complete,
        }
    }

    fn pass<E: From<Error>>(
        &mut self,
        pass: Pass,
        progress: &mut impl FnMut(u64),
        visit: &mut impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.input.seek(self.body).map_err(Error::Io)?;
        self.tally = Tally::starting_at(&self.metadata.sequences);
        (self.totals, self.complete) = (None, false);
        if self.raw {
            if pass != Pass::Context {
                self.records(u64::MAX, progress, visit)?;
                self.complete = self.input.available().is_empty();
            }
            return Ok(());
        }
        while let Some(header) = next_header(&mut self.input)? {
            let offset = self.input.offset();
            let end = offset + u64::from(header.length);
            if header.kind == chunk::SAMPLES {
                if pass == Pass::Context {
                    self.input.seek(end).map_err(Error::Io)?;
                } else if !self.records(end, progress, visit)? {
                    break;
                }
                continue;
            }
            let Some(mut payload) = payload(&mut self.input, header)? else {
                break;
            };
            match header.kind {
                chunk::TOTALS => {
                    let totals = described(payload, offset)?.0;
                    return Ok(self.conclude(totals, pass, offset)?);
                }
                _ if pass == Pass::Samples => {}
                chunk::SIDEBAND => {
                    while !payload.is_empty() {
                        let record;
                        (record, payload) = described(payload, offset)?;
                        if record != Sideband::Unknown {
                            visit(Item::Sideband(record))?;
                        }
                    }
                }
                chunk::KERNEL_SYMBOLS => {
                    let (symbols, text) = described(payload, offset)?;
                    let text = String::from_utf8_lossy(text).into_owned();
                    visit(Item::KernelSymbols(KernelSymbols { text, ..symbols }))?;
                }
                chunk::BINARY => {
                    let (binary, bytes) = described(payload, offset)?;
                    visit(Item::Binary(Binary {
                        bytes: bytes.into(),
                        ..binary
                    }))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Samples have no checksum, so their number is the one check that none went missing.
    fn conclude(&mut self, totals: Totals, pass: Pass, offset: u64) -> Result<()> {
        let (written, found) = (totals.counts.samples, self.tally.counts().samples);
        if pass != Pass::Context && written != found {
            return Err(corrupt(
                offset,
                format!("it should have {written} samples, but has {found}"),
            ));
        }
        (self.totals, self.complete) = (Some(totals), true);
        if self.input.fill(1, 0)? {
            return Err(corrupt(
                self.input.offset(),
                "more follows the end of the recording",
            ));
        }
        Ok(())
    }

    /// Decodes the device's records up to the offset `end`, and says whether the input reached it.
    fn records<E: From<Error>>(
        &mut self,
        end: u64,
        progress: &mut impl FnMut(u64),
        visit: &mut impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<bool, E> {
        loop {
            let (offset, available) = (self.input.offset(), self.input.available());
            let is_last = end - offset <= available.len() as u64;
            let bytes = if is_last {
                &available[..(end - offset) as usize]
            } else {
                available
            };
            let mut records = Records::new(bytes);
            loop {
                let at = offset + (bytes.len() - records.rest().len()) as u64;
                let record = match records.next() {
                    Some(Ok(record)) => record,
                    None => break,
                    Some(Err(DecodeError::Truncated)) if !is_last => break,
                    Some(Err(error)) => return Err(corrupt(at, error).into()),
                };
                match &record {
                    Record::Sample(sample) if sample.event >= self.metadata.events.len() => {
                        return Err(corrupt(at, "a sample is of an unknown event").into());
                    }
                    Record::Sample(sample) => visit(Item::Sample(sample))?,
                    Record::Lost(lost) => visit(Item::Lost(*lost))?,
                    _ => {}
                }
                self.tally.add(&record);
                if self.raw {
                    // Totals that records follow are those of a stream that was started again.
                    self.totals = match &record {
                        Record::Totals(stats) => Some(stats.into()),
                        _ => None,
                    };
                }
            }
            let used = bytes.len() - records.rest().len();
            self.input.take(used);
            progress(self.input.offset());
            let wanted = self.input.available().len() + 1;
            if is_last || !self.input.fill(wanted, BLOCK).map_err(Error::Io)? {
                return Ok(is_last);
            }
        }
    }
}

/// The next chunk's header, or `None` where the file ends.
fn next_header(input: &mut Input) -> Result<Option<Header>> {
    let offset = input.offset();
    // Reading far ahead would copy the samples that a pass is about to seek over.
    if !input.fill(HEADER_SIZE, 4096)? {
        return Ok(None);
    }
    // After a power cut, a file can end in blocks that were allocated and never written.
    let bytes = input
        .take(HEADER_SIZE)
        .first_chunk()
        .filter(|bytes| **bytes != [0; HEADER_SIZE]);
    let decode =
        |bytes| Header::decode(bytes).ok_or_else(|| corrupt(offset, "a chunk's header is damaged"));
    bytes.map(decode).transpose()
}

/// The payload that follows `header`, or `None` if the file ends inside it.
fn payload(input: &mut Input, header: Header) -> Result<Option<&[u8]>> {
    let offset = input.offset();
    if !input.fill(header.length as usize, HEADER_SIZE)? {
        return Ok(None);
    }
    let payload = input.take(header.length as usize);
    if !header.matches(payload) {
        return Err(corrupt(offset, "a chunk fails its checksum"));
    }
    Ok(Some(payload))
}
