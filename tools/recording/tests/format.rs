// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the writer writes is read back, and no cut or damage makes the reader panic.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Seek, Write};

use pmi_client::abi::*;
use pmi_client::{Config, Wire};
use pmi_recording::*;

fn header(kind: u32, size: usize, cpu: u16) -> pmi_header {
    pmi_header {
        size: size as u16,
        kind: kind as u8,
        cpu,
        ..Default::default()
    }
}

/// A sample whose PC is its sequence number, with `frames` return addresses.
fn sample(cpu: u16, sequence: u32, frames: u8) -> Vec<u8> {
    let mut tail = Vec::new();
    if frames > 0 {
        tail.extend(
            pmi_detail {
                nr_user: frames,
                ..Default::default()
            }
            .as_bytes(),
        );
        tail.extend((0..u64::from(frames)).flat_map(u64::to_ne_bytes));
    }
    let mut header = header(PMI_RECORD_SAMPLE, 48 + tail.len(), cpu);
    header.flags = if frames > 0 {
        PMI_SAMPLE_DETAIL as u8
    } else {
        0
    };
    let sample = pmi_sample {
        header,
        sequence,
        pc: sequence.into(),
        ..Default::default()
    };
    [sample.as_bytes(), &tail].concat()
}

fn lost(cpu: u16, count: u64) -> Vec<u8> {
    pmi_lost {
        header: header(PMI_RECORD_LOST, 24, cpu),
        time: 0,
        count,
    }
    .as_bytes()
    .into()
}

fn metadata() -> Metadata {
    Metadata::new(&Config::sampling(0x11, 1000), PMI_DELIVERY_CHAINED)
}

fn context() -> Context {
    let path = Text(b"/a \"b\"\n\xff".into());
    let build_id = Some(BuildId(vec![0, 0xab]));
    let mapping = Mmap {
        time: 9,
        start: u64::MAX - 4095,
        path,
        build_id,
        ..Mmap::default()
    };
    Context {
        sideband: vec![
            Sideband::Exit(Exit {
                time: 3,
                pid: 1,
                tid: 2,
            }),
            Sideband::Mmap(mapping),
        ],
        kernel_symbols: vec![KernelSymbols {
            text: "10 T f\n".into(),
            ..Default::default()
        }],
        binaries: vec![Binary {
            id: 7,
            bytes: Bytes::from_static(b"\n\0\xffELF"),
            ..Default::default()
        }],
    }
}

fn totals(samples: u64) -> Totals {
    let counts = Counts {
        overflows: samples + 2,
        samples,
        lost: 2,
        ..Counts::default()
    };
    Totals {
        counts,
        warnings: PMI_WARN_DETACHED,
        sideband_lost: Some(1),
        gaps: Default::default(),
        end_time: Some(5),
    }
}

fn write(output: impl Write) -> io::Result<u64> {
    let context = context();
    let mut writer = Writer::new(output, &metadata())?;
    writer.kernel_symbols(&context.kernel_symbols[0])?;
    writer.sideband(&context.sideband[1])?;
    let padded = [
        sample(0, 1, 3),
        header(PMI_RECORD_PADDING, 8, 0).as_bytes().into(),
    ]
    .concat();
    writer.samples([&padded, &sample(0, 2, 0)])?;
    writer.binary(&context.binaries[0])?;
    writer.samples([&[lost(0, 2), sample(0, 5, 0)].concat(), &[]])?;
    writer.sideband(&context.sideband[0])?;
    writer.finish(&totals(3))
}

fn recording() -> Vec<u8> {
    let mut bytes = Vec::new();
    assert_eq!(write(&mut bytes).unwrap(), bytes.len() as u64);
    bytes
}

/// Where the payload of the last chunk of samples is.
fn last_samples(bytes: &[u8]) -> std::ops::Range<usize> {
    let field = |at: usize| u32::read_from(&bytes[at..]).unwrap() as usize;
    let next = |&at: &usize| Some(at + 16 + field(at + 4)).filter(|&at| at < bytes.len());
    let chunks = std::iter::successors(Some(16), next);
    let at = chunks.filter(|&at| field(at) == 8).last().unwrap();
    at + 16..at + 16 + field(at + 4)
}

