// SPDX-License-Identifier: MIT OR Apache-2.0

//! Packs the device's records for the file, and gives them back byte for byte.
//!
//! A sample mostly repeats the one before it, so only a [`Lead`] and the PC are always written, and
//! those often fit one [`Brief`] word. Its callers are mostly the same too, so the end of its
//! details is not written again.

use std::mem::offset_of;

use pmi_client::abi::{self, pmi_header, pmi_sample};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// A `pmi_sample`, as its six words.
type Words = [u64; 6];
const HEADER: usize = offset_of!(pmi_sample, header) / 8;
const TIME: usize = offset_of!(pmi_sample, time) / 8;
const PC: usize = offset_of!(pmi_sample, pc) / 8;
const IDS: usize = offset_of!(pmi_sample, pid) / 8;
/// The period, and above it the sequence number.
const PERIOD: usize = offset_of!(pmi_sample, period) / 8;
/// The cgroup and the VMID, and above them the skid.
const PLACE: usize = offset_of!(pmi_sample, cgroup) / 8;
const SKID_SHIFT: u32 = 48;
const NEXT_IN_SEQUENCE: u64 = 1 << 32;

const SAMPLE: usize = size_of::<Words>();
/// The most words that one record can take.
pub(crate) const LARGEST: usize = 1 + (1 << 16) / 8;
/// So many samples share one check of the room.
const RUN: usize = 4;
/// About so many bytes are unpacked at once, however few they were packed into.
const PIECE: usize = 1 << 16;

/// From the lowest bit: 32 bits of nanoseconds since the sample before, 16 of skid, a bit for each
/// word that is not as [`Lead::expand`] has it, and follows, and 9 bits of [`shared_words`].
#[derive(Clone, Copy)]
struct Lead(u64);

impl Lead {
    /// A record follows as it is.
    const VERBATIM: u64 = 1 << 63;
    const DIFFERS_SHIFT: usize = 48;
    const SHARED_SHIFT: usize = 54;
    const MOST_SHARED: usize = 511;

    #[inline(always)]
    fn of(sample: &Words, last: &Words) -> Self {
        Self(u64::from(sample[TIME].wrapping_sub(last[TIME]) as u32) | (skid(sample) << 32))
    }

    /// The sample, if it is the next after `last`, and has the same period.
    #[inline(always)]
    fn expand(self, pc: u64, last: &Words) -> Words {
        let (mut sample, own_skid) = (*last, (self.0 >> 32) & 0xffff);
        sample[TIME] = last[TIME].wrapping_add(self.0 & 0xffff_ffff);
        sample[PC] = pc;
        sample[PERIOD] = last[PERIOD].wrapping_add(NEXT_IN_SEQUENCE);
        sample[PLACE] = (last[PLACE] << 16 >> 16) | (own_skid << SKID_SHIFT);
        sample
    }
}

/// A whole sample that needs only a lead and a PC, if those are close to the last. From the lowest
/// bit: 24 bits of nanoseconds, the 26 low bits in which the PC may differ, 12 of skid, and `MARK`.
struct Brief(u64);

impl Brief {
    /// No lead has both.
    const MARK: u64 = 3 << 62;
    const PC_SHIFT: u32 = 24;
    const PC_BITS: u32 = 26;
    const SKID_SHIFT: u32 = Self::PC_SHIFT + Self::PC_BITS;
    const MOST_SKID: u64 = 0xfff;

    /// Also returns the bits that do not fit. `skid` is where a sample has it.
    #[inline(always)]
    fn new(later: u64, flipped: u64, skid: u64) -> (Self, u64) {
        let excess = (skid & !(Self::MOST_SKID << SKID_SHIFT))
            | (later >> Self::PC_SHIFT)
            | (flipped >> Self::PC_BITS);
        let word = later | (flipped << Self::PC_SHIFT) | (skid << (Self::SKID_SHIFT - SKID_SHIFT));
        (Self(word | Self::MARK), excess)
    }

    /// What it stands for, after a sample at `pc`.
    #[inline(always)]
    fn in_full(self, pc: u64) -> (u64, u64) {
        let later = self.0 % (1 << Self::PC_SHIFT);
        let skid = (self.0 >> Self::SKID_SHIFT) & Self::MOST_SKID;
        let flipped = (self.0 >> Self::PC_SHIFT) % (1 << Self::PC_BITS);
        (later | (skid << 32), pc ^ flipped)
    }
}

