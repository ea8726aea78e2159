// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads one file, or the device's raw stream, in memory that does not grow with the samples.

use std::fs::File;

use pmi_client::abi::{self, pmi_header};
use pmi_client::{Config, DecodeError, Record, Records};
use serde::de::DeserializeOwned;
use zerocopy::FromBytes;

use super::input::{Input, BLOCK};
use super::item::{Item, Summary};
use crate::chunk::{self, FileHeader, Header, HEADER_SIZE, MAX_HELD_LENGTH};
use crate::{packed, Binary, Error, KernelSymbols, Metadata, Result, Sideband, Tally, Totals};

/// What a pass over the file visits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    Context,
    Samples,
    Everything,
}

#[derive(Debug)]
pub(super) struct Part {
    input: Input,
    pub(super) metadata: Metadata,
    raw: bool,
    /// Format 1 has no checksums of samples.
    checks_samples: bool,
    /// Where passes start.
    body: u64,
    /// Where packed samples are unpacked.
    unpacked: Vec<u8>,
    tally: Tally,
    totals: Option<Totals>,
    complete: bool,
}

/// Splits a payload into its first line, parsed, and the rest.
fn described<T: DeserializeOwned>(payload: &[u8], offset: u64) -> Result<(T, &[u8])> {
    let length = payload
        .iter()
        .position(|&byte| byte == b'\n')
        .map_or(payload.len(), |at| at + 1);
    let (line, rest) = payload.split_at(length);
    Ok((
        serde_json::from_slice(line).map_err(|error| Error::corrupt(offset, error))?,
        rest,
    ))
}

impl Part {
    /// Reads the start of the recording in `file`.
    pub(super) fn new(file: File) -> Result<Self> {
        let mut input = Input::new(file);
        let whole = input.fill(HEADER_SIZE, BLOCK)?;
        let start = input.available();
        let raw = start.get(8..12) == Some(&abi::PMI_STREAM_MAGIC.to_le_bytes());
        let header = FileHeader::read_from_prefix(start);
        let version = header.map_or(0, |(header, _)| header.version.get());
        let metadata = match start {
            [] => return Err(Error::Empty),
            _ if raw => Self::raw_metadata(&mut input)?,
            _ if start.starts_with(b"PERFILE2") => return Err(Error::Perf),
            _ if !chunk::MAGIC.iter().zip(start).all(|(a, b)| a == b) => {
                return Err(Error::Foreign)
            }
            _ if !whole => return Err(Error::NoMetadata),
            _ => Self::file_metadata(&mut input, version)?,
        };
        let (body, tally) = (input.offset(), Tally::default());
        Ok(Self {
            input,
            metadata,
            raw,
            checks_samples: version >= 2,
            body,
            unpacked: Vec::new(),
            tally,
            totals: None,
            complete: false,
        })
    }

    fn raw_metadata(input: &mut Input) -> Result<Metadata> {
        let size = pmi_header::read_from_prefix(input.available())
            .map_or(0, |(header, _)| header.size.into());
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

    fn file_metadata(input: &mut Input, version: u32) -> Result<Metadata> {
        if !(1..=chunk::VERSION).contains(&version) {
            return Err(Error::Version(version));
        }
        input.take(HEADER_SIZE);
        let offset = input.offset();
        let header = next_header(input)?.ok_or(Error::NoMetadata)?;
        if header.kind() != chunk::METADATA {
            return Err(Error::corrupt(
                offset,
                "the first chunk is not the metadata",
            ));
        }
        Ok(described(payload(input, header)?.ok_or(Error::NoMetadata)?, offset)?.0)
    }

    /// The size in bytes, unless it is a pipe.
    pub(super) fn size(&self) -> Option<u64> {
        self.input.size()
    }

    /// The accounts of the last pass over the samples, as far as it got.
    pub(super) fn summary(&self) -> Summary {
        let implied = || Totals {
            counts: self.tally.counts(),
            ..Totals::default()
        };
        Summary {
            totals: self.totals.clone().unwrap_or_else(implied),
            complete: self.complete,
        }
    }

    pub(super) fn pass<E: From<Error>>(
        &mut self,
        pass: Pass,
        progress: &mut impl FnMut(u64),
        visit: &mut impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.input.seek(self.body).map_err(Error::Io)?;
        self.tally = Tally::new(&self.metadata);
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
            let end = offset + header.length() as u64;
            let is_whole = match (header.kind(), pass) {
                (chunk::SAMPLES, Pass::Samples | Pass::Everything) => {
                    // Where the file ends inside the chunk, its whole records go unchecked.
                    if self.checks_samples {
                        hold(&mut self.input, header)?;
                    }
                    self.records(end, progress, visit)?
                }
                (chunk::PACKED_SAMPLES, Pass::Samples | Pass::Everything) => {
                    let is_whole = self.packed(header, visit)?;
                    progress(self.input.offset());
                    is_whole
                }
                (chunk::TOTALS, _) => {
                    if let Some(payload) = payload(&mut self.input, header)? {
                        let totals = described(payload, offset)?.0;
                        self.conclude(totals, pass, offset)?;
                    }
                    break;
                }
                (chunk::SIDEBAND | chunk::KERNEL_SYMBOLS, _) => self.names(header, pass, visit)?,
                (chunk::BINARY, _) => self.binary(header, pass, visit)?,
                _ => self.input.skip(header.length()).map_err(Error::Io)?,
            };
            if !is_whole {
                break;
            }
        }
        Ok(())
    }