fn raw_stream(records: &[Vec<u8>]) -> Vec<u8> {
    let mut config = pmi_config {
        nr_events: 1,
        ..Default::default()
    };
    config.events[0] = pmi_event {
        code: 0x11,
        flags: PMI_EVENT_EXCLUDE_KERNEL,
        period: 1000,
    };
    let header = header(PMI_RECORD_STREAM, size_of::<pmi_stream>(), 0);
    let stream = pmi_stream {
        header,
        magic: PMI_STREAM_MAGIC,
        abi_version: 1,
        delivery: 3,
        config,
    };
    [stream.as_bytes(), &records.concat()].concat()
}

fn open(bytes: &[u8]) -> Result<Reader> {
    let mut file =
        File::from(rustix::fs::memfd_create("", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes)?;
    file.rewind()?;
    Reader::new(file)
}

/// Makes both of a report's passes, and gives the PCs.
fn read(bytes: &[u8]) -> Result<(Vec<u64>, Summary)> {
    let (mut reader, mut pcs) = (open(bytes)?, Vec::new());
    reader.context()?;
    let summary = reader.samples(|_| {}, |sample| pcs.push(sample.pc))?;
    Ok((pcs, summary))
}

#[test]
fn everything_comes_back_and_sideband_is_in_order_of_time() {
    let mut reader = open(&recording()).unwrap();
    assert_eq!(*reader.metadata(), metadata());
    let (found, written) = (reader.context().unwrap(), context());
    assert_eq!(found.sideband, written.sideband);
    assert_eq!(found.kernel_symbols, written.kernel_symbols);
    assert_eq!(found.binaries, written.binaries);
    let summary = Summary {
        totals: totals(3),
        complete: true,
    };
    assert_eq!(read(&recording()).unwrap(), (vec![1, 2, 5], summary));
}

#[test]
fn a_file_cut_at_any_byte_is_incomplete_and_never_corrupt() {
    let (bytes, mut most) = (recording(), 0);
    for length in 0..bytes.len() {
        match read(&bytes[..length]) {
            Ok((pcs, summary)) => {
                assert!(!summary.complete && [1, 2, 5].starts_with(&pcs) && pcs.len() >= most);
                assert_eq!(summary.totals.counts.samples, pcs.len() as u64);
                most = pcs.len();
            }
            Err(Error::Empty | Error::NoMetadata) => assert_eq!(most, 0),
            Err(error) => panic!("cut at {length}: {error}"),
        }
    }
    assert_eq!(most, 3);
}

/// Takes a few bytes at a time, is often interrupted, and fails once when `room` runs out.
struct Awkward {
    bytes: Vec<u8>,
    room: usize,
    random: fastrand::Rng,
}

impl Write for Awkward {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        if self.random.bool() {
            return Err(ErrorKind::Interrupted.into());
        }
        if self.room == 0 {
            self.room = usize::MAX;
            return Err(ErrorKind::StorageFull.into());
        }
        let (before, most) = (self.bytes.len(), self.random.usize(1..40).min(self.room));
        self.bytes
            .extend(parts.iter().flat_map(|part| part.iter()).take(most));
        self.room -= self.bytes.len() - before;
        Ok(self.bytes.len() - before)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn awkward(seed: u64, room: usize) -> Awkward {
    Awkward {
        bytes: Vec::new(),
        room,
        random: fastrand::Rng::with_seed(seed),
    }
}

#[test]
fn short_and_interrupted_writes_change_nothing() {
    for seed in 0..100 {
        let mut output = awkward(seed, usize::MAX);
        write(&mut output).unwrap();
        assert_eq!(output.bytes, recording());
    }
}

#[test]
fn nothing_is_written_after_a_torn_chunk() {
    let mut output = awkward(0, 2000);
    let mut writer = Writer::new(&mut output, &metadata()).unwrap();
    writer
        .samples([&sample(0, 1, 0).repeat(100), &[]])
        .unwrap_err();
    writer.finish(&totals(100)).unwrap_err();
    assert_eq!(output.bytes.len(), 2000);
    assert!(!read(&output.bytes).unwrap().1.complete);
}

#[test]
fn damage_never_panics_and_never_alters_the_sideband() {
    let mut random = fastrand::Rng::with_seed(1);
    let originals = [
        recording(),
        raw_stream(&[sample(0, 1, 2), lost(1, 4), sample(1, 5, 0)]),
    ];
    let mut refused = 0;
    for round in 0..4000 {
        let mut bytes = originals[round % 2].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            match random.u8(..4) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => bytes
                    .iter_mut()
                    .skip(at)
                    .take(8)
                    .for_each(|byte| *byte = 0xff),
                2 => bytes.insert(at, random.u8(..)),
                _ => bytes.truncate(at + 1),
            }
        }
        refused += usize::from(read(&bytes).is_err());
        if let Ok(found) = open(&bytes).and_then(|mut reader| reader.context()) {
            assert!(found
                .sideband
                .iter()
                .all(|record| context().sideband.contains(record)));
        }
    }
    assert!(refused > 1000, "{refused}");
}