#[inline(always)]
fn skid(sample: &Words) -> u64 {
    sample[PLACE] >> SKID_SHIFT
}

fn size_in(header: u64) -> usize {
    usize::from(header as u16)
}

/// How many words at the end of `details` are those at the end of the details `before`, up to 511.
#[inline(always)]
pub fn shared_words(details: &[u64], before: &[u64]) -> usize {
    let most = details.len().min(before.len()).min(Lead::MOST_SHARED);
    let [mut own, mut other] = [details, before].map(|words| &words[words.len() - most..]);
    while let (Some((own_rest, a)), Some((other_rest, b))) =
        (own.split_last_chunk::<4>(), other.split_last_chunk::<4>())
    {
        if a != b {
            break;
        }
        (own, other) = (own_rest, other_rest);
    }
    let last_unlike = own.iter().zip(other).rposition(|(a, b)| a != b);
    most - last_unlike.map_or(0, |place| place + 1)
}

/// Packs whole records from the start of `records`, while `room` has [`LARGEST`] words left. Returns
/// the words that it read and wrote. Whatever is no record is kept as it is, for a reader to refuse.
pub(crate) fn pack(records: &[u64], room: &mut [u64]) -> (usize, usize) {
    let (mut read, mut written, mut last) = (0, 0, Words::new_zeroed());
    let mut details = &records[..0];
    while read < records.len() && room.len() - written >= LARGEST {
        let (rest, room) = (&records[read..], &mut room[written..]);
        let is_alike = size_in(rest[0]) == SAMPLE && rest[0] == last[HEADER];
        let (from, to) = match is_alike.then(|| pack_alike(rest, room, &mut last)) {
            None | Some((0, _)) => pack_one(rest, room, &mut last, &mut details),
            Some(packed) => packed,
        };
        (read, written) = (read + from, written + to);
    }
    (read, written)
}

/// Packs samples that are as [`Lead::expand`] has them. Like `last`, they have no details. At high
/// rates nearly all are such, and this loop is much of the recorder's cost.
#[inline(never)]
fn pack_alike(records: &[u64], room: &mut [u64], last: &mut Words) -> (usize, usize) {
    let (runs, _) = <[[Words; RUN]]>::ref_from_prefix(records.as_bytes()).unwrap_or_default();
    let (mut count, mut written, first) = (0, 0, *last);
    let (mut time, mut pc, mut period) = (first[TIME], first[PC], first[PERIOD]);
    let unskidded_place = first[PLACE] << 16 >> 16;
    'runs: for run in runs {
        let Some(room) = room[written..].first_chunk_mut::<{ 2 * RUN }>() else {
            break;
        };
        let mut used = 0;
        for (done, sample) in run.iter().enumerate() {
            let later = sample[TIME].wrapping_sub(std::mem::replace(&mut time, sample[TIME]));
            let flipped = sample[PC] ^ std::mem::replace(&mut pc, sample[PC]);
            // The skid alone, if the place is the same.
            let skid = sample[PLACE] ^ unskidded_place;
            period = period.wrapping_add(NEXT_IN_SEQUENCE);
            let unlike = (sample[HEADER] ^ first[HEADER])
                | (sample[IDS] ^ first[IDS])
                | (sample[PERIOD] ^ period);
            let (Brief(word), excess) = Brief::new(later, flipped, skid);
            if unlike | excess == 0 {
                (room[used], used) = (word, used + 1);
            } else if unlike | (later >> 32) | (skid << 16) == 0 {
                (room[used], room[used + 1], used) = (later | (skid >> 16), pc, used + 2);
            } else {
                (count, written) = (count + done, written + used);
                break 'runs;
            }
        }
        (count, written) = (count + RUN, written + used);
    }
    *last = *runs.as_flattened()[..count].last().unwrap_or(last);
    (count * first.len(), written)
}