    /// Visits a chunk of sideband or kernel symbols, and says whether the input had all of it.
    fn names<E: From<Error>>(
        &mut self,
        header: Header,
        pass: Pass,
        visit: &mut impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<bool, E> {
        let offset = self.input.offset();
        let Some(mut payload) = payload(&mut self.input, header)? else {
            return Ok(false);
        };
        if pass == Pass::Samples {
            return Ok(true);
        }
        if header.kind() == chunk::KERNEL_SYMBOLS {
            let (symbols, text) = described(payload, offset)?;
            let text = String::from_utf8_lossy(text).into_owned();
            visit(Item::KernelSymbols(KernelSymbols { text, ..symbols }))?;
            return Ok(true);
        }
        while !payload.is_empty() {
            let record;
            (record, payload) = described(payload, offset)?;
            if record != Sideband::Unknown {
                visit(Item::Sideband(record))?;
            }
        }
        Ok(true)
    }

    /// Visits a saved file, which is mapped, and says whether the input had all of it.
    fn binary<E: From<Error>>(
        &mut self,
        header: Header,
        pass: Pass,
        visit: &mut impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<bool, E> {
        let offset = self.input.offset();
        let Some(payload) = self.input.map(header.length()).map_err(Error::Io)? else {
            return Ok(false);
        };
        check(header, &payload, offset)?;
        if pass != Pass::Samples {
            let (binary, bytes) = described(&payload, offset)?;
            let bytes = payload.slice_ref(bytes);
            visit(Item::Binary(Binary { bytes, ..binary }))?;
        }
        Ok(true)
    }

    /// The number of samples shows whether a whole chunk went missing.
    fn conclude(&mut self, totals: Totals, pass: Pass, offset: u64) -> Result<()> {
        let (written, found) = (totals.counts.samples, self.tally.counts().samples);
        if pass != Pass::Context && written != found {
            return Err(Error::corrupt(
                offset,
                format!("it should have {written} samples, but has {found}"),
            ));
        }
        (self.totals, self.complete) = (Some(totals), true);
        if self.input.fill(1, 0)? {
            return Err(Error::corrupt(
                self.input.offset(),
                "more follows the end of the recording",
            ));
        }
        Ok(())
    }

    /// Visits a chunk of packed samples, and says whether the input had all of it. Where it does
    /// not, its whole records go unchecked.
    fn packed<E: From<Error>>(
        &mut self,
        header: Header,
        visit: &mut impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<bool, E> {
        let (offset, is_whole) = (self.input.offset(), hold(&mut self.input, header)?);
        let length = header.length().min(self.input.available().len());
        let mut unpacker = packed::Unpacker::new(self.input.take(length));
        while unpacker.next_into(&mut self.unpacked) {
            for record in Records::new(&self.unpacked) {
                let record = record.map_err(|error| Error::corrupt(offset, error))?;
                show(&record, offset, &self.metadata, visit)?;
                self.tally.add(&record);
            }
        }
        if is_whole && !unpacker.is_done() {
            return Err(Error::corrupt(offset, "packed samples end inside a record").into());
        }
        Ok(is_whole)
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
                    Some(Err(error)) => return Err(Error::corrupt(at, error).into()),
                };
                show(&record, at, &self.metadata, visit)?;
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

/// Visits `record`, which is at `offset`, if it is a sample or a loss.
#[inline(always)]
fn show<E: From<Error>>(
    record: &Record,
    offset: u64,
    metadata: &Metadata,
    visit: &mut impl FnMut(Item) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    match record {
        Record::Sample(sample) if sample.event >= metadata.events.len() => {
            Err(Error::corrupt(offset, "a sample is of an unknown event").into())
        }
        Record::Sample(sample) => visit(Item::Sample(sample)),
        Record::Lost(lost) => visit(Item::Lost(*lost)),
        _ => Ok(()),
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
    let bytes = Some(input.take(HEADER_SIZE)).filter(|bytes| *bytes != [0; HEADER_SIZE]);
    let decode = |bytes| {
        Header::decode(bytes).ok_or_else(|| Error::corrupt(offset, "a chunk's header is damaged"))
    };
    bytes.map(decode).transpose()
}

/// The payload that follows `header`, or `None` if the file ends inside it.
fn payload(input: &mut Input, header: Header) -> Result<Option<&[u8]>> {
    Ok(hold(input, header)?.then(|| input.take(header.length())))
}

/// Reads and checks the payload that follows `header`, and says whether the input had all of it.
fn hold(input: &mut Input, header: Header) -> Result<bool> {
    let (offset, length) = (input.offset(), header.length());
    if length > MAX_HELD_LENGTH {
        let limit = MAX_HELD_LENGTH >> 20;
        let what = format!("a chunk claims {length} bytes, and its kind has at most {limit} MiB");
        return Err(Error::corrupt(offset, what));
    }
    if !input.fill(length, HEADER_SIZE)? {
        return Ok(false);
    }
    check(header, &input.available()[..length], offset).map(|()| true)
}

fn check(header: Header, payload: &[u8], offset: u64) -> Result<()> {
    match header.matches(payload) {
        true => Ok(()),
        false => Err(Error::corrupt(offset, "a chunk fails its checksum")),
    }
}