#[test]
fn a_missing_sample_or_a_second_recording_is_corruption() {
    let mut bytes = recording();
    assert!(matches!(read(&bytes.repeat(2)), Err(Error::Corrupt { .. })));
    let payload = last_samples(&bytes);
    bytes.drain(payload.start - 16..payload.end);
    let error = read(&bytes).unwrap_err().to_string();
    assert!(
        error.ends_with("it should have 3 samples, but has 2"),
        "{error}"
    );
}

#[test]
fn later_kinds_of_chunk_and_record_are_skipped_but_a_later_version_is_refused() {
    let chunk = |kind: u32, payload: &[u8]| {
        let fields = [kind, payload.len() as u32, crc32fast::hash(payload)];
        let fields: Vec<u8> = fields.into_iter().flat_map(u32::to_le_bytes).collect();
        [
            &fields[..],
            &crc32fast::hash(&fields).to_le_bytes(),
            payload,
        ]
        .concat()
    };
    let sideband = br#"{"type":"teleport","pid":1}
{"type":"exit","time":3,"pid":1,"tid":2,"status":0}
"#;
    let start = [&recording()[..16], &chunk(1, br#"{"mood":1}"#)].concat();
    let mut bytes = [start, chunk(99, b"?"), chunk(3, sideband), chunk(6, b"{}")].concat();
    assert_eq!(
        open(&bytes).unwrap().context().unwrap().sideband,
        context().sideband[..1]
    );
    assert!(read(&bytes).unwrap().1.complete);
    bytes[8] = 3;
    assert!(matches!(open(&bytes), Err(Error::Version(3))));
}

#[test]
fn records_of_any_size_cross_the_readers_blocks() {
    let mut random = fastrand::Rng::with_seed(2);
    let records: Vec<_> = (1..=3000).map(|n| sample(0, n, random.u8(..128))).collect();
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, &metadata()).unwrap();
    for batch in records.chunks(700) {
        writer.samples([&batch.concat(), &[]]).unwrap();
    }
    writer.finish(&totals(3000)).unwrap();
    for bytes in [bytes, raw_stream(&records)] {
        let (pcs, summary) = read(&bytes).unwrap();
        assert!(summary.complete && pcs.into_iter().eq(1..=3000));
    }
}

#[test]
fn a_cut_raw_stream_is_accounted_for_by_its_sequence_numbers() {
    // CPU 0 filters 2 and 3. CPU 1 loses four, filters one, and loses two more at the end.
    let records = [
        sample(0, 1, 0),
        lost(1, 4),
        sample(1, 6, 0),
        sample(0, 4, 0),
        lost(1, 2),
    ];
    let bytes = raw_stream(&records);
    let reader = open(&bytes).unwrap();
    assert_eq!(reader.metadata().events[0].name, "cycles:u");
    assert_eq!(reader.metadata().delivery.as_deref(), Some("perf"));
    let summary = read(&bytes).unwrap().1;
    let counts = Counts {
        overflows: 12,
        samples: 3,
        lost: 6,
        filtered: 3,
        ..Counts::default()
    };
    assert_eq!((summary.totals.counts, summary.complete), (counts, true));
    assert!(!read(&bytes[..bytes.len() - 1]).unwrap().1.complete);
}

#[test]
fn sequence_numbers_wrap_and_carry_over_from_an_earlier_file() {
    let mut tally = Tally::starting_at(&[(2, u32::MAX - 1)].into());
    let bytes = [sample(2, u32::MAX, 0), sample(2, 1, 0)].concat();
    Records::new(&bytes).for_each(|record| tally.add(&record.unwrap()));
    assert_eq!((tally.counts().overflows, tally.counts().filtered), (3, 1));
    assert_eq!(tally.sequences(), [(2, 1)].into());
}

#[test]
fn every_flipped_bit_in_a_sample_is_found_before_the_sample_is_used() {
    let original = recording();
    let payload = last_samples(&original);
    for bit in 0..payload.len() * 8 {
        let (mut bytes, mut pcs) = (original.clone(), Vec::new());
        bytes[payload.start + bit / 8] ^= 1 << (bit % 8);
        let outcome = open(&bytes)
            .unwrap()
            .samples(|_| {}, |sample| pcs.push(sample.pc));
        assert!(outcome
            .unwrap_err()
            .to_string()
            .ends_with("fails its checksum"));
        assert_eq!(pcs, [1, 2]);
    }
}

#[test]
fn a_batch_beyond_the_limit_of_a_chunk_is_split_between_records() {
    let count = (65 << 20) / sample(0, 1, 100).len();
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, &metadata()).unwrap();
    writer
        .samples([&sample(0, 1, 100).repeat(count), &sample(0, 2, 0)])
        .unwrap();
    writer.finish(&totals(count as u64 + 1)).unwrap();
    let (pcs, summary) = read(&bytes).unwrap();
    assert_eq!(
        (pcs.len(), pcs.last(), summary.complete),
        (count + 1, Some(&2), true)
    );
}