#[inline(always)]
fn pack_one<'a>(
    records: &'a [u64],
    room: &mut [u64],
    last: &mut Words,
    last_details: &mut &'a [u64],
) -> (usize, usize) {
    let header: pmi_header = zerocopy::transmute!(records[0]);
    let record = match records.get(..usize::from(header.size) / 8) {
        Some(record) if !record.is_empty() && header.size % 8 == 0 => record,
        _ => &records[..1],
    };
    let is_sample = u32::from(header.kind) == abi::PMI_RECORD_SAMPLE;
    let (written, rest) = match record.split_first_chunk() {
        Some((sample, details)) if is_sample => {
            let mut lead = Lead::of(sample, last);
            let (expected, front) = (lead.expand(sample[PC], last), &mut room[..8]);
            let mut written = 2;
            for (word, (own, expected)) in sample.iter().zip(expected).enumerate() {
                if *own != expected {
                    (front[written % 8], written) = (*own, written + 1);
                    lead.0 |= 1 << (Lead::DIFFERS_SHIFT + word);
                }
            }
            let before = std::mem::replace(last_details, details);
            let shared = match details {
                [] => 0,
                _ => shared_words(details, before),
            };
            lead.0 |= (shared as u64) << Lead::SHARED_SHIFT;
            (front[0], front[1], *last) = (lead.0, sample[PC], *sample);
            (written, &details[..details.len() - shared])
        }
        _ => {
            room[0] = Lead::VERBATIM;
            (1, record)
        }
    };
    if !rest.is_empty() {
        room[written..][..rest.len()].copy_from_slice(rest);
    }
    (record.len(), written + rest.len())
}

/// Gives back the records of one chunk.
pub(crate) struct Unpacker<'a> {
    rest: &'a [u8],
    last: Words,
    last_details: Vec<u8>,
}

impl<'a> Unpacker<'a> {
    pub(crate) fn new(packed: &'a [u8]) -> Self {
        Self {
            rest: packed,
            last: Words::new_zeroed(),
            last_details: Vec::new(),
        }
    }

    /// Replaces `records` with the next few, and returns whether there were any.
    pub(crate) fn next_into(&mut self, records: &mut Vec<u8>) -> bool {
        records.clear();
        while records.len() < PIECE && self.append_one(records).is_some() {}
        !records.is_empty()
    }

