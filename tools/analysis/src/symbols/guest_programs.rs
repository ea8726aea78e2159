// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds out whether a guest's process runs a given file, and where it has loaded it.
//!
//! The host sees none of a guest's mappings. But each sample has a digest of the code round its PC.
//! A file lies at an address if its code gives those digests there, and contradicts none.

use std::collections::BTreeSet;
use std::ops::Range;

use pmi_client::Guest;

const BLOCK: u64 = Guest::BLOCK_SIZE;
/// Files are loaded at multiples of this, or of a larger page.
const PAGE: u64 = 4096;

/// The address and the digest of each block of code that a process was seen in.
pub(crate) type Witnesses = BTreeSet<(u64, u32)>;

/// Where a process has a file's code.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Placement {
    pub addresses: Range<u64>,
    /// What was added to the link-time addresses.
    pub shift: u64,
}

/// The digests of a file's code.
pub(super) struct Digests {
    /// The link-time address of the first block.
    start: u64,
    /// `None` where the file has less than a whole block.
    by_address: Vec<Option<u32>>,
    /// Each digest and the index of its block, in order.
    by_value: Vec<(u32, u32)>,
    can_move: bool,
}

impl Digests {
    /// `block` gives the bytes at some of the link-time `addresses`.
    pub fn new<'a>(
        addresses: Range<u64>,
        can_move: bool,
        block: impl Fn(&Range<u64>) -> Option<&'a [u8]>,
    ) -> Self {
        let start = addresses.start / BLOCK * BLOCK;
        let digest = |at: u64| Guest::digest(block(&(at..at.checked_add(BLOCK)?))?);
        let blocks = (start..addresses.end).step_by(BLOCK as usize);
        let by_address: Vec<_> = blocks.map(digest).collect();
        let numbered = by_address.iter().zip(0..);
        let mut by_value: Vec<_> = numbered.filter_map(|(d, n)| Some(((*d)?, n))).collect();
        by_value.sort_unstable();
        Self {
            start,
            by_address,
            by_value,
            can_move,
        }
    }

    /// The one place that the most witnesses speak for, and none against.
    pub fn place(&self, witnesses: &Witnesses) -> Option<Placement> {
        let shifts: BTreeSet<u64> = (witnesses.iter())
            .flat_map(|&(address, digest)| {
                self.find(digest).map(move |at| address.wrapping_sub(at))
            })
            .filter(|&shift| shift == 0 || (self.can_move && shift % PAGE == 0))
            .collect();
        let mut tried: Vec<_> = (shifts.into_iter())
            .filter_map(|shift| self.try_at(shift, witnesses))
            .collect();
        tried.sort_by_key(|(support, _)| *support);
        let (support, best) = tried.pop()?;
        (tried.last().is_none_or(|second| second.0 < support)).then_some(best)
    }

    /// The link-time addresses of the blocks that have `digest`.
    fn find(&self, digest: u32) -> impl Iterator<Item = u64> + '_ {
        let first = self.by_value.partition_point(|block| block.0 < digest);
        let same = self.by_value[first..].iter();
        (same.take_while(move |block| block.0 == digest))
            .map(|block| self.start + u64::from(block.1) * BLOCK)
    }

    /// How many witnesses agree with `shift`, unless one disagrees.
    fn try_at(&self, shift: u64, witnesses: &Witnesses) -> Option<(usize, Placement)> {
        let start = self.start.wrapping_add(shift);
        let end = start.checked_add(self.by_address.len() as u64 * BLOCK)?;
        let mut support = 0;
        for &(address, seen) in witnesses.range((start, 0)..(end, 0)) {
            if let Some(own) = self.by_address[((address - start) / BLOCK) as usize] {
                (own == seen).then_some(())?;
                support += 1;
            }
        }
        let addresses = start..end;
        Some((support, Placement { addresses, shift }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x1000;

    fn digests(code: &[u8], can_move: bool) -> Digests {
        let block =
            |at: &Range<u64>| code.get((at.start - START) as usize..(at.end - START) as usize);
        Digests::new(START..START + code.len() as u64, can_move, block)
    }

    fn seen(code: &[u8], shift: u64, offsets: &[u64]) -> Witnesses {
        let digest = |offset: u64| Guest::digest(&code[offset as usize..]).unwrap();
        (offsets.iter().map(|&at| (START + shift + at, digest(at)))).collect()
    }

    #[test]
    fn a_file_is_found_wherever_it_was_loaded_and_another_is_not() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut code = vec![0; 0x3000];
            random.fill(&mut code);
            // Another build, which differs in one instruction that was sampled.
            let mut other = code.clone();
            let changed = BLOCK * random.u64(1..0x180);
            other[changed as usize + 4 * random.usize(0..8)] ^= 1;

            let shift = PAGE * random.u64(1..1 << 35);
            let witnesses = seen(&code, shift, &[0, changed]);
            let found = digests(&code, true).place(&witnesses).unwrap();
            assert_eq!(found.addresses, START + shift..START + shift + 0x3000);
            assert_eq!(digests(&other, true).place(&witnesses), None);
            assert_eq!(digests(&code, false).place(&witnesses), None);
            assert!(digests(&code, false).place(&seen(&code, 0, &[0])).is_some());
        }
    }

    #[test]
    fn code_that_fits_in_two_places_is_put_in_neither() {
        let code = vec![7; 0x2000];
        assert_eq!(digests(&code, true).place(&seen(&code, PAGE, &[64])), None);
    }
}