#[test]
fn a_large_binary_comes_back_from_a_file_and_from_a_pipe() {
    let contents: Vec<u8> = (0..1_000_000u32).map(|n| (n % 251) as u8).collect();
    let binary = Binary {
        bytes: contents.into(),
        ..Binary::default()
    };
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, &metadata()).unwrap();
    writer.binary(&binary).unwrap();
    writer.finish(&totals(0)).unwrap();
    assert!(!read(&bytes[..bytes.len() / 2]).unwrap().1.complete);

    let from_file = open(&bytes).unwrap();
    let (output, input) = rustix::pipe::pipe().unwrap();
    std::thread::spawn(move || File::from(input).write_all(&bytes));
    for mut reader in [from_file, Reader::new(output.into()).unwrap()] {
        let mut found = Vec::new();
        let summary = reader.items::<Error>(
            || {},
            |item| {
                if let Item::Binary(binary) = item {
                    found.push(binary);
                }
                Ok(())
            },
        );
        assert!(summary.unwrap().complete && found == [binary.clone()]);
    }
}

/// One file of a rotation, with a sample whose PC is its number. It restates a mapping from
/// before the run, and the previous file's exit.
fn write_part(path: &std::path::Path, first_part: u32, part: u32) {
    let metadata = Metadata {
        part: Some(part),
        first_part: Some(first_part),
        ..metadata()
    };
    let file = File::create(series::part_path(path, part)).unwrap();
    let mut writer = Writer::new(file, &metadata).unwrap();
    writer.sideband(&Sideband::Mmap(Mmap::default())).unwrap();
    for time in [part - 1, part].map(u64::from) {
        writer
            .sideband(&Sideband::Exit(Exit {
                time,
                pid: 1,
                tid: 1,
            }))
            .unwrap();
    }
    let text = format!("{part} T f{part}\n");
    writer
        .kernel_symbols(&KernelSymbols {
            text,
            ..Default::default()
        })
        .unwrap();
    writer.samples([&sample(0, part, 0), &[]]).unwrap();
    writer.finish(&totals(1)).unwrap();
}

#[test]
fn a_series_opens_as_one_recording_of_its_latest_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pmi.data");
    for (first_part, part) in [(1, 1), (1, 2), (3, 3), (3, 4), (3, 5)] {
        write_part(&path, first_part, part);
    }
    File::create(folder.path().join("pmi.data.7")).unwrap();
    let (mut reader, mut pcs) = (Reader::open(&path).unwrap(), Vec::new());
    let context = reader.context().unwrap();
    let times: Vec<u64> = context.sideband.iter().map(Sideband::time).collect();
    assert_eq!(times, [0, 2, 3, 4, 5]);
    let [table] = &context.kernel_symbols[..] else {
        panic!("{context:?}")
    };
    assert_eq!(table.text, "3 T f3\n4 T f4\n5 T f5\n");
    let summary = reader
        .samples(|_| {}, |sample| pcs.push(sample.pc))
        .unwrap();
    assert_eq!(pcs, [3, 4, 5]);
    let Counts { samples, lost, .. } = summary.totals.counts;
    assert_eq!((samples, lost, summary.complete), (3, 6, true));

    let damaged = series::part_path(&path, 4);
    std::fs::write(&damaged, std::fs::read(&damaged).unwrap().repeat(2)).unwrap();
    let error = reader.samples(|_| {}, |_| {}).unwrap_err().to_string();
    assert!(error.contains("pmi.data.000004: it is corrupt"), "{error}");
}