    /// Whether the records so far end where the chunk does.
    pub(crate) fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline(always)]
    fn append_one(&mut self, records: &mut Vec<u8>) -> Option<()> {
        let (first, rest) = u64::read_from_prefix(self.rest).ok()?;
        let ((lead, second), mut after) = if first >= Brief::MARK {
            (Brief(first).in_full(self.last[PC]), rest)
        } else {
            let (second, after) = u64::read_from_prefix(rest).ok()?;
            ((first, second), after)
        };
        if lead == Lead::VERBATIM {
            let size = Some(size_in(second)).filter(|&size| size != 0)?;
            let (record, rest) = rest.split_at_checked(size)?;
            records.extend_from_slice(record);
            self.rest = rest;
            return Some(());
        }
        let mut sample = Lead(lead).expand(second, &self.last);
        let mut differs = (lead % (1 << Lead::SHARED_SHIFT)) >> Lead::DIFFERS_SHIFT;
        while differs != 0 {
            let word = sample.get_mut(differs.trailing_zeros() as usize)?;
            (*word, after) = u64::read_from_prefix(after).ok()?;
            differs &= differs - 1;
        }
        let shared = 8 * (lead >> Lead::SHARED_SHIFT) as usize;
        let unshared = self.last_details.len().checked_sub(shared)?;
        let (own, rest) =
            after.split_at_checked(size_in(sample[HEADER]).checked_sub(SAMPLE + shared)?)?;
        records.extend_from_slice(sample.as_bytes());
        if !own.is_empty() || !self.last_details.is_empty() {
            let start = records.len();
            records.extend_from_slice(own);
            records.extend_from_slice(&self.last_details[unshared..]);
            records[start..].clone_into(&mut self.last_details);
        }
        (self.last, self.rest) = (sample, rest);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples in which each field changes now and then, between other records.
    fn records(seed: u64, change_in: u32) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut bytes, mut sample) = (Vec::new(), pmi_sample::default());
        sample.sequence = u32::MAX - 100;
        for _ in 0..20_000 {
            let mut rarely = |old: u32| match random.u32(..change_in) {
                0 => random.u32(..),
                _ => old,
            };
            (sample.pid, sample.tid) = (rarely(sample.pid), rarely(sample.tid));
            sample.sequence = rarely(sample.sequence.wrapping_add(1));
            (sample.cgroup, sample.vmid) = (rarely(sample.cgroup), rarely(sample.vmid.into()) as _);
            sample.header.mode = rarely(sample.header.mode.into()) as u8;
            sample.header.kind = rarely(abi::PMI_RECORD_SAMPLE) as u8;
            sample.period = rarely(sample.period);
            let (details, leap) = (8 * (rarely(0) as usize % 20), u64::from(rarely(0)) << 32);
            sample.header.size = (SAMPLE + details) as u16;
            // On both sides of what a brief word holds.
            let mut up_to = |bits: u32| random.u64(..) >> random.u32(64 - bits..64);
            sample.time = sample.time.wrapping_add(leap + up_to(32));
            (sample.pc, sample.skid) = (sample.pc ^ up_to(48), up_to(16) as u16);
            bytes.extend(sample.as_bytes());
            bytes.extend((0..details).map(|_| random.u8(..)));
        }
        bytes
    }

    /// Samples of a program that calls and returns, up to `depth` frames deep.
    fn calls(depth: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut bytes, mut sample) = (Vec::new(), pmi_sample::default());
        let mut stack: Vec<u64> = (0..depth).map(|_| random.u64(..)).collect();
        sample.header.kind = abi::PMI_RECORD_SAMPLE as u8;
        for sequence in 0..1000 {
            let changed = stack.len() - (depth - 3);
            stack.splice(..changed, (0..random.usize(..4)).map(|_| random.u64(..)));
            (sample.sequence, sample.header.size) = (sequence, (SAMPLE + 8 * stack.len()) as u16);
            bytes.extend([sample.as_bytes(), stack.as_bytes()].concat());
        }
        bytes
    }

    fn unpack(packed: &[u8], records: &mut Vec<u8>) -> bool {
        let (mut unpacker, mut piece) = (Unpacker::new(packed), Vec::new());
        while unpacker.next_into(&mut piece) {
            assert!(piece.len() < 2 * PIECE);
            records.extend(&piece);
        }
        unpacker.is_done()
    }

    fn chunks(bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut records = <[u64]>::ref_from_bytes(bytes).unwrap();
        let (mut room, mut chunks) = (vec![0; 3 * LARGEST], Vec::new());
        while !records.is_empty() {
            let (read, written) = pack(records, &mut room);
            chunks.push(room[..written].as_bytes().to_vec());
            records = &records[read..];
        }
        chunks
    }

    #[test]
    fn records_come_back_byte_for_byte() {
        for (seed, change_in) in [(1, 1), (2, 3), (3, 40), (4, 5000)] {
            let (given, mut back) = (records(seed, change_in), Vec::new());
            assert!(chunks(&given).iter().all(|chunk| unpack(chunk, &mut back)));
            assert!(back == given, "seed {seed}");
        }
    }

    #[test]
    fn a_sample_like_the_last_takes_one_word_nearby_and_two_far_away() {
        for (jump, bytes_each) in [(1 << 25, 8), (1 << 26, 16)] {
            let (mut bytes, mut sample) = (Vec::new(), pmi_sample::default());
            (sample.header.size, sample.header.kind) = (48, abi::PMI_RECORD_SAMPLE as u8);
            for sequence in 0..20_000 {
                (sample.sequence, sample.skid) = (sequence, 4095);
                (sample.time, sample.pc) = (sample.time + 16_000_000, sample.pc ^ jump);
                bytes.extend(sample.as_bytes());
            }
            let size: usize = chunks(&bytes).iter().map(Vec::len).sum();
            assert_eq!(size / 20_000, bytes_each);
        }
    }

    #[test]
    fn callers_that_stay_are_written_once_and_come_back() {
        for depth in [3, 100, 513, 600] {
            let (given, mut back) = (calls(depth), Vec::new());
            assert!(chunks(&given).iter().all(|chunk| unpack(chunk, &mut back)));
            assert!(back == given, "depth {depth}");
        }
        // The lead, the PC, mostly the header, and a frame and a half.
        let size: usize = chunks(&calls(100)).iter().map(Vec::len).sum();
        assert!((32..38).contains(&(size / 1000)), "{size}");
    }

    #[test]
    fn a_sample_cannot_share_more_than_the_last_had() {
        let mut chunk = chunks(&calls(100)).remove(0);
        let (lead, _) = u64::mut_from_prefix(&mut chunk).unwrap();
        *lead |= 1 << Lead::SHARED_SHIFT;
        let mut back = Vec::new();
        assert!(!unpack(&chunk, &mut back) && back.is_empty());
    }

    #[test]
    fn a_cut_chunk_gives_its_whole_records() {
        let given = records(5, 10);
        let (chunk, mut ends) = (&chunks(&given)[0], 0);
        for length in 0..2000 {
            let mut back = Vec::new();
            let is_whole = unpack(&chunk[..length], &mut back);
            assert!(given.starts_with(&back));
            assert_eq!(is_whole, length == 0 || back.len() > ends);
            ends = back.len();
        }
    }
}
